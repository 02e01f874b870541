//! Input that no SDK would send.

use serde_json::json;

use crate::process::{Running, command_after, read_to_close};

const JSON: &str = "Host: localhost\r\nX-Amz-Target: AmazonSQS.SendMessageBatch\r\n";
const FORM: &str = "Host: localhost\r\n";

#[tokio::test]
async fn malformed_requests_are_refused_within_a_memory_cap_and_change_nothing() {
    let broker = Running::start(command_after("ulimit -d 120000", &[])).await;
    let mut sqs = broker.connect().await;
    sqs.call("CreateQueue", json!({"QueueName": "q"})).await;

    let batch = |entries: &str| format!(r#"{{"QueueUrl":"q","Entries":[{entries}]}}"#).into_bytes();
    let form = |rest: &str| format!("Action=SendMessage&QueueUrl=q&{rest}").into_bytes();
    let number = |value: &str| {
        form(&format!(
            "MessageBody=x&MessageAttribute.1.Name=n&MessageAttribute.1.Value.DataType=Number\
             &MessageAttribute.1.Value.StringValue={value}"
        ))
    };
    let attributes = r#""a":{},"#.repeat(1_000_000);
    let requests = [
        (JSON, br#"{"QueueUrl":"q","Entries":[{"Id":"a","MessageBody":"cut of"#.to_vec()),
        (JSON, b"{\"QueueUrl\":\"\xFF\xFE\"}".to_vec()),
        (JSON, batch(r#"{"Id":"\ud800","MessageBody":"x"}"#)),
        (JSON, batch(&"[".repeat(4_000_000))),
        (JSON, batch(&r#"{"Unknown":"#.repeat(500_000))),
        (JSON, batch(r#"{"Id":"a","MessageBody":"x","DelaySeconds":1e999999999}"#)),
        (JSON, batch(&format!(r#"{{"Id":"a","DelaySeconds":{}}}"#, "9".repeat(4_000_000)))),
        (JSON, batch(&vec!["{}"; 2_500_000].join(","))),
        (JSON, batch(&format!(r#"{{"Id":"a","MessageAttributes":{{{attributes}"b":{{}}}}}}"#))),
        (FORM, form("MessageBody=%FF%FE")),
        (FORM, form("MessageBody=%ED%A0%80")),
        (FORM, form("MessageBody=x&DelaySeconds=99999999999999999999")),
        (FORM, form("MessageBody=x&MessageAttribute.4294967295.Name=a")),
        (FORM, form("MessageBody=x&MessageAttribute.99999999999999999999.Name=a")),
        (FORM, form(&"Entries.1.".repeat(700_000))),
        (FORM, form(&"a=&".repeat(2_500_000))),
        (FORM, number("1e999999999999999999999")),
        (FORM, number("1e-4000000000")),
        (FORM, number(&"7".repeat(1_000_000))),
    ];
    for (headers, body) in requests {
        let answer = broker.raw("POST /", headers, &body).await;
        let shown = String::from_utf8_lossy(&body[..body.len().min(120)]).into_owned();
        assert!(answer.starts_with("HTTP/1.1 400"), "{shown}: {answer:.300}");
    }
    assert_eq!(sqs.attributes("q").await["ApproximateNumberOfMessages"], "0");
}

#[tokio::test]
async fn stalled_connections_are_closed_while_others_are_served() {
    let broker =
        Running::start(command_after("ulimit -d 120000", &["--request-timeout=300ms"])).await;
    let silent = broker.open_with(b"").await;
    let mid_head = broker.open_with(b"POST / HTTP/1.1\r\nHost: loc").await;
    let mut mid_body = Vec::new();
    for _ in 0..100 {
        mid_body
            .push(broker.open_with(b"POST / HTTP/1.1\r\nContent-Length: 8000000\r\n\r\nAct").await);
    }
    let mut sqs = broker.connect().await;
    sqs.call("CreateQueue", json!({"QueueName": "q"})).await;
    // The wait of a long poll is not a stall.
    assert_eq!(
        sqs.call("ReceiveMessage", json!({"QueueUrl": "q", "WaitTimeSeconds": 1})).await,
        json!({})
    );

    assert_eq!(read_to_close(silent).await, "");
    assert_eq!(read_to_close(mid_head).await, "");
    for stream in mid_body {
        let answer = read_to_close(stream).await;
        assert!(
            answer.starts_with("HTTP/1.1 408") && answer.contains("request-timeout"),
            "{answer}"
        );
    }
}
