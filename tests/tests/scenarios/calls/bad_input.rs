//! Each mistake gets a prompt error that names it, and harms nothing else.

use sqs_rpc_client::Execution::{DidNotRun, MayHaveRun, Ran};
use sqs_rpc_client::{Client, FailureKind, SetupError, TransportErrorKind};
use sqs_rpc_server::Server;
use tokio::net::TcpSocket;
use tokio::time::timeout;

use crate::world::{Job, QUEUE, World, assert_fails, echo, sdk_transport, secs, start, work};

on_any_endpoint!(
    a_request_that_cannot_be_served_is_answered_and_the_server_goes_on,
    an_undecodable_reply_fails_only_its_call,
    malformed_attributes_are_a_bad_request,
    what_sqs_would_refuse_is_not_sent,
    a_missing_queue_is_named,
);

async fn a_request_that_cannot_be_served_is_answered_and_the_server_goes_on(world: World) {
    let _serving = world.serve().await;
    let (_client, service) = world.connect().await;
    assert_fails(
        service.call_raw("job", "{oops").await,
        FailureKind::BadRequest,
        MayHaveRun,
        "job",
    );
    assert_fails(service.call_raw("jog", "1").await, FailureKind::UnknownMethod, MayHaveRun, "jog");
    assert_fails(service.call_raw("", "1").await, FailureKind::UnknownMethod, MayHaveRun, "Method");
    assert_fails(service.call(Job::Panic).await, FailureKind::Internal, MayHaveRun, "panicked");
    let huge = service.call(Job::Produce { bytes: 1 << 20 }).await;
    assert_fails(huge, FailureKind::ResponseTooLarge, Ran, "1048576");

    assert_eq!(service.call(echo("still here")).await.unwrap(), "still here");
    world.until_empty(QUEUE).await;
}

async fn an_undecodable_reply_fails_only_its_call(world: World) {
    let server = Server::builder(world.sqs(), QUEUE).create_queue();
    let _serving = start(server.fallback(|body, _| async { Ok(body) })).await;
    let (_client, service) = world.connect().await;
    let (typed, raw) = tokio::join!(service.call(echo("a")), service.call_raw("job", "b"));
    assert_fails(typed, FailureKind::BadReply, Ran, "expected a string");
    assert_eq!(raw.unwrap(), "b");
}

async fn malformed_attributes_are_a_bad_request(world: World) {
    let _serving = world.serve().await;
    let (client, service) = world.connect().await;
    let mut inbox = client.virtual_queue("inbox").unwrap();
    let too_many = format!(r#"{{{}"a":""}}"#, r#""a":"","#.repeat(10_000));
    for (name, value) in [("TimeoutMs", "soon"), ("Metadata", "[1]"), ("Metadata", &too_many)] {
        let attributes = [("Method", "job"), ("ResponseQueueUrl", inbox.address()), (name, value)];
        world.post(service.url(), r#"{"Echo":"x"}"#, &attributes).await;
        let result = inbox.receive().await.unwrap().result::<Job>();
        assert_fails(result, FailureKind::BadRequest, MayHaveRun, name);
    }
    assert_eq!(world.run_count(), 0);
}

async fn what_sqs_would_refuse_is_not_sent(world: World) {
    world.create_queue(QUEUE).await;
    let (_client, service) = world.connect().await;
    let invalid = FailureKind::InvalidRequest;
    assert_fails(service.call_raw("job", "").await, invalid, DidNotRun, "empty");
    assert_fails(service.call_raw("job", "\0").await, invalid, DidNotRun, "U+0000");
    assert_fails(service.call(echo(1)).group("a b").await, invalid, DidNotRun, "group");
    let no_time = service.call(echo(1)).timeout(secs(0)).await;
    assert_fails(no_time, FailureKind::TimedOut, DidNotRun, "no time");
    assert_eq!(world.depth(QUEUE).await, 0);
}

async fn a_missing_queue_is_named(world: World) {
    let client = Client::connect(world.sqs()).await.unwrap();
    let is_missing = |error| matches!(error, SetupError::QueueMissing(queue) if queue == "absent");
    assert!(is_missing(client.service("absent").await.unwrap_err()));
    assert!(is_missing(
        Server::builder(world.sqs(), "absent").route(work).build().await.unwrap_err()
    ));

    let url = world.create_queue(QUEUE).await.replace(QUEUE, "absent");
    let call = client.service(&url).await.unwrap().call(echo(1)).await;
    assert_fails(call, FailureKind::QueueMissing, DidNotRun, "does not exist");
}

#[tokio::test]
async fn an_unreachable_endpoint_fails_start_up_within_seconds() {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let sqs = sdk_transport(&format!("http://{}", socket.local_addr().unwrap()));
    let server = Server::builder(sqs.clone(), QUEUE).route(work).build();
    let both = async { tokio::join!(Client::connect(sqs), server) };
    let (client, server) = timeout(secs(15), both).await.unwrap();
    for error in [client.unwrap_err(), server.unwrap_err()] {
        let SetupError::Sqs { cause, .. } = &error else { panic!("{error}") };
        assert_eq!(cause.kind(), TransportErrorKind::Unavailable);
        assert!(error.to_string().contains("refused"), "{error}");
        assert!(error.to_string().contains("check that the endpoint"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_settings_are_refused_before_any_request() {
    let world = World::in_process();
    let client = || Client::builder(world.sqs());
    let server = || world.server(world.sqs());
    for (error, mentions) in [
        (client().max_in_flight(0).connect().await.unwrap_err(), "max_in_flight"),
        (client().reply_queue_prefix("a/b").connect().await.unwrap_err(), "prefix"),
        (client().poll_wait(secs(21)).connect().await.unwrap_err(), "poll wait"),
        (server().max_concurrency(0).build().await.unwrap_err(), "concurrency"),
        (server().visibility_timeout(secs(0)).build().await.unwrap_err(), "visibility"),
        (server().route(work).build().await.unwrap_err(), "two routes"),
        (Server::builder(world.sqs(), QUEUE).build().await.unwrap_err(), "no handler"),
    ] {
        assert!(matches!(&error, SetupError::Invalid(text) if text.contains(mentions)), "{error}");
    }
    assert_eq!(world.broker.request_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn too_many_headers_and_a_fifo_request_with_no_group_are_not_sent() {
    let world = World::in_process();
    let _server = crate::world::start(world.server_on(world.sqs(), "work.fifo")).await;
    let client = sqs_rpc_client::Client::connect(world.sqs()).await.unwrap();
    let service = client.service("work.fifo").await.unwrap();
    let with_headers = |count: u32| {
        (0..count)
            .fold(service.call(echo(1)).group("g"), |call, n| call.metadata(n.to_string(), ""))
    };
    with_headers(10_000).await.unwrap();
    let refused = (FailureKind::InvalidRequest, sqs_rpc_client::Execution::DidNotRun);
    assert_fails(with_headers(10_001).await, refused.0, refused.1, "10000");
    assert_fails(service.call(echo(1)).await, refused.0, refused.1, "unordered()");
}
