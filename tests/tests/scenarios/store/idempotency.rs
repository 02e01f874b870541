//! Servers that share a store run each idempotency key once.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use sqs_broker::Faults;
use sqs_rpc_client::store::{Condition, Entry, MemoryStore, Object, Store, StoreError, Version};
use sqs_rpc_client::{
    CallError, Client, Execution, FailureKind, RejectionCode, Retry, Sweeper, async_trait,
};
use sqs_rpc_server::{Context, Next, Outcome, Rejection, Request, Server, from_fn};
use sqs_rpc_tests::FaultyStore;
use tokio::time::{sleep, timeout};
use tower::util::MapResponseLayer;

use crate::world::{
    Job, QUEUE, Trouble, World, assert_fails, connect_as, echo, failure_text, rejection, secs,
    start, together, until, work,
};

#[tokio::test(start_paused = true)]
async fn a_hundred_calls_over_three_servers_run_once_and_wait_in_no_slot() {
    let (world, store) = (World::with_faults(Faults::like_aws()), FaultyStore::default());
    store.set_faults(1, 0.05, secs(1) / 10);
    let mut servers = Vec::new();
    for _ in 0..3 {
        servers
            .push(start(world.server(world.sqs()).store(store.clone()).max_concurrency(4)).await);
    }
    let (_client, service) = world.connect().await;
    let calls =
        (0..100).map(|_| service.call(Job::Sleep(secs(40))).idempotency_key("k").timeout(secs(90)));
    let other =
        async { (sleep(secs(20)).await, service.call(echo(1)).timeout(secs(3)).await.unwrap()) };
    let (results, _) = tokio::join!(together(calls), other);
    assert!(results.into_iter().all(|it| it.unwrap() == "rested"));
    assert_eq!(world.runs.lock().iter().filter(|it| it.idempotency_key().is_some()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_cannot_be_renewed_stops_its_handler_before_one_other_takes_over() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let cut_off = store.apart();
    let (first, (_client, service)) = (world.serve_with(&cut_off).await, world.connect().await);
    let call = || {
        tokio::spawn(
            service
                .call(Job::Sleep(secs(60)))
                .idempotency_key("k")
                .timeout(secs(300))
                .into_future(),
        )
    };
    let original = call();
    until(async || world.run_count() == 1).await;
    let _others = [world.serve_with(&store).await, world.serve_with(&store).await];
    let copies: Vec<_> = (0..20).map(|_| call()).collect();
    sleep(secs(20)).await;
    cut_off.go_down();
    first.until(Outcome::Interrupted, 1).await;
    assert!(world.run_count() == 1 && world.runs.lock()[0].is_cancelled());
    first.stop().await;
    assert!(
        together(copies).await.into_iter().chain([original.await]).all(|it| it.unwrap().is_ok())
    );
    assert_eq!(world.run_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn results_and_lasting_errors_are_kept_until_they_expire_and_another_body_conflicts() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let server = world
        .server(world.sqs())
        .store(store.clone())
        .idempotency_expiry(secs(600))
        .max_attempts(1);
    let _server = start(server.route_raw("other", async |body, _| Ok(body))).await;
    let (_client, service) = world.connect_with(&store).await;
    let large = || echo("x".repeat(1_100_000));
    let cases: [(&str, &dyn Fn() -> Job, usize); 5] = [
        ("ok", &|| echo(1), 1),
        ("../large", &large, 1),
        ("lasting", &|| Job::Fail(Trouble::Lasting), 1),
        ("passing", &|| Job::Fail(Trouble::Passing), 2),
        ("panic", &|| Job::Panic, 2),
    ];
    for (key, job, runs) in cases {
        world.runs.lock().clear();
        let call = async || format!("{:?}", service.call(job()).idempotency_key(key).await);
        assert!(call().await == call().await && world.run_count() == runs, "{key}");
    }
    assert_eq!(
        rejection(&service.call(echo(2)).idempotency_key("ok").await),
        Some(RejectionCode::Conflict)
    );
    assert_eq!(service.call_raw("other", "2").idempotency_key("ok").await.unwrap(), "2");
    assert_eq!(service.call(echo(2)).idempotency_key("passing").await.unwrap(), "2");

    let sweeper = Sweeper::new(world.sqs()).store(store.clone());
    assert_eq!(sweeper.sweep().await.unwrap().swept_objects, [""; 0]);
    sleep(secs(601)).await;
    assert_eq!(service.call(echo(2)).idempotency_key("ok").await.unwrap(), "2");
    assert_eq!(
        (sweeper.sweep().await.unwrap().swept_objects.len(), store.keys().await.len()),
        (5, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn while_the_store_is_down_a_request_waits_and_spends_no_receive() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (_server, (_client, service)) = (world.serve_with(&store).await, world.connect().await);
    store.go_down();
    let mut call = service.call(echo(1)).idempotency_key("k").timeout(secs(3600)).into_future();
    timeout(secs(1800), &mut call).await.unwrap_err();
    assert_eq!(world.run_count(), 0);
    store.mend();
    assert_eq!((call.await.unwrap().as_str(), world.runs.lock()[0].attempt()), ("1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_stored_result_passes_through_every_layer_and_belongs_to_its_caller() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let identify = from_fn(async |mut request: Request, next: Next| {
        let user =
            request.metadata().get("user").cloned().ok_or(Rejection::unauthenticated("who?"))?;
        request.set_caller(&user);
        next.run(request).await
    });
    let shout = MapResponseLayer::new(|result: Result<String, Trouble>| result.map(|it| it + "!"));
    let runs = world.runs.clone();
    let server = Server::builder(world.sqs(), QUEUE).create_queue().store(store).layer(identify);
    let _server = start(server.route_layered(shout, move |job, context: Context| {
        runs.lock().push(context.clone());
        work(job, context)
    }))
    .await;
    let (_client, service) = world.connect().await;
    let call = |job| service.call(job).idempotency_key("k");
    let results =
        together(["a", "a", "b"].map(|user| call(Job::Sleep(secs(3))).metadata("user", user)))
            .await;
    assert!(
        results.into_iter().all(|it: Result<_, CallError<_>>| it.unwrap() == "rested!")
            && world.run_count() == 2
    );
    assert_eq!(rejection(&call(Job::Sleep(secs(3))).await), Some(RejectionCode::Unauthenticated));
    assert_eq!(
        rejection(&call(echo(1)).metadata("user", "a").await),
        Some(RejectionCode::Conflict)
    );
}

/// Its first read after `hangs` is set never ends, and it takes 18 s to write a large object.
#[derive(Clone, Default)]
struct Sluggish {
    objects: MemoryStore,
    hangs: Arc<AtomicBool>,
}

#[async_trait]
impl Store for Sluggish {
    fn location(&self) -> (&str, &str) {
        self.objects.location()
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        if self.hangs.swap(false, Ordering::Relaxed) {
            pending::<()>().await;
        }
        self.objects.get(key, limit).await
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        sleep(secs(if bytes.len() > 1 << 20 { 18 } else { 0 })).await;
        self.objects.put(key, bytes, condition).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        self.objects.delete(key, version).await
    }

    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        self.objects.list(after).await
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_slow_write_of_the_result_nor_a_read_that_hangs_lets_a_key_run_twice() {
    for (job, hangs) in
        [(r#"{"Produce":{"bytes":8000000}}"#, false), (r#"{"Sleep":{"secs":2,"nanos":0}}"#, true)]
    {
        let (world, store) = (World::in_process(), Sluggish::default());
        let _server = start(world.server(world.sqs()).store(store.clone())).await;
        let (_client, service) =
            connect_as(Client::builder(world.sqs()).store(store.clone()).timeout(secs(90))).await;
        let call = || tokio::spawn(service.call_raw("job", job).idempotency_key("k").into_future());
        let first = call();
        until(async || world.run_count() == 1).await;
        store.hangs.store(hangs, Ordering::Relaxed);
        sleep(secs(3)).await;
        assert!(call().await.unwrap().unwrap() == first.await.unwrap().unwrap());
        assert_eq!(world.run_count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_cannot_be_kept_is_refused_unrun() {
    use crate::long_work::fixture::{Counter, count};
    let (world, counter) = (World::in_process(), Arc::<Counter>::default());
    let (bare, (client, service)) = (world.serve().await, world.connect().await);
    let result = service.call(echo(1)).idempotency_key("k").await;
    assert_eq!(rejection(&result), Some(RejectionCode::InvalidArgument));
    assert!(failure_text(result).contains("IDEMPOTENT"));
    bare.stop().await;

    let server = Server::builder(world.sqs(), QUEUE).store(MemoryStore::new());
    let server = server.route_deferred(async |_: Job, _, _| panic!("it ran"));
    let _server =
        start(counter.route(server).route_raw("raw", async |_, _| panic!("it ran"))).await;
    let deferred = service.call(echo(1)).idempotency_key("k").await;
    assert_eq!(rejection(&deferred), Some(RejectionCode::InvalidArgument));
    let stream = service.stream(count(1, secs(0))).idempotency_key("k").await.unwrap_err();
    assert_eq!(stream.rejection().unwrap().code(), RejectionCode::InvalidArgument);

    let empty = service.call_raw("raw", "1").idempotency_key("").await;
    assert_fails(empty, FailureKind::InvalidRequest, Execution::DidNotRun, "empty");
    let mut results = client.virtual_queue("results").unwrap();
    let (to, empty) = (results.address(), r#"{"idempotency-key":""}"#);
    world
        .post(QUEUE, "1", &[("Method", "raw"), ("ResponseQueueUrl", to), ("Metadata", empty)])
        .await;
    let result = results.receive().await.unwrap().result::<Job>();
    assert_eq!(rejection(&result), Some(RejectionCode::InvalidArgument));
    assert_eq!((world.run_count(), counter.sent()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_does_not_repeat_a_handler_that_panicked_after_its_effect() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _server = world.serve_with(&store).await;
    let (_client, service) = connect_as(Client::builder(world.sqs()).retry(Retry::default())).await;
    service.call(Job::Panic).idempotency_key("k").await.unwrap_err();
    assert_eq!(world.run_count(), 1);
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Read(String);

impl sqs_rpc_client::Method for Read {
    const NAME: &'static str = "read";
    const IDEMPOTENT: bool = true;
    type Response = u32;
    type Error = ();

    fn group(&self) -> Option<String> {
        Some(self.0.clone())
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_method_always_runs_and_a_store_saves_repeats_where_it_can() {
    let (world, store, runs) =
        (World::in_process(), FaultyStore::default(), Arc::new(AtomicU32::new(0)));
    let server = || {
        let runs = runs.clone();
        Server::builder(world.sqs(), "work.fifo").create_queue().route(
            move |_: Read, context: Context| {
                assert_eq!(context.group(), Some("row"));
                std::future::ready(Ok(runs.fetch_add(1, Ordering::Relaxed)))
            },
        )
    };
    let bare = start(server()).await;
    let service = Client::connect(world.sqs()).await.unwrap().service("work.fifo").await.unwrap();
    let call = || service.call(Read("row".to_owned())).idempotency_key("k");
    assert_eq!([call().await.unwrap(), call().await.unwrap()], [0, 1]);
    bare.stop().await;

    let _server = start(server().store(store.clone())).await;
    assert_eq!([call().await.unwrap(), call().await.unwrap()], [2, 2]);
    assert_eq!(call().metadata("token", "another").await.unwrap(), 3);
    store.go_down();
    assert_eq!(call().await.unwrap(), 4);
}
