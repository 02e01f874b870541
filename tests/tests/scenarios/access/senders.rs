//! A handler sees who sent its request, or nobody, and never another.

use std::collections::BTreeMap;

use sqs_broker::{BrokerTransport, Identity};
use sqs_rpc_client::{
    Client, OutgoingMessage, ReceiveOptions, RejectionCode, Sender, Service, Transport, to_json,
};
use sqs_rpc_server::{
    Context, Limits, Next, Outcome, Rejection, Request, Server, ServerBuilder, from_fn,
};
use sqs_rpc_tests::{Faulty, FaultyStore};
use tokio::time::sleep;

use crate::world::{
    Job, QUEUE, World, connect, echo, rejection, sdk_transport, secs, start, until, work,
};

fn role(world: &World, name: &str) -> BrokerTransport {
    let all = r#"{"Statement": {"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}}"#;
    world.broker.transport_as(&Identity::role(name).unwrap().policy(all).unwrap())
}

fn faulty(sqs: BrokerTransport) -> Faulty {
    Faulty::new(std::sync::Arc::new(sqs))
}

/// Its layer asks for each sender, as one that checks them would.
fn server(world: &World, knows_itself: bool, limits: Limits) -> ServerBuilder {
    let (sqs, runs) = (role(world, "server"), world.runs.clone());
    let own = knows_itself.then(|| sqs.sender().to_string());
    let handler = move |job, context: Context| {
        runs.lock().push(context.clone());
        work(job, context)
    };
    let asking = from_fn(async |request: Request, next: Next| {
        assert_ne!(request.sender().and_then(Sender::session), Some("server"));
        next.run(request).await
    });
    let server =
        Server::builder(sqs, QUEUE).create_queue().layer(asking).route_with(handler, limits);
    own.iter().fold(server, |server, id| server.own_principal(id))
}

async fn service_as(world: &World, name: &str) -> (Client, Service) {
    connect(faulty(role(world, name))).await
}

/// The session of each run's sender, which is its role's name.
fn seen(world: &World) -> Vec<Option<String>> {
    let runs = std::mem::take(&mut *world.runs.lock());
    runs.iter().map(|it| it.sender()?.session().map(str::to_owned)).collect()
}

fn all(name: Option<&str>, count: usize) -> Vec<Option<String>> {
    vec![name.map(str::to_owned); count]
}

async fn post_as(world: &World, name: &str, job: &Job, attributes: &[(&'static str, &str)]) {
    let mut message = OutgoingMessage::new(to_json(job).unwrap());
    message.attributes = attributes.iter().copied().collect();
    role(world, name).send(QUEUE, &[message]).await.unwrap().remove(0).unwrap();
}

/// Sends a request as `mallory` that claims to be a copy of one from `ann`.
async fn forge(world: &World, method: &str, job: &Job, options: &str) {
    let options = format!(r#"{{{options}"sender":"{}"}}"#, role(world, "ann").sender());
    let attributes = [("Method", method), ("Options", &options), ("ResponseQueueUrl", "#")];
    post_as(world, "mallory", job, &attributes[..if method == "rpc.later" { 3 } else { 2 }]).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_shows_its_sender_whatever_it_claims() {
    let world = World::in_process();
    let serving = start(server(&world, true, Limits::concurrency(9))).await;
    let (_client, service) = service_as(&world, "ann").await;
    service.call(echo(1)).await.unwrap();
    assert_eq!(world.runs.lock()[0].sender(), Some(&role(&world, "ann").sender()));
    assert_eq!(seen(&world), all(Some("ann"), 1));

    forge(&world, "job", &echo(1), "").await;
    until(async || world.run_count() == 1).await;
    assert_eq!(seen(&world), [None]);
    serving.stop().await;
}

#[tokio::test]
async fn the_sdk_asks_for_the_sender() {
    let ann = Identity::user("ann").unwrap();
    let ann = ann
        .policy(r#"{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}"#)
        .unwrap();
    let world =
        World::on(sqs_broker::Broker::builder().identity(ann.clone(), "test", "test").build());
    let listener = world.broker.listen("127.0.0.1:0").await.unwrap();
    let sqs = Faulty::new(std::sync::Arc::new(sdk_transport(listener.url())));
    let _serving = start(world.server(sqs.clone())).await;
    connect(sqs).await.1.call(echo(1)).await.unwrap();
    assert_eq!(world.runs.lock()[0].sender(), Some(&world.broker.transport_as(&ann).sender()));
}

#[tokio::test(start_paused = true)]
async fn a_long_delay_keeps_its_sender_or_has_none() {
    for knows_itself in [true, false] {
        let world = World::in_process();
        let serving = start(server(&world, knows_itself, Limits::concurrency(9))).await;
        let (_client, service) = service_as(&world, "ann").await;
        service.send(echo(1)).delay(secs(3000)).await.unwrap();
        sleep(secs(3010)).await;
        assert_eq!(seen(&world), all(knows_itself.then_some("ann"), 1));

        let now = world.sqs().now().unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
        let later = format!(r#""method":"job","hop":3,"due":{},"#, (now + secs(2000)).as_millis());
        forge(&world, "rpc.later", &echo(1), &later).await;
        sleep(secs(2010)).await;
        assert_eq!(seen(&world), [None]);
        serving.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_through_restarts_keep_their_senders() {
    for knows_itself in [true, false] {
        let world = World::in_process();
        drop(server(&world, knows_itself, Limits::concurrency(1)).build().await.unwrap());
        let (_client, service) = service_as(&world, "ann").await;
        for _ in 0..12 {
            service.send(Job::Sleep(secs(2))).await.unwrap();
        }
        forge(&world, "job", &Job::Sleep(secs(2)), "").await;
        // The fields that a copy adds take these past the most that are read.
        for fields in [99, 100] {
            let options = to_json(&BTreeMap::from_iter((0..fields).map(|n| (n, 1)))).unwrap();
            let attributes = [("Method", "job"), ("Accept", "stream"), ("Options", &options)];
            post_as(&world, "mallory", &Job::Sleep(secs(2)), &attributes).await;
        }
        for _ in 0..7 {
            let serving = start(server(&world, knows_itself, Limits::concurrency(1))).await;
            sleep(secs(1)).await;
            serving.stop().await;
        }
        let serving = start(server(&world, knows_itself, Limits::concurrency(99))).await;
        world.until_empty(QUEUE).await;
        serving.stop().await;
        let has_copy = world.runs.lock().iter().skip(1).any(|it| it.attempt() < 4);
        let mut senders = seen(&world);
        senders.sort();
        // One of the two crowded ones is left unreadable by its copy.
        let crowded = usize::from(knows_itself);
        let expected =
            [all(None, 1 + crowded), all(Some("ann"), 12), all(Some("mallory"), 2 - crowded)]
                .concat();
        assert_eq!(senders, expected);
        assert!(has_copy || !knows_itself);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_that_is_redriven_keeps_its_sender_or_has_none() {
    for knows_itself in [true, false] {
        let world = World::in_process();
        let closed = from_fn(async |_, _| Err(Rejection::permission_denied("not today")));
        let closed = server(&world, knows_itself, Limits::concurrency(1)).layer(closed);
        let serving = start(closed.dead_letter_failures()).await;
        service_as(&world, "ann").await.1.send(echo(1)).await.unwrap();
        forge(&world, "job", &echo(2), "").await;
        serving.until(Outcome::DeadLettered, 2).await;
        serving.stop().await;

        world.redrive().await;
        let _serving = start(server(&world, knows_itself, Limits::concurrency(1))).await;
        until(async || world.run_count() == 2).await;
        let mut senders = seen(&world);
        senders.sort();
        assert_eq!(senders, [None, knows_itself.then(|| "ann".to_owned())]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_senders_key_gives_another_no_result() {
    let world = World::in_process();
    let _serving =
        start(server(&world, true, Limits::concurrency(9)).store(FaultyStore::default())).await;
    let call =
        async |name| service_as(&world, name).await.1.call(echo(1)).idempotency_key("k").await;
    call("ann").await.unwrap();
    assert_eq!(rejection(&call("bob").await), Some(RejectionCode::Conflict));
    call("ann").await.unwrap();

    // Nor does it help to pass for a copy.
    let replies = world.create_queue("rpc-reply-bob").await;
    let attributes = [
        ("Method", "job"),
        ("ResponseQueueUrl", &replies),
        ("Metadata", r#"{"idempotency-key":"k"}"#),
        ("Options", r#"{"sender":null}"#),
    ];
    post_as(&world, "bob", &echo(1), &attributes).await;
    let reply = world.sqs().receive(&replies, ReceiveOptions::new(1, secs(20))).await.unwrap();
    assert!(reply[0].body.contains("another IAM user or role"), "{}", reply[0].body);
    assert_eq!(world.run_count(), 1);
}

#[tokio::test]
async fn own_principal_takes_no_arn() {
    let server = server(&World::in_process(), false, Limits::concurrency(1));
    let refused = server.own_principal("arn:aws:iam::000000000000:role/server").build().await;
    assert!(refused.unwrap_err().to_string().contains("unique id of a role"));
}
