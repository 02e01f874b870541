//! Limits for single methods.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sqs_broker::Faults;
use sqs_rpc_client::RejectionCode;
use sqs_rpc_server::{Limits, Outcome, Server, ServerBuilder};
use tokio::time::{Instant, sleep};

use crate::world::{Job, QUEUE, World, echo, millis, rejection, secs, start, together, work};

/// The method `job` has `limits`, and `quick` has none.
fn limited(world: &World, limits: Limits) -> ServerBuilder {
    world.server(world.sqs()).limit("job", limits).route_raw("quick", async |body, _| Ok(body))
}

async fn assert_nothing_is_left(world: &World) {
    world.until_empty(QUEUE).await;
    assert_eq!(world.depth("work-dlq").await, 0);
}

#[tokio::test(start_paused = true)]
async fn five_hundred_slow_requests_in_front_delay_no_other_method() {
    for faults in [Faults::new(), Faults::like_aws()] {
        let world = World::with_faults(faults);
        let _serving = start(limited(&world, Limits::concurrency(2))).await;
        let (_client, service) = world.connect().await;
        sleep(secs(5)).await;

        let started = Instant::now();
        let slow = (0..500).map(|_| service.call(Job::Sleep(secs(1))).timeout(secs(600)));
        let quick = async {
            sleep(millis(100)).await;
            service.call_raw("quick", "1").timeout(secs(1)).await
        };
        let (slow, quick) = tokio::join!(together(slow), quick);
        quick.unwrap();
        assert!(slow.iter().all(Result::is_ok));
        assert_eq!((world.run_count(), started.elapsed().as_secs() / 5), (500, 50));
        assert_nothing_is_left(&world).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ten_times_the_room_of_calls_are_answered_overloaded() {
    let world = World::in_process();
    let _serving = start(limited(&world, Limits::concurrency(2))).await;
    let (_client, service) = world.connect().await;
    let slow = (0..10_000).map(|_| service.call(Job::Sleep(secs(1))).timeout(secs(600)));
    let results = together(slow).await;
    let refused = results.iter().filter(|it| rejection(it) == Some(RejectionCode::Overloaded));
    assert_eq!((results.iter().flatten().count(), refused.count()), (1002, 8998));
    assert_nothing_is_left(&world).await;
}

#[tokio::test(start_paused = true)]
async fn ten_times_the_room_of_one_way_requests_pause_the_polls_and_all_run() {
    let world = World::in_process();
    let serving = start(limited(&world, Limits::concurrency(2).waiting(50))).await;
    let (client, service) = world.connect().await;
    let results = client.virtual_queue("results").unwrap();
    let send = || service.send(Job::Sleep(millis(500)));
    together((0..250).flat_map(|_| [send(), send().reply_to(results.address())])).await;

    sleep(secs(30)).await;
    let url = service.url();
    let counts = sqs_rpc_client::Transport::queue_attributes(&world.sqs(), url).await.unwrap();
    let taken: usize = counts["ApproximateNumberOfMessagesNotVisible"].parse().unwrap();
    assert!((100..=50 + 64 + 2).contains(&taken), "{taken}");
    serving.until(Outcome::Completed, 250).await;
    serving.until(Outcome::Answered, 250).await;
    assert!(world.run_count() == 500 && world.runs.lock().iter().all(|run| run.attempt() == 1));
    assert_nothing_is_left(&world).await;
}

#[tokio::test(start_paused = true)]
async fn a_large_request_takes_more_of_the_room() {
    let world = World::in_process();
    let _serving = start(limited(&world, Limits::concurrency(1).waiting(8))).await;
    let (_client, service) = world.connect().await;
    let call = |_| service.call(Job::Sleep(secs(1))).metadata("padding", "x".repeat(200_000));
    assert_eq!(together((0..9).map(call)).await.iter().flatten().count(), 1 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_request_expires_unrun_and_goes_to_another_server_at_shutdown() {
    let world = World::in_process();
    let first = start(limited(&world, Limits::concurrency(1)).cancel_at_deadline(false)).await;
    let (_client, service) = world.connect().await;
    let long = tokio::spawn(service.call(Job::Sleep(secs(15))).into_future());
    sleep(secs(1)).await;
    service.call(echo("late")).timeout(secs(1)).await.unwrap_err();
    first.until(Outcome::Expired, 1).await;

    let waiting = tokio::spawn(service.call(echo("moved")).timeout(secs(5)).into_future());
    sleep(secs(1)).await;
    let _second = world.serve().await;
    first.stop().await;
    assert_eq!((waiting.await.unwrap().unwrap(), world.run_count()), ("moved".into(), 2));
    long.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn those_that_come_out_of_a_room_count_towards_max_concurrency() {
    let world = World::in_process();
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let count = move |body, _| {
        let running = running.clone();
        seen.fetch_max(running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        async move {
            sleep(millis(100)).await;
            running.fetch_sub(1, Ordering::Relaxed);
            Ok(body)
        }
    };
    let server = world.server(world.sqs()).max_concurrency(4).fallback(count.clone());
    let _serving = start(server.route_raw("a", count).limit("a", Limits::concurrency(3))).await;
    let (_client, service) = world.connect().await;
    let calls = ["a", "b"].into_iter().flat_map(|it| [it; 50]).map(|it| service.call_raw(it, "1"));
    assert!(together(calls).await.iter().all(Result::is_ok));
    assert_eq!(most.load(Ordering::Relaxed), 4);
}

#[tokio::test(start_paused = true)]
async fn limits_that_make_no_sense_are_refused() {
    let server = || Server::builder(World::in_process().sqs(), QUEUE);
    let one = Limits::concurrency(1);
    for (server, complaint) in [
        (server().route_with(work, Limits::concurrency(0)), "at least 1"),
        (server().route_with(work, one.waiting(usize::MAX)), "no number over"),
        (server().route_with(work, one).limit("job", one), "two limits"),
        (server().route(work).limit("jbo", one), r#"no route for ["jbo"]"#),
    ] {
        let error = server.build().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn restarts_dead_letter_no_waiting_request_and_keep_its_deadline() {
    let world = World::in_process();
    let mut serving = start(limited(&world, Limits::concurrency(2))).await;
    let (_client, service) = world.connect().await;
    let deadline = Instant::now() + secs(3600);
    together((0..200).map(|_| service.send(Job::Sleep(secs(5))).expires_in(secs(3600)))).await;
    for _ in 0..15 {
        sleep(secs(7)).await;
        serving.stop().await;
        serving = start(limited(&world, Limits::concurrency(2))).await;
    }
    sleep(secs(600)).await;
    assert_nothing_is_left(&world).await;
    assert_eq!(world.run_count(), 200);
    assert!(world.runs.lock().iter().all(|run| run.deadline().unwrap() < deadline + secs(1)));
}

#[tokio::test(start_paused = true)]
async fn under_a_lasting_overload_calls_finish_or_are_refused_at_once() {
    let world = World::in_process();
    let _serving = start(limited(&world, Limits::concurrency(2))).await;
    let (_client, service) = world.connect().await;
    let call = async |n: u64| {
        sleep(millis(333 * n)).await;
        service.call(Job::Sleep(secs(1))).await
    };
    let results = together((0..900).map(call)).await;
    let refused =
        results.iter().filter(|it| rejection(it) == Some(RejectionCode::Overloaded)).count();
    assert!(refused < 300 && results.iter().flatten().count() + refused == 900, "{refused}");
}
