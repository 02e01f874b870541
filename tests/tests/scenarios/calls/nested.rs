//! Calls that a handler makes.

use std::time::Duration;

use sqs_rpc_client::{Client, Service};
use sqs_rpc_server::{Context, Outcome, Server};
use tokio::time::Instant;

use crate::observing::telemetry::trace;
use crate::world::{Job, Serving, World, echo, secs, start};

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
