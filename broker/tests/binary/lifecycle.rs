//! Starting and stopping.

use serde_json::json;

use crate::process::{Running, command, refusal};

#[tokio::test]
async fn a_signal_ends_parked_polls_with_an_empty_answer_and_exits_cleanly() {
    for signal in ["INT", "TERM"] {
        let broker = Running::start(command(&["--auto-create"])).await;
        let mut poller = broker.connect().await;
        let poll = json!({"QueueUrl": "idle", "WaitTimeSeconds": 20});
        let poll = tokio::spawn(async move { poller.call("ReceiveMessage", poll).await });
        // The poll makes its queue, so the queue shows that the poll has arrived.
        let mut watcher = broker.connect().await;
        while watcher.call("ListQueues", json!({})).await == json!({}) {}

        assert!(broker.stop(signal).await.0.success());
        assert_eq!(poll.await.unwrap(), json!({}));
    }
}

#[tokio::test]
async fn a_busy_port_is_named_with_the_way_out() {
    let first = Running::start(command(&[])).await;
    let (_, port) = first.address.rsplit_once(':').unwrap();
    let message = refusal(command(&["--port", port])).await;
    assert!(message.contains(&format!("cannot listen on {}", first.address)), "{message}");
    assert!(message.contains("--port"), "{message}");
}
