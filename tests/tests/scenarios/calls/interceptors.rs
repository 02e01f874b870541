//! What a client adds to its requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sqs_rpc_client::{Client, Execution, FailureKind, Outgoing, VirtualQueueError};
use sqs_rpc_server::Outcome;
use tokio::time::{Instant, sleep};

use crate::world::{World, assert_fails, connect_as, echo, millis, secs, start, together};

#[tokio::test(start_paused = true)]
async fn defaults_come_first_then_the_call_then_each_interceptor() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let append = |letter| {
        move |mut request: Outgoing| async move {
            sleep(millis(10)).await;
            let seen = format!("{letter}:{}", request.method());
            request.metadata_mut().entry("b".into()).or_default().push_str(&seen);
            Ok(request)
        }
    };
    let builder = Client::builder(world.sqs()).metadata("a", "client").metadata("b", "client");
    let (_client, service) =
        connect_as(builder.intercept(append(" x")).intercept(append(" y"))).await;
    service.call(echo(1)).metadata("b", "call").await.unwrap();
    let metadata = world.runs.lock()[0].metadata().clone();
    assert_eq!(Vec::from_iter(metadata.into_values()), ["client", "call x:job y:job"]);
}

#[tokio::test(start_paused = true)]
async fn a_mailbox_is_sent_no_token() {
    let world = World::in_process();
    let elsewhere = world.create_queue("elsewhere").await;
    let builder = Client::builder(world.sqs()).metadata("token", "secret");
    let client = builder.intercept(async |_| Err("it ran".into())).connect().await.unwrap();
    client.send_to(&format!("{elsewhere}#box"), "hello").await.unwrap();
    let options = sqs_rpc_client::ReceiveOptions::new(1, secs(0));
    let sent = sqs_rpc_client::Transport::receive(&world.sqs(), &elsewhere, options).await.unwrap();
    assert!(sent.len() == 1 && !format!("{sent:?}").contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_that_fails_or_hangs_sends_nothing() {
    let world = World::in_process();
    let _serving = world.serve().await;
    let builder = Client::builder(world.sqs()).close_timeout(secs(1));
    let (client, service) =
        connect_as(builder.intercept(async |request: Outgoing| match request.method() {
            "job" => Err("the token service is down".into()),
            _ => std::future::pending().await,
        }))
        .await;
    let unsent = Execution::DidNotRun;
    assert_fails(service.call(echo(1)).await, FailureKind::Intercepted, unsent, "token service");
    let hung = service.call_raw("other", "1").timeout(secs(2)).await;
    assert_fails(hung, FailureKind::TimedOut, unsent, "in an interceptor");

    let started = Instant::now();
    let (hung, _) = tokio::join!(service.call_raw("other", "1"), client.close());
    assert_fails(hung, FailureKind::Closed, unsent, "closed");
    assert_eq!((started.elapsed().as_secs(), world.run_count()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_slow_interceptor_keeps_a_fifo_groups_order() {
    let world = World::in_process();
    let _serving = start(world.server_on(world.sqs(), "work.fifo").idempotent("job")).await;
    let pause = Arc::new(AtomicU64::new(100));
    let ever_quicker = move |request| {
        let pause = millis(pause.fetch_sub(10, Ordering::Relaxed));
        async move {
            sleep(pause).await;
            Ok(request)
        }
    };
    let client = Client::builder(world.sqs()).intercept(ever_quicker).connect().await.unwrap();
    let service = client.service("work.fifo").await.unwrap();
    together((0..8).map(|n| service.call(echo(n)).group("g").idempotency_key(n.to_string()))).await;
    let runs = world.runs.lock();
    assert_eq!(String::from_iter(runs.iter().flat_map(|run| run.idempotency_key())), "01234567");
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_for_their_group_say_so() {
    let world = World::in_process();
    let _serving = start(world.server_on(world.sqs(), "work.fifo")).await;
    let builder = Client::builder(world.sqs()).intercept(async |request| {
        sleep(secs(2)).await;
        Ok(request)
    });
    let service = builder.connect().await.unwrap().service("work.fifo").await.unwrap();
    let call = |group, timeout| service.call(echo(1)).group(group).timeout(secs(timeout));
    let mut results = together([call("a", 3), call("a", 1), call("a", 5), call("b", 3)]).await;
    let behind = "behind its group's earlier requests";
    assert_fails(results.remove(1), FailureKind::TimedOut, Execution::DidNotRun, behind);
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_interceptor_holds_up_no_other_group() {
    let world = World::in_process();
    let _serving = start(world.server_on(world.sqs(), "work.fifo")).await;
    let builder = Client::builder(world.sqs()).intercept(async |request| {
        sleep(secs(1)).await;
        Ok(request)
    });
    let service = builder.connect().await.unwrap().service("work.fifo").await.unwrap();
    let calls = (0..50).map(|n| service.call(echo(n)).group(n.to_string()).timeout(secs(2)));
    assert!(together(calls).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_only_sends_has_no_reply_queue() {
    let world = World::in_process();
    let serving = world.serve().await;
    let (client, service) = connect_as(Client::builder(world.sqs()).send_only()).await;
    service.send(echo(1)).await.unwrap();
    serving.until(Outcome::Completed, 1).await;
    assert_fails(
        service.call(echo(2)).await,
        FailureKind::InvalidRequest,
        Execution::DidNotRun,
        "send_only",
    );
    assert_eq!(client.virtual_queue("box").unwrap_err(), VirtualQueueError::SendOnly);
    sleep(secs(600)).await;
    client.close().await.unwrap();
    assert_eq!(client.stats().sqs_requests, 2);
}
