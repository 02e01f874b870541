//! A store that denies is heard of at once, and one that is down is not hammered.

use std::sync::Arc;

use sqs_rpc_client::store::{Condition, Entry, MemoryStore, Object, Store, StoreError, Version};
use sqs_rpc_client::{Execution, FailureKind, async_trait};
use sqs_rpc_server::{ReplyHandle, Server};
use sqs_rpc_tests::FaultyStore;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::world::{Job, QUEUE, World, assert_fails, echo, secs, start, together, until};

#[tokio::test(start_paused = true)]
async fn a_denial_reaches_the_caller_and_health_and_stops_no_other_request() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (server, (_client, service)) = (world.serve_with(&store).await, world.connect().await);
    store.deny_writes();
    let keyed = timeout(secs(1), service.call(echo(1)).idempotency_key("k")).await.unwrap();
    assert_fails(keyed, FailureKind::Internal, Execution::MayHaveRun, "store");
    assert!(!server.monitor.health().is_healthy());

    together((0..1100).map(|n| service.send(echo(n)).idempotency_key(n.to_string()))).await;
    sleep(secs(5)).await;
    store.take_count();
    service.call(echo("plain")).timeout(secs(2)).await.unwrap();
    sleep(secs(20)).await;
    let operations = store.take_count();
    assert!(operations < 100, "{operations}");

    store.mend();
    world.until_empty(QUEUE).await;
    assert!(world.run_count() == 1101 && server.monitor.health().is_healthy());
}

#[tokio::test(start_paused = true)]
async fn health_shows_a_denial_from_the_start_until_it_is_mended() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    store.deny_writes();
    let server = world.serve_with(&store).await;
    for _ in 0..100 {
        sleep(secs(7)).await;
        assert!(!server.monitor.health().is_healthy());
    }
    store.mend();
    until(async || server.monitor.health().is_healthy()).await;
}

#[tokio::test(start_paused = true)]
async fn a_thousand_requests_share_one_back_off_while_the_store_is_down() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (server, (_client, service)) = (world.serve_with(&store).await, world.connect().await);
    store.go_down();
    together((0..1000).map(|n| service.send(echo(n)).idempotency_key(n.to_string()))).await;
    sleep(secs(30)).await;
    store.take_count();
    sleep(secs(100)).await;
    let operations = store.take_count();
    assert!(operations < 30 && !server.monitor.health().is_healthy(), "{operations}");
    store.mend();
    timeout(secs(10), until(async || world.run_count() == 1000)).await.unwrap();
}

/// A store that takes a condition in another way than S3 does.
#[derive(Clone)]
struct Unlike(MemoryStore, fn(Condition) -> Condition);

#[async_trait]
impl Store for Unlike {
    fn location(&self) -> (&str, &str) {
        self.0.location()
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        self.0.get(key, limit).await
    }

    async fn put(&self, key: &str, bytes: Arc<[u8]>, when: Condition) -> Result<bool, StoreError> {
        self.0.put(key, bytes, self.1(when)).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        self.0.delete(key, version).await
    }

    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        self.0.list(after).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_gets_a_condition_wrong_is_trusted_with_no_key() {
    use Condition::{Absent, Always, Unchanged};
    let ways: [fn(Condition) -> Condition; 3] = [
        |it| if matches!(it, Absent) { Always } else { it },
        |it| if matches!(it, Unchanged(_)) { Always } else { it },
        |it| if matches!(it, Unchanged(_)) { Unchanged(Version::new(*b"never")) } else { it },
    ];
    for way in ways {
        let world = World::in_process();
        let server = start(world.server(world.sqs()).store(Unlike(MemoryStore::new(), way))).await;
        let (_client, service) = world.connect().await;
        let keyed = service.call(echo(1)).idempotency_key("k").await;
        assert_fails(keyed, FailureKind::Internal, Execution::MayHaveRun, "store");
        service.call(echo(2)).await.unwrap();
        assert!(world.run_count() == 1 && !server.monitor.health().is_healthy());
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_store_does_not_take_is_not_called_too_large() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (_server, (_client, service)) =
        (world.serve_with(&store).await, world.connect_with(&store).await);
    store.deny_writes();
    let result = service.call(Job::Produce { bytes: 2 << 20 }).await;
    assert_fails(result, FailureKind::Internal, Execution::MayHaveRun, "store");
    store.go_down();
    let result = service.call(Job::Produce { bytes: 2 << 20 }).await;
    assert_fails(result, FailureKind::TimedOut, Execution::MayHaveRun, "timed out");
}

#[tokio::test(start_paused = true)]
async fn a_replier_reports_an_outage_of_the_store_and_can_try_again() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (save, mut saved) = mpsc::unbounded_channel();
    let builder = || Server::builder(world.sqs(), QUEUE).create_queue().store(store.clone());
    let _server = start(builder().route_deferred(move |_: Job, handle: ReplyHandle<Job>, _| {
        save.send(handle).unwrap();
        async { Ok(()) }
    }))
    .await;
    let (_client, service) = world.connect_with(&store).await;
    let call = tokio::spawn(service.call(echo(1)).timeout(secs(600)).into_future());
    let (replier, handle) = (builder().build_replier().await.unwrap(), saved.recv().await.unwrap());
    let large = "x".repeat(2 << 20);
    store.go_down();
    let error = replier.reply(&handle, Ok(large.clone())).await.unwrap_err();
    assert!(error.to_string().contains("store"), "{error}");
    store.mend();
    replier.reply(&handle, Ok(large.clone())).await.unwrap();
    assert!(call.await.unwrap().unwrap() == large);
}

#[tokio::test(start_paused = true)]
async fn more_requests_than_can_wait_for_the_store_keep_out_no_other_and_outlast_the_outage() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (_server, (_client, service)) = (world.serve_with(&store).await, world.connect().await);
    store.go_down();
    together((0..1100).map(|n| service.send(echo(n)).idempotency_key(n.to_string()))).await;
    sleep(secs(600)).await;
    service.call(echo("plain")).timeout(secs(2)).await.unwrap();
    store.mend();
    sleep(secs(600)).await;
    assert_eq!((world.run_count(), world.depth("work-dlq").await), (1101, 0));
}
