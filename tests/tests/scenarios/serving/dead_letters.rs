//! Failed one-way requests that go straight to the dead-letter queue.

use serde_json::json;
use sqs_rpc_client::{Client, Transport, TransportError};
use sqs_rpc_server::{Outcome, Server};
use sqs_rpc_tests::Operation;
use tokio::time::sleep;

use crate::world::{Job, QUEUE, Trouble, World, secs, start, work};

#[tokio::test(start_paused = true)]
async fn a_failure_runs_no_more_than_its_attempts_and_runs_again_when_redriven() {
    for (queue, dead_letters) in [(QUEUE, "work-dlq"), ("work.fifo", "work-dlq.fifo")] {
        let world = World::in_process();
        let server = world.server_on(world.sqs(), queue).max_attempts(2).dead_letter_failures();
        let serving = start(server.idempotent("job")).await;
        let client = Client::connect(world.sqs()).await.unwrap();
        let service = client.service(queue).await.unwrap();
        for job in [Job::Fail(Trouble::Lasting), Job::Panic, Job::Fail(Trouble::Passing)] {
            service.send(job).group("g").idempotency_key("k").await.unwrap();
        }
        serving.until(Outcome::DeadLettered, 3).await;
        world.until_empty(queue).await;
        assert_eq!((world.run_count(), world.depth(dead_letters).await), (4, 3));

        let arn =
            async |name| world.sqs().queue_attributes(name).await.unwrap()["QueueArn"].clone();
        let task =
            json!({"SourceArn": arn(dead_letters).await, "DestinationArn": arn(queue).await});
        world.broker.request("StartMessageMoveTask", task).await.unwrap();
        serving.until(Outcome::DeadLettered, 6).await;
        assert_eq!(world.depth(dead_letters).await, 3);
        let last = world.runs.lock().pop().unwrap();
        assert_eq!((last.group(), last.idempotency_key()), (Some("g"), Some("k")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_kept_if_its_copy_is_refused_or_another_server_may_know_its_method() {
    let world = World::in_process();
    let sqs = world.sqs();
    let serving = start(world.server(sqs.clone()).dead_letter_failures()).await;
    sqs.guard(|operation, _| match operation {
        Operation::Send => Err(TransportError::from_sqs("AccessDenied", "", true)),
        _ => Ok(()),
    });
    let (_client, service) = world.connect().await;
    service.send(Job::Fail(Trouble::Lasting)).await.unwrap();
    serving.until(Outcome::Unanswerable, 1).await;
    sqs.guard(|_, _| Ok(()));
    service.send_raw("new", "1").await.unwrap();
    sleep(secs(10)).await;
    assert_eq!(serving.monitor.count(Outcome::DeadLettered), 1);
    assert_eq!((world.depth(QUEUE).await, world.depth("work-dlq").await), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn it_needs_a_dead_letter_queue() {
    let world = World::in_process();
    world.create_queue(QUEUE).await;
    let built =
        Server::builder(world.sqs(), QUEUE).route(work).dead_letter_failures().build().await;
    assert!(built.unwrap_err().to_string().contains("work has no RedrivePolicy"));
}
