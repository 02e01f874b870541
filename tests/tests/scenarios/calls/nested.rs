//! Calls that a handler makes.

use std::time::Duration;

use sqs_rpc_client::{Client, Outgoing, ReceiveOptions, Service, Transport, to_json};
use sqs_rpc_server::{Context, Outcome, Server};
use sqs_rpc_tests::FaultyStore;
use tokio::time::Instant;

use crate::observing::telemetry::trace;
use crate::world::{Job, Serving, World, connect_as, echo, secs, start, until};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

/// A service whose handler passes its job on to `work`, from a task of its own.
async fn relay(world: &World, timeout: Option<Duration>) -> (Serving, Client, Service) {
    let (client, work) = world.connect().await;
    let handler = move |job: Job, context: Context| {
        let call = work.call(job).within(&context);
        let call = timeout.into_iter().fold(call, |call, timeout| call.timeout(timeout));
        async { Ok(tokio::spawn(call.into_future()).await.unwrap().unwrap_or("failed".into())) }
    };
    let serving = start(Server::builder(world.sqs(), "relay").create_queue().route(handler)).await;
    let service = client.service("relay").await.unwrap();
    (serving, client, service)
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_has_all_the_time_that_is_left_unless_it_asks_for_less() {
    let world = World::in_process();
    let _inner = world.serve().await;
    for (timeout, expected, ends_after) in [(None, "rested", 120), (Some(secs(5)), "failed", 5)] {
        let (outer, _client, relay) = relay(&world, timeout).await;
        let started = Instant::now();
        assert_eq!(relay.call(Job::Sleep(secs(100))).timeout(secs(120)).await.unwrap(), expected);
        let deadline = world.runs.lock().last().unwrap().deadline().unwrap();
        assert_eq!((deadline - started).as_secs(), ends_after);
        outer.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_request_with_no_deadline_the_clients_timeout_holds() {
    let world = World::in_process();
    let _inner = world.serve().await;
    let (outer, _client, relay) = relay(&world, None).await;
    let started = Instant::now();
    relay.send(echo(1)).await.unwrap();
    outer.until(Outcome::Completed, 1).await;
    assert_eq!((world.runs.lock()[0].deadline().unwrap() - started).as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn the_trace_is_passed_on_with_or_without_an_exporter() {
    for exports in [false, true] {
        let _tracing = exports.then(trace);
        let world = World::in_process();
        let _inner = world.serve().await;
        let (_outer, _client, relay) = relay(&world, None).await;
        let traceparent = format!("00-{TRACE}-b7ad6b7169203331-01");
        relay.call(echo(1)).traceparent(&traceparent).tracestate("a=1").await.unwrap();
        let run = world.runs.lock().remove(0);
        assert!(run.traceparent().unwrap().contains(TRACE), "{:?}", run.traceparent());
        assert_eq!(
            (run.traceparent() != Some(&traceparent), run.tracestate()),
            (exports, Some("a=1"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_named_headers_follow_a_call_and_the_clients_own_never_stand_in() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _serving = world.serve_with(&store).await;
    let builder = || Client::builder(world.sqs()).store(store.clone()).propagate("token");
    let add_token = async |mut request: Outgoing| {
        request.metadata_mut().insert("token".into(), "service".into());
        Ok(request)
    };
    let builder_with_headers =
        builder().metadata("token", "old").metadata("from", "relay").intercept(add_token);
    let (client, work) = connect_as(builder_with_headers).await;
    let ada = Context::for_test().with_metadata("token", "ada").with_metadata("other", "secret");
    let last_headers = async |runs: usize| {
        until(async || world.run_count() == runs).await;
        to_json(world.runs.lock()[runs - 1].metadata()).unwrap()
    };

    work.call(echo(1)).within(&ada).await.unwrap();
    work.send(echo(1)).within(&ada).await.unwrap();
    last_headers(2).await;
    work.start(echo(1)).within(&ada).delay(secs(5)).await.unwrap();
    assert_eq!(last_headers(3).await, r#"{"from":"relay","token":"ada"}"#);
    assert!(world.runs.lock().iter().all(|run| run.metadata()["token"] == "ada"));
    work.call(echo(1)).metadata("token", "own").within(&ada).await.unwrap();
    assert_eq!(last_headers(4).await, r#"{"from":"relay","token":"own"}"#);
    work.call(echo(1)).within(&Context::for_test()).await.unwrap();
    assert_eq!(last_headers(5).await, r#"{"from":"relay"}"#);
    work.call(echo(1)).await.unwrap();
    assert_eq!(last_headers(6).await, r#"{"from":"relay","token":"service"}"#);
    let mailbox = world.create_queue("mailbox").await;
    client.send_to(&mailbox, "1").within(&ada).await.unwrap();
    let received = world.sqs().receive(&mailbox, ReceiveOptions::new(1, secs(1))).await.unwrap();
    assert_eq!(received[0].attributes.get("Metadata"), None);

    assert!(!format!("{:?}", sqs_rpc_client::Scope::from(&ada)).contains("ada"));
    let refused = builder().propagate("idempotency-key").connect().await.unwrap_err();
    assert!(refused.to_string().contains("cannot be propagated"));
}
