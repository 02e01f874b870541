//! Answers of SQS that do not mean what they seem to.

use sqs_broker::{Broker, Faults};
use sqs_rpc_client::Execution::DidNotRun;
use sqs_rpc_client::{Client, FailureKind, SetupError, Sweeper, Transport, TransportError};
use sqs_rpc_core::Properties;
use sqs_rpc_server::{Outcome, Server};
use sqs_rpc_tests::{Fault, Faulty, Operation};
use tokio::time::{Instant, sleep};

use crate::world::{
    Job, QUEUE, World, assert_fails, connect, echo, millis, secs, start, until, work,
};

const NO_QUEUE: &str = "AWS.SimpleQueueService.NonExistentQueue";

fn missing() -> TransportError {
    TransportError::from_sqs(NO_QUEUE, "The specified queue does not exist.", true)
}

pub(crate) fn missing_or_denied() -> TransportError {
    let message = "The specified queue does not exist or you do not have access to it.";
    TransportError::from_sqs(NO_QUEUE, message, true)
}

/// Gives `answer` to each request for `operation` until `end`.
fn answer_until(sqs: &Faulty, operation: Operation, answer: TransportError, end: Instant) {
    sqs.guard(move |asked, _| match asked == operation && Instant::now() < end {
        true => Err(answer.clone()),
        false => Ok(()),
    });
}

fn slow_to_appear() -> World {
    World::with_faults(Faults::new().new_queue_delay(millis(1500)))
}

#[tokio::test(start_paused = true)]
async fn queues_that_are_slow_to_appear_are_waited_for() {
    let world = slow_to_appear();
    let serving = world.serve().await;
    let (client, service) = world.connect().await;
    let (queue, started) = (client.reply_queue_url(), Instant::now());
    assert_eq!(service.call(echo(1)).await.unwrap(), "1");
    assert_eq!((started.elapsed(), client.reply_queue_url()), (secs(0), queue));
    assert!(client.health().is_healthy() && serving.monitor.health().is_healthy());
    client.close().await.unwrap();
    assert_eq!(world.reply_queues().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_the_user_has_just_made_is_waited_for() {
    let world = slow_to_appear();
    let client = Client::connect(world.sqs()).await.unwrap();
    let new = async |name| {
        world.sqs().create_queue(name, &Properties::new(), &Properties::new()).await.unwrap()
    };

    new("a").await;
    drop(Server::builder(world.sqs(), "a").route(work).build().await.unwrap());
    new("b").await;
    client.service("b").await.unwrap();
    client.service(&new("c").await).await.unwrap().send(echo(1)).await.unwrap();
    client.send_to(&new("d").await, "m").await.unwrap();
    new("rpc-reply-e").await;
    Client::builder(world.sqs()).existing_reply_queue("rpc-reply-e").connect().await.unwrap();
    // Its settings differ from those that the server would create it with.
    new("f").await;
    drop(world.server_on(world.sqs(), "f").build().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_young_reply_queue_that_only_some_of_sqs_knows_loses_no_call() {
    let world = World::in_process();
    let (servers_sqs, clients_sqs) = (world.sqs(), world.sqs());
    let serving = start(world.server(servers_sqs.clone())).await;
    let (client, service) = connect(clients_sqs.clone()).await;
    let (queue, known_at) = (client.reply_queue_url(), Instant::now() + millis(1500));
    answer_until(&servers_sqs, Operation::Send, missing(), known_at);
    answer_until(&clients_sqs, Operation::Receive, missing(), known_at);

    assert_eq!(service.call(echo(1)).await.unwrap(), "1");
    assert_eq!((world.run_count(), client.reply_queue_url()), (1, queue));
    assert_eq!(serving.monitor.count(Outcome::ReplyQueueGone), 0);
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_is_no_longer_young_is_missing_at_once() {
    let world = World::in_process();
    let serving = world.serve().await;
    let (client, service) = world.connect().await;
    let gone = service.url().replace(QUEUE, "rpc-reply-gone");
    let absent = client.service(&gone).await.unwrap();
    let too_soon = absent.call(echo(1)).timeout(secs(1)).await;
    assert_fails(too_soon, FailureKind::QueueMissing, DidNotRun, "does not exist");

    let started = Instant::now();
    service.send(Job::Sleep(secs(5))).reply_to(gone).await.unwrap();
    serving.until(Outcome::ReplyQueueGone, 1).await;
    assert_fails(absent.call(echo(1)).await, FailureKind::QueueMissing, DidNotRun, "not exist");
    assert!(started.elapsed() < millis(5100));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_may_have_been_denied_does_not_delete_its_request() {
    let world = World::in_process();
    let sqs = world.sqs();
    answer_until(&sqs, Operation::Send, missing_or_denied(), Instant::now() + secs(9999));
    let serving = start(world.server(sqs)).await;
    let (client, service) = world.connect().await;
    service.send(echo(1)).reply_to(client.reply_queue_url().unwrap()).await.unwrap();
    service.call(echo(2)).await.unwrap_err();
    sleep(secs(3600)).await;
    assert_eq!((world.run_count(), world.depth("work-dlq").await), (2, 2));
    assert_eq!(serving.monitor.count(Outcome::ReplyQueueGone), 0);
}

#[tokio::test(start_paused = true)]
async fn a_denied_poll_keeps_the_reply_queue_and_its_calls() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let sqs = world.sqs();
    let (client, service) = connect(sqs.clone()).await;
    answer_until(&sqs, Operation::Receive, missing_or_denied(), Instant::now() + secs(100));
    sleep(secs(70)).await;
    assert!(!client.health().is_healthy());
    assert_eq!(service.call(echo(1)).timeout(secs(60)).await.unwrap(), "1");
    assert_eq!(world.reply_queues().await, [client.reply_queue_url().unwrap()]);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_reply_queue_is_replaced_even_if_sqs_will_not_say_that_it_is_gone() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let sqs = world.sqs();
    let (client, service) = connect(sqs.clone()).await;
    let old = client.reply_queue_url().unwrap();
    sqs.guard({
        let old = old.clone();
        move |asked, name| match asked == Operation::Receive && old.ends_with(name) {
            true => Err(missing_or_denied()),
            false => Ok(()),
        }
    });
    sleep(secs(30)).await;
    world.sqs().delete_queue(&old).await.unwrap();
    until(async || client.reply_queue_url().is_some_and(|new| new != old)).await;
    assert_eq!(service.call(echo(1)).await.unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_possible_denial_is_never_taken_for_a_queue_that_is_gone() {
    let (world, end) = (World::in_process(), Instant::now() + secs(9999));
    let sqs = world.sqs();
    let url = world.create_queue(QUEUE).await;
    answer_until(&sqs, Operation::ReadAttributes, missing_or_denied(), end);
    drop(Server::builder(sqs.clone(), url).route(work).build().await.unwrap());

    let (client, service) = connect(sqs.clone()).await;
    answer_until(&sqs, Operation::Send, missing_or_denied(), end);
    assert_fails(service.call(echo(1)).await, FailureKind::QueueMissing, DidNotRun, "access");
    answer_until(&sqs, Operation::DeleteQueue, missing_or_denied(), end);
    assert!(client.close().await.unwrap_err().to_string().contains("access"));
    sleep(secs(400)).await;
    assert_eq!(Sweeper::new(sqs).sweep().await.unwrap().errors.len(), 1);
}

#[tokio::test]
async fn a_client_connects_to_a_broker_that_creates_queues_by_itself() {
    let (world, _listener) = World::over_http_to(Broker::builder().auto_create(true)).await;
    let client = Client::connect(world.sqs()).await.unwrap();
    assert_eq!(world.sqs().queue_tags(&client.reply_queue_url().unwrap()).await.unwrap().len(), 2);
    client.close().await.unwrap();
    assert_eq!(world.reply_queues().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_start_up_that_fails_or_is_dropped_leaves_no_queue() {
    let world = World::in_process();
    let sqs = world.sqs();
    sqs.inject(Operation::CreateQueue, 100, Fault::LoseResponse);
    assert!(matches!(Client::connect(sqs).await, Err(SetupError::Sqs { .. })));
    assert_eq!(world.reply_queues().await, [""; 0]);

    let world = slow_to_appear();
    tokio::time::timeout(secs(1), Client::connect(world.sqs())).await.unwrap_err();
    sleep(secs(5)).await;
    assert_eq!(world.reply_queues().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_server_makes_its_queue_again_only_if_it_may_create_it() {
    for may_create in [true, false] {
        let world = World::in_process();
        world.serve().await.stop().await;
        let server = Server::builder(world.sqs(), QUEUE).route(work);
        let serving = start(if may_create { server.create_queue() } else { server }).await;
        let (_client, service) = world.connect().await;
        for queue in [QUEUE, "work-dlq"] {
            world.sqs().delete_queue(queue).await.unwrap();
        }
        sleep(secs(75)).await;
        assert_eq!(service.call(echo(1)).await.is_ok(), may_create);
        assert_eq!(serving.monitor.health().is_healthy(), may_create);
        assert_eq!(world.sqs().queue_url("work-dlq").await.is_ok(), may_create);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_holds_up_neither_its_server_nor_those_who_send_to_it() {
    let world = World::in_process();
    let _serving = start(world.server(world.sqs()).max_concurrency(2)).await;
    let (staying, service) = world.connect().await;
    let leaving = Client::builder(world.sqs()).close_timeout(secs(0)).connect().await.unwrap();
    let (mailbox, doomed) =
        (leaving.virtual_queue("a").unwrap(), leaving.service(QUEUE).await.unwrap());
    doomed.call(echo(1)).await.unwrap();
    staying.send_to(mailbox.address(), "m").await.unwrap();
    sleep(secs(10)).await;

    let _calls = [0, 1].map(|_| tokio::spawn(doomed.call(Job::Sleep(millis(50))).into_future()));
    until(async || world.run_count() == 3).await;
    leaving.close().await.unwrap();
    let started = Instant::now();
    service.call(echo(2)).await.unwrap();
    staying.send_to(mailbox.address(), "m").await.unwrap_err();
    assert!(started.elapsed() <= millis(50), "{:?}", started.elapsed());
}
