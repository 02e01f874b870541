//! A server as a Lambda function, with its events handed to it. `tests/clients/test_lambda.py` has
//! the real runtime.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lambda_runtime::LambdaEvent;
use serde_json::{Map, Value, json};
use sqs_rpc_client::{Client, Transport};
use sqs_rpc_server::{Lambda, Next, Rejection, Request, from_fn};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use crate::world::{Job, QUEUE, Trouble, World, echo, secs};

/// Plays the event source mapping for one batch, and gives the number of items reported as failed.
async fn invoke(
    world: &World,
    queue: &str,
    function: &Lambda,
    time: Duration,
) -> Result<usize, String> {
    let arn = &world.sqs().queue_attributes(queue).await.unwrap()["QueueArn"];
    let receive = json!({
        "QueueUrl": queue, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 20, "VisibilityTimeout": 600,
        "AttributeNames": ["All"], "MessageAttributeNames": ["All"],
    });
    let received = world.broker.request("ReceiveMessage", receive).await.unwrap();
    let messages = received["Messages"].as_array().unwrap();
    let record = |message: &Value| {
        let attributes = message["MessageAttributes"].as_object().unwrap().iter();
        let attributes =
            attributes.map(|(name, it)| (name.clone(), json!({"stringValue": it["StringValue"]})));
        json!({
            "messageId": message["MessageId"], "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"], "attributes": message["Attributes"],
            "messageAttributes": Map::from_iter(attributes), "eventSourceARN": arn,
        })
    };
    let event = json!({"Records": Vec::from_iter(messages.iter().map(record))});
    let mut context = lambda_runtime::Context::default();
    let deadline = (SystemTime::now() + time).duration_since(UNIX_EPOCH).unwrap();
    context.deadline = deadline.as_millis().try_into().unwrap();

    let event = LambdaEvent::new(serde_json::from_value(event).unwrap(), context);
    let failures =
        function.clone().oneshot(event).await.map_err(|it| it.to_string())?.batch_item_failures;
    for message in messages {
        if !failures.iter().any(|failure| message["MessageId"] == failure.item_identifier) {
            let delete = json!({"QueueUrl": queue, "ReceiptHandle": message["ReceiptHandle"]});
            world.broker.request("DeleteMessage", delete).await.unwrap();
        }
    }
    Ok(failures.len())
}

async fn function(world: &World, queue: &str) -> Lambda {
    world.server_on(world.sqs(), queue).build_lambda().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_batch_runs_at_once_through_the_layers_and_reports_what_must_come_again() {
    let world = World::in_process();
    let guard = from_fn(async |request: Request, next: Next| match request.method() {
        Some("job") => next.run(request).await,
        _ => Err(Rejection::permission_denied("no")),
    });
    let function = world.server(world.sqs()).layer(guard).build_lambda().await.unwrap();
    let function = function.report_batch_item_failures();
    let (_client, service) = world.connect().await;
    let call = |job| tokio::spawn(service.call(job).into_future());
    let calls =
        [call(Job::Sleep(secs(2))), call(Job::Sleep(secs(2))), call(Job::Fail(Trouble::Passing))];
    let denied = tokio::spawn(service.call_raw("other", "1").into_future());
    service.send(echo("stale")).expires_in(secs(1)).await.unwrap();
    sleep(secs(2)).await;

    let started = Instant::now();
    assert_eq!(invoke(&world, QUEUE, &function, secs(60)).await, Ok(1));
    assert_eq!((started.elapsed().as_secs(), world.run_count()), (2, 3));
    assert_eq!(world.runs.lock()[0].sender(), Some(&world.broker.transport().sender()));
    // It comes again after its back-off, and not after the queue's visibility timeout.
    assert_eq!(invoke(&world, QUEUE, &function, secs(60)).await, Ok(1));
    assert_eq!(invoke(&world, QUEUE, &function, secs(60)).await, Ok(0));
    let results = futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(format!("{results:?}"), r#"[Ok("rested"), Ok("rested"), Err(Method(Passing))]"#);
    assert!(denied.await.unwrap().unwrap_err().to_string().contains("permission_denied"));
    assert_eq!(world.depth(QUEUE).await, 0);
}

#[tokio::test(start_paused = true)]
async fn unless_the_report_is_declared_a_failed_item_fails_the_invocation_and_stays_alone() {
    let world = World::in_process();
    let function = function(&world, QUEUE).await;
    let (_client, service) = world.connect().await;
    for job in [echo(1), Job::Fail(Trouble::Lasting), echo(2)] {
        service.send(job).await.unwrap();
    }
    let failed = invoke(&world, QUEUE, &function, secs(60)).await;
    assert_eq!(failed, Err("1 of 3 requests must be delivered again".to_owned()));
    assert_eq!(world.depth(QUEUE).await, 1);
}

#[tokio::test(start_paused = true)]
async fn on_a_fifo_queue_a_failure_stops_its_own_group_only() {
    let world = World::in_process();
    let function = function(&world, "work.fifo").await.report_batch_item_failures();
    let client = Client::connect(world.sqs()).await.unwrap();
    let service = client.service("work.fifo").await.unwrap();
    let jobs =
        [Job::Sleep(secs(2)), Job::Fail(Trouble::Lasting), echo(0), Job::Sleep(secs(1)), echo(0)];
    for (name, job) in ["a1", "a2", "a3", "b1", "b2"].into_iter().zip(jobs) {
        service.send(job).group(&name[..1]).metadata("name", name).await.unwrap();
    }
    for _ in 0..2 {
        assert_eq!(invoke(&world, "work.fifo", &function, secs(60)).await, Ok(2));
    }
    let runs = world.runs.lock();
    let order = Vec::from_iter(runs.iter().map(|run| &run.metadata()["name"]));
    assert_eq!(order, ["a1", "b1", "b2", "a2", "a2"]);
}

#[tokio::test(start_paused = true)]
async fn what_has_succeeded_is_reported_before_the_functions_time_is_up() {
    let world = World::in_process();
    let function = function(&world, QUEUE).await.report_batch_item_failures();
    let (_client, service) = world.connect().await;
    for job in [echo(1), Job::Sleep(secs(100))] {
        service.send(job).await.unwrap();
    }
    let started = Instant::now();
    assert_eq!(invoke(&world, QUEUE, &function, secs(30)).await, Ok(1));
    assert!((secs(25)..secs(30)).contains(&started.elapsed()));
    assert_eq!(invoke(&world, QUEUE, &function, secs(120)).await, Ok(0));
}

#[tokio::test(start_paused = true)]
async fn an_event_from_another_queue_is_refused_whole() {
    let world = World::in_process();
    let function = function(&world, QUEUE).await.report_batch_item_failures();
    let other = world.create_queue("other").await;
    world.post(&other, "1", &[("Method", "job")]).await;
    let refused = invoke(&world, "other", &function, secs(60)).await.unwrap_err();
    assert!(refused.contains("serves work, but the event is from arn:"), "{refused}");
}

#[tokio::test(start_paused = true)]
async fn a_delayed_request_is_passed_on_until_it_is_due() {
    let world = World::in_process();
    let function = function(&world, QUEUE).await;
    let (_client, service) = world.connect().await;
    service.send(echo(1)).delay(secs(3 * 900)).await.unwrap();
    for pause in [1, 899, 899, 899] {
        assert_eq!(world.run_count(), 0);
        sleep(secs(pause)).await;
        assert_eq!(invoke(&world, QUEUE, &function, secs(30)).await, Ok(0));
    }
    assert_eq!((world.run_count(), world.depth(QUEUE).await), (1, 0));
}
