//! What SQS turns down is told to whoever can act on it, and soon.

use std::sync::Arc;

use sqs_broker::Broker;
use sqs_rpc_client::{
    CallError, Client, Execution, FailureKind, SetupError, Transport, TransportError,
};
use sqs_rpc_server::Server;

use crate::world::{Job, QUEUE, Trouble, World, assert_fails, echo, sdk_transport, secs, work};

on_any_endpoint!(a_message_over_its_own_queues_limit_fails_at_once);
on_both_transports!(a_url_is_never_created);

async fn a_message_over_its_own_queues_limit_fails_at_once(world: World) {
    let _serving = world.serve().await;
    let builder = Client::builder(world.sqs()).reply_queue_attribute("MaximumMessageSize", "2048");
    let client = builder.connect().await.unwrap();
    let result = client.service(QUEUE).await.unwrap().call(Job::Produce { bytes: 3000 }).await;
    assert_fails(result, FailureKind::ResponseTooLarge, Execution::Ran, "MaximumMessageSize");

    let small_queue = client.service(&client.reply_queue_url().unwrap()).await.unwrap();
    let failure = small_queue.send(echo("x".repeat(3000))).await.unwrap_err();
    assert_eq!(failure.execution(), Execution::DidNotRun);
    assert_eq!(failure.transport_error().unwrap().code(), Some("InvalidParameterValue"));
    assert!(std::error::Error::source(&failure).unwrap().is::<TransportError>());
}

async fn a_url_is_never_created(world: World) {
    let elsewhere = "https://sqs.us-east-1.amazonaws.com/000000000000/absent";
    let built = world.server_on(world.sqs(), elsewhere).build().await;
    assert!(matches!(built, Err(SetupError::QueueMissing(_))));
}

#[tokio::test]
async fn wrong_keys_stop_a_server_at_start_up_even_with_a_url() {
    let broker = Broker::builder().access_key("test", "other").build();
    let listener = broker.listen("127.0.0.1:0").await.unwrap();
    let sqs: Arc<dyn Transport> = Arc::new(sdk_transport(listener.url()));
    let url = format!("{}/000000000000/work", listener.url());
    let error = Server::builder(sqs, url).route(work).build().await.unwrap_err();
    assert!(error.to_string().contains("SignatureDoesNotMatch"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_retryable_error_is_answered_when_no_time_is_left_to_retry() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let result = world.connect().await.1.call(Job::Fail(Trouble::Passing)).timeout(secs(2)).await;
    assert!(matches!(result, Err(CallError::Method(Trouble::Passing))), "{result:?}");
    assert_eq!(world.run_count(), 2);
}
