//! SQS fails a whole FIFO batch for one bad entry. That must not reach the other callers.

use serde_json::json;
use sqs_rpc_client::{Client, Execution};
use sqs_rpc_server::{Context, Server};

use crate::world::{World, start, together};

#[tokio::test(start_paused = true)]
async fn a_bad_request_fails_alone() {
    let world = World::in_process();
    let server = Server::builder(world.sqs(), "work.fifo").create_queue();
    let _server = start(server.route_raw("echo", async |body: String, _: Context| Ok(body))).await;
    let small = json!({"QueueUrl": "work.fifo", "Attributes": {"MaximumMessageSize": "1024"}});
    world.broker.request("SetQueueAttributes", small).await.unwrap();
    let client = Client::connect(world.sqs()).await.unwrap();
    let service = client.service("work.fifo").await.unwrap();
    for (body, group) in [(&*"x".repeat(2000), "g"), ("\u{0}", "g"), ("m", "a b")] {
        let call = |n| match n {
            4 => service.call_raw("echo", body).group(group),
            _ => service.call_raw("echo", "good").unordered(),
        };
        for (n, result) in together((0..10).map(call)).await.into_iter().enumerate() {
            match n {
                4 => assert_eq!(result.unwrap_err().execution(), Execution::DidNotRun),
                _ => assert_eq!(result.unwrap(), "good"),
            }
        }
    }
}
