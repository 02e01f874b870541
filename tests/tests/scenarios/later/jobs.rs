//! A job that waits for its time.

use sqs_rpc_client::JobState;
use sqs_rpc_server::{Next, Outcome, Rejection, Request, from_fn};
use sqs_rpc_tests::FaultyStore;
use tokio::time::{Instant, sleep};

use super::DAY;
use crate::world::{Job, QUEUE, World, echo, secs, start};

#[tokio::test(start_paused = true)]
async fn it_reads_as_queued_and_its_patience_counts_from_when_it_is_due() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let serving = world.serve_with(&store).await;
    let (_client, service) = world.connect_with(&store).await;
    let began = Instant::now();
    let start = |delay| service.start(echo(delay)).delay(secs(delay)).start_within(secs(10));
    let mut ids = Vec::new();
    for delay in [600, 3600, 5000] {
        ids.push(start(delay).await.unwrap());
    }
    for (id, due) in ids.iter().zip([600, 3600]) {
        sleep(secs(due - 1) - began.elapsed()).await;
        assert_eq!(service.job_status(id).await.unwrap().state(), JobState::Queued);
        assert_eq!(service.attach::<Job>(id).await.unwrap(), due.to_string());
    }
    serving.stop().await;
    sleep(secs(5005) - began.elapsed()).await;
    assert_eq!(service.job_status(&ids[2]).await.unwrap().state(), JobState::Queued);
    sleep(secs(10)).await;
    assert_eq!(service.job_status(&ids[2]).await.unwrap().state(), JobState::Lost);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_holds_at_once_and_ends_the_request_within_a_day() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let serving = world.serve_with(&store).await;
    let (client, service) = world.connect_with(&store).await;
    for delay in [secs(60), secs(3600), 300 * DAY + DAY / 2] {
        let id = service.start(echo(1)).delay(delay).keep_for(secs(1)).await.unwrap();
        assert_eq!(service.cancel_job(&id).await.unwrap().state(), JobState::Cancelled);
    }
    client.close().await.unwrap();
    sleep(DAY).await;
    assert_eq!((serving.monitor.count(Outcome::Cancelled), world.run_count()), (3, 0));
    assert_eq!(world.depth(QUEUE).await, 0);
}

#[tokio::test(start_paused = true)]
async fn its_record_is_written_once_a_day_and_a_store_that_is_down_does_not_hold_it_up() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _serving = world.serve_with(&store).await;
    let (client, service) = world.connect_with(&store).await;
    let id = service.start(echo(1)).delay(2 * DAY + secs(3000)).await.unwrap();
    client.close().await.unwrap();
    store.take_count();
    sleep(DAY).await;
    // A read and a write.
    assert_eq!(store.take_count(), 2);
    store.go_down();
    sleep(secs(7200)).await;
    store.mend();
    sleep(DAY).await;
    let status = world.connect_with(&store).await.1.job_status(&id).await.unwrap();
    assert_eq!((status.state(), world.run_count()), (JobState::Succeeded, 1));
}

#[tokio::test(start_paused = true)]
async fn a_repeated_start_is_the_same_job_unless_it_is_for_another_time() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _serving = world.serve_with(&store).await;
    let ((_client, service), began) = (world.connect_with(&store).await, Instant::now());
    let start = |delay| service.start(echo(1)).idempotency_key("k").delay(secs(delay));
    let id = start(3600).await.unwrap();
    assert_eq!(start(3600).await.unwrap(), id);
    assert!(start(7200).await.unwrap_err().to_string().contains("another request, time"));
    store.take_count();
    service.attach::<Job>(&id).await.unwrap();
    assert!((3600..3605).contains(&began.elapsed().as_secs()) && store.take_count() < 100);
    sleep(secs(7200)).await;
    assert_eq!((world.run_count(), world.depth(QUEUE).await), (1, 0));
    assert_eq!(world.depth("work-dlq").await, 0);
}

#[tokio::test(start_paused = true)]
async fn an_owners_start_that_is_rejected_leaves_a_later_one_its_time() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let check = from_fn(async |request: Request, next: Next| match &*request.metadata()["token"] {
        "fresh" => next.run(request).await,
        _ => Err(Rejection::unauthenticated("expired")),
    });
    let _serving = start(world.server(world.sqs()).store(store.clone()).layer(check)).await;
    let (_client, service) = world.connect_with(&store).await;
    let start = |token| {
        let start =
            service.start(echo(1)).owner("ada").idempotency_key("k").metadata("token", token);
        start.delay(secs(10_000)).start_within(secs(60))
    };
    let id = start("stale").await.unwrap();
    sleep(secs(9000)).await;
    start("fresh").await.unwrap();
    assert_eq!(service.attach::<Job>(&id).await.unwrap(), "1");
}
