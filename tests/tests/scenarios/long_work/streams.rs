//! Items arrive in order and once, at the reader's pace, and a restart is explicit.

use std::sync::Arc;

use sqs_broker::Faults;
use sqs_rpc_client::StreamEvent::{Done, Item, Restarted};
use sqs_rpc_client::{
    Client, Execution, FailureKind, Retry, Streaming, TransportError, TransportErrorKind,
};
use sqs_rpc_core::{OutgoingMessage, ReceiveOptions, Transport};
use sqs_rpc_server::{Items, Limits, Outcome, Server};
use sqs_rpc_tests::Operation;
use tokio::time::{sleep, timeout};

use crate::long_work::fixture::{Count, Counter, count};
use crate::world::{
    QUEUE, Serving, World, assert_fails, connect, connect_as, echo, failure_text, millis, secs,
    start, until,
};

on_any_endpoint!(a_stream_gives_its_items_and_then_its_result);

type Numbers = Streaming<(u64, String), u64, ()>;

async fn serve(world: &World) -> (Serving, Arc<Counter>) {
    let counter = Arc::<Counter>::default();
    (start(counter.route(world.server(world.sqs()))).await, counter)
}

/// Reads the items from `first`, and then the response, which is their count.
async fn read_on(mut stream: Numbers, first: u64) -> u64 {
    let mut next = first;
    loop {
        match stream.next().await.unwrap().unwrap() {
            Item((number, _)) if number == next => next += 1,
            Done(count) if count == next && stream.next().await.is_none() => return count,
            other => panic!("{other:?} in the place of {next}"),
        }
    }
}

async fn a_stream_gives_its_items_and_then_its_result(world: World) {
    let ((server, _), (client, service)) = (serve(&world).await, world.connect().await);
    for to in [0, 1, 700] {
        assert_eq!(read_on(service.stream(count(to, secs(0))).await.unwrap(), 0).await, to);
    }
    assert_fails(
        service.call(count(1, secs(0))).await,
        FailureKind::BadRequest,
        Execution::MayHaveRun,
        "is a stream",
    );
    let mut plain =
        service.stream_raw("job", serde_json::to_string(&echo(7)).unwrap()).await.unwrap();
    assert_eq!(plain.next().await.unwrap().unwrap(), Done("\"7\"".to_owned()));
    assert_eq!(
        service.stream_raw("nope", "1").await.unwrap_err().kind(),
        FailureKind::UnknownMethod
    );
    client.close().await.unwrap();
    server.stop().await;
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_items_come_in_order_under_duplicates_and_reordering_at_few_requests() {
    let world = World::with_faults(Faults::like_aws().duplicates(0.2).reordering(0.5));
    let (_server, (_client, service)) = (serve(&world).await, world.connect().await);
    let before = world.broker.request_count();
    let stream =
        service.stream(Count { padding: 100, ..count(100_000, secs(0)) }).timeout(secs(600));
    assert_eq!(read_on(stream.await.unwrap(), 0).await, 100_000);
    let requests = world.broker.request_count() - before;
    println!("{requests} requests");
    assert!(requests <= 5000, "{requests}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_holds_the_handler_back_by_items_and_by_bytes_and_loses_nothing() {
    for (to, padding, most_ahead) in [(10_000, 0, 4096), (40, 500_000, 9)] {
        let world = World::in_process();
        let ((_server, counter), (_client, service)) = (serve(&world).await, world.connect().await);
        let stream = service.stream(Count { to, padding, ..Count::default() }).timeout(secs(3600));
        let mut stream = stream.await.unwrap();
        for read in 0..to / 2 {
            if read % (to / 10) == 0 {
                sleep(secs(100)).await;
                assert!(
                    (1..=most_ahead).contains(&(counter.sent() - read)),
                    "{} at {read}",
                    counter.sent()
                );
            }
            stream.next().await.unwrap().unwrap();
        }
        assert_eq!(read_on(stream, to / 2).await, to);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_of_its_server_the_reader_sees_a_restart() {
    for queue in [QUEUE, "work.fifo"] {
        let (world, counter) = (World::in_process(), Arc::<Counter>::default());
        let serve = || start(counter.route(world.server_on(world.sqs(), queue)));
        let first = serve().await;
        let client = Client::connect(world.sqs()).await.unwrap();
        let mut stream = client
            .service(queue)
            .await
            .unwrap()
            .stream(count(50, millis(100)))
            .unordered()
            .restartable()
            .await
            .unwrap();
        stream.next().await.unwrap().unwrap();
        first.crash().await;
        let _second = serve().await;
        while stream.next().await.unwrap().unwrap() != Restarted {}
        assert_eq!(read_on(stream, 0).await, 50);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_from_a_server_that_does_not_stream_is_a_restart_too() {
    let world = World::in_process();
    let ((first, _), (_client, service)) = (serve(&world).await, world.connect().await);
    let mut stream = service.stream(count(50, secs(1))).restartable().await.unwrap();
    stream.next().await.unwrap().unwrap();
    first.crash().await;
    let _second =
        start(world.server(world.sqs()).route_raw("count", async |_, _| Ok("0".to_owned()))).await;
    assert_eq!(stream.next().await.unwrap().unwrap(), Restarted);
    assert_eq!(read_on(stream, 0).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_handler_stops_when_its_stream_is_dropped_and_when_its_reader_dies() {
    let world = World::in_process();
    let ((server, counter), sqs) = (serve(&world).await, world.sqs());
    let (_client, service) = connect(sqs.clone()).await;
    drop(service.stream(count(1000, secs(1))).await.unwrap());
    timeout(millis(100), server.until(Outcome::Cancelled, 1)).await.unwrap();

    let _stream = service.stream(count(1000, secs(1))).timeout(secs(3600)).await.unwrap();
    sqs.guard(|_, _| Err(TransportError::new(TransportErrorKind::Unavailable, "dead")));
    timeout(secs(75), until(async || counter.running() == 0)).await.unwrap();
    world.until_empty(QUEUE).await;
}

/// Reads the first of a hundred items, and gives a second copy of the request, as after a send
/// whose response was lost.
async fn begin_with_copy(world: &World) -> (Client, Numbers, OutgoingMessage) {
    let sent = Arc::new(parking_lot::Mutex::new(None));
    let (sqs, seen) = (world.sqs(), sent.clone());
    sqs.watch(move |it| {
        if let sqs_rpc_tests::Seen::Sent(message, ..) = it {
            seen.lock().get_or_insert_with(|| message.clone());
        }
    });
    let (client, service) = connect(sqs).await;
    let mut stream =
        service.stream(count(100, secs(1))).timeout(secs(600)).restartable().await.unwrap();
    stream.next().await.unwrap().unwrap();
    let copy = sent.lock().clone().unwrap();
    (client, stream, copy)
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_asked_for_again_only_if_its_run_is_lost_after_another_has_ended() {
    for crashes in [false, true] {
        let (world, counter) = (World::in_process(), Arc::<Counter>::default());
        let followed = start(counter.route(world.server(world.sqs())).max_concurrency(1)).await;
        let (_client, mut stream, copy) = begin_with_copy(&world).await;
        // It is done before it can be told to stand by.
        let hasty = async |_: Count, _: Items<Count>, _| Ok(0);
        let other = start(world.server(world.sqs()).route_stream(hasty)).await;
        world.sqs().send(QUEUE, &[copy]).await.unwrap();
        other.until(Outcome::Answered, 1).await;
        if crashes {
            followed.crash().await;
            while stream.next().await.unwrap().unwrap() != Restarted {}
            assert_eq!(read_on(stream, 0).await, 0);
        } else {
            assert_eq!(read_on(stream, 1).await, 100);
        }
        world.until_empty(QUEUE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_superseded_run_stands_by_and_the_stream_survives_the_loss_of_the_other() {
    let world = World::in_process();
    let servers = [serve(&world).await, serve(&world).await];
    let (_client, mut stream, copy) = begin_with_copy(&world).await;
    let [a, b] = servers;
    let (followed, other) = if a.1.running() == 1 { (a, b) } else { (b, a) };
    // The copy must reach the other.
    while other.1.sent() == 0 {
        world.sqs().send(QUEUE, std::slice::from_ref(&copy)).await.unwrap();
        sleep(millis(100)).await;
    }
    sleep(secs(15)).await;
    assert_eq!(
        (followed.1.running(), other.1.running(), other.0.monitor.count(Outcome::Interrupted)),
        (1, 0, 0)
    );

    followed.0.crash().await;
    while stream.next().await.unwrap().unwrap() != Restarted {}
    assert_eq!(read_on(stream, 0).await, 100);
    world.until_empty(QUEUE).await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_fails_at_once_if_its_credit_is_refused_or_an_item_is_too_large() {
    let world = World::in_process();
    let (_server, sqs) = (serve(&world).await, world.sqs());
    let (_client, service) = connect(sqs.clone()).await;
    let large = service.stream(Count { to: 1, padding: 1 << 20, ..Count::default() }).await;
    assert_eq!(large.unwrap_err().kind(), FailureKind::ResponseTooLarge);

    sqs.guard(|operation, queue| {
        match operation == Operation::Send && queue.starts_with("rpc-control-") {
            true => Err(TransportError::from_sqs("AccessDenied", "no", true)),
            false => Ok(()),
        }
    });
    let mut stream = service.stream(count(1000, secs(0))).await.unwrap();
    let end = async {
        loop {
            stream.next().await.unwrap()?;
        }
    };
    let end: Result<(), _> = timeout(secs(1), end).await.unwrap();
    assert_fails(end, FailureKind::Refused, Execution::MayHaveRun, "rpc-control-");
}

#[tokio::test(start_paused = true)]
async fn a_retry_gets_a_stream_past_a_server_that_lacks_it_and_lambda_refuses_one() {
    let world = World::in_process();
    let old = world.serve().await;
    let (_client, service) = connect_as(Client::builder(world.sqs()).retry(Retry::default())).await;
    let stream = tokio::spawn(service.stream(count(3, secs(0))).into_future());
    old.until(Outcome::Answered, 2).await;
    let _new = serve(&world).await;
    assert_eq!(read_on(stream.await.unwrap().unwrap(), 0).await, 3);

    let lambda =
        Arc::<Counter>::default().route(Server::builder(world.sqs(), QUEUE)).build_lambda();
    assert!(lambda.await.unwrap_err().to_string().contains("frozen"));
}

#[tokio::test(start_paused = true)]
async fn a_restart_is_invisible_before_the_first_item_and_an_error_after_it() {
    for has_read in [false, true] {
        let world = World::in_process();
        let ((first, _), (_client, service)) = (serve(&world).await, world.connect().await);
        let mut stream = service.stream(count(10, secs(1))).await.unwrap();
        if has_read {
            stream.next().await.unwrap().unwrap();
        }
        first.crash().await;
        let (second, _) = serve(&world).await;
        sleep(secs(12)).await;
        if has_read {
            assert!(failure_text(stream.next().await.unwrap()).contains("restartable"));
            assert!(stream.next().await.is_none());
        } else {
            assert_eq!(read_on(stream, 0).await, 10);
        }
        world.until_empty(QUEUE).await;
        second.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_whose_request_is_sent_anew_at_shutdown_is_followed_at_once() {
    let (world, counter) = (World::in_process(), Arc::<Counter>::default());
    world.serve().await.stop().await;
    let (_client, service) = world.connect().await;
    let ask = |count| tokio::spawn(service.stream(count).timeout(secs(600)).into_future());
    let _ahead = ask(count(1000, secs(1)));
    sleep(secs(1)).await;
    let stream = ask(count(3, secs(0)));
    sleep(secs(1)).await;
    let mut spend_a_receive = ReceiveOptions::new(10, secs(0));
    spend_a_receive.visibility_timeout = Some(secs(0));
    for _ in 0..6 {
        assert_eq!(world.sqs().receive(QUEUE, spend_a_receive.clone()).await.unwrap().len(), 2);
    }
    let busy = counter.route(world.server(world.sqs())).limit("count", Limits::concurrency(1));
    let busy = start(busy.grace_period(secs(0))).await;
    sleep(secs(2)).await;
    assert_eq!(counter.running(), 1);
    busy.stop().await;

    let _next = serve(&world).await;
    let read = async { read_on(stream.await.unwrap().unwrap(), 0).await };
    assert_eq!(timeout(secs(5), read).await.unwrap(), 3);
}
