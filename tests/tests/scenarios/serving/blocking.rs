//! A handler that holds its thread still runs once. No clock can be faked for that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqs_rpc_client::store::MemoryStore;
use sqs_rpc_client::{Client, Method, Service};
use sqs_rpc_server::{Outcome, Server, ServerBuilder};
use tokio::runtime::Builder;
use tokio::sync::{RwLock, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::timeout::TimeoutLayer;

use crate::world::{QUEUE, World, connect_as, millis, sdk_transport, secs, start, together, until};

const VISIBILITY: Duration = secs(2);
/// A handler that takes this long does not wait afterwards, where it would be cancelled.
const PAST_THE_GRACE_PERIOD: Duration = secs(5);

/// Holds its thread for so long, and gives the name of its server.
#[derive(Serialize, Deserialize)]
struct Spin(Duration);

impl Method for Spin {
    const NAME: &'static str = "spin";
    type Response = String;
    type Error = ();
}

/// Servers on one broker and store.
struct Fleet {
    endpoint: String,
    store: MemoryStore,
    runs: Arc<AtomicUsize>,
    world: World,
    _listener: sqs_broker::Listener,
}

impl Fleet {
    async fn new() -> Self {
        let (world, _listener) = World::over_http().await;
        let (endpoint, (store, runs)) = (_listener.url().to_owned(), Default::default());
        Self { endpoint, store, runs, world, _listener }
    }

    /// Only the server named "blocked" really holds its thread.
    fn server(&self, name: &'static str) -> ServerBuilder {
        let runs = self.runs.clone();
        Server::builder(sdk_transport(&self.endpoint), QUEUE)
            .create_queue()
            .store(self.store.clone())
            .visibility_timeout(VISIBILITY)
            .route(move |Spin(span), _| {
                runs.fetch_add(1, SeqCst);
                std::thread::sleep(if name == "blocked" { span } else { Duration::ZERO });
                async move {
                    // A lease that was lost meanwhile would show here.
                    if span != PAST_THE_GRACE_PERIOD {
                        tokio::time::sleep(millis(50)).await;
                    }
                    Ok(name.to_owned())
                }
            })
    }

    /// Serves on a runtime of its own, until the result is dropped.
    async fn serve_on(&self, mut runtime: Builder) -> DropGuard {
        let (builder, (built, is_built)) = (self.server("blocked"), oneshot::channel());
        let stop = CancellationToken::new();
        let stopper = stop.clone().drop_guard();
        std::thread::spawn(move || {
            runtime.enable_all().build().unwrap().block_on(async {
                let server = builder.build().await.unwrap();
                built.send(()).unwrap();
                tokio::spawn(
                    async move { server.run_with_cutoff(stop.cancelled(), async {}).await },
                )
                .await
            })
        });
        is_built.await.unwrap();
        stopper
    }

    async fn connect(&self) -> (Client, Service) {
        let client = Client::builder(self.world.sqs()).store(self.store.clone());
        connect_as(client.timeout(secs(90))).await
    }

    /// Once `blocked` handlers have started, gives `work` a rival that would take what is let go.
    async fn beside_a_rival<T>(&self, blocked: usize, work: impl Future<Output = T>) -> T {
        let rival = async {
            until(async || self.runs.load(SeqCst) >= blocked).await;
            start(self.server("rival")).await
        };
        let (result, _rival) = tokio::join!(work, rival);
        self.world.until_empty(QUEUE).await;
        result
    }

    fn run_count(&self) -> usize {
        self.runs.load(SeqCst)
    }
}

async fn on_a_current_thread_runtime() {
    let fleet = Fleet::new().await;
    let _server = fleet.serve_on(Builder::new_current_thread()).await;
    let (_client, service) = fleet.connect().await;
    let result = fleet.beside_a_rival(1, service.call(Spin(3 * VISIBILITY)).into_future()).await;
    assert_eq!((result.unwrap().as_str(), fleet.run_count()), ("blocked", 1));
}

async fn with_every_worker_blocked() {
    let (fleet, mut runtime) = (Fleet::new().await, Builder::new_multi_thread());
    runtime.worker_threads(2);
    let _server = fleet.serve_on(runtime).await;
    let (_client, service) = fleet.connect().await;
    let calls = together([(); 2].map(|()| service.call(Spin(3 * VISIBILITY))));
    let results = fleet.beside_a_rival(2, calls).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(fleet.run_count(), 2);
}

/// Longer than a claim lasts unrenewed.
const PAST_A_CLAIM: Duration = secs(18);

async fn with_a_key() {
    let fleet = Fleet::new().await;
    let _server = fleet.serve_on(Builder::new_current_thread()).await;
    let (_client, service) = fleet.connect().await;
    let call = || service.call(Spin(PAST_A_CLAIM)).idempotency_key("k").into_future();
    let repeat = async {
        until(async || fleet.run_count() == 1).await;
        call().await
    };
    let results = fleet.beside_a_rival(1, async { tokio::join!(call(), repeat) }).await;
    assert_eq!([results.0.unwrap(), results.1.unwrap()], ["blocked"; 2]);
    assert_eq!(fleet.run_count(), 1);
}

async fn as_a_job() {
    let fleet = Fleet::new().await;
    let _server = fleet.serve_on(Builder::new_current_thread()).await;
    let (_client, service) = fleet.connect().await;
    let start = || service.start(Spin(PAST_A_CLAIM)).idempotency_key("k");
    let id = start().await.unwrap();
    until(async || fleet.run_count() == 1).await;
    start().await.unwrap();
    let result = fleet.beside_a_rival(1, service.attach::<Spin>(&id)).await;
    assert_eq!((result.unwrap().as_str(), fleet.run_count()), ("blocked", 1));
}

async fn while_the_requests_behind_it_go_to_another_server() {
    let fleet = Fleet::new().await;
    fleet.world.create_queue(QUEUE).await;
    let (_client, service) = fleet.connect().await;
    let calls = together([(); 5].map(|()| service.call(Spin(5 * VISIBILITY))));
    let serve = async {
        until(async || fleet.world.depth(QUEUE).await == 5).await;
        fleet.serve_on(Builder::new_current_thread()).await
    };
    let (results, _server) = fleet.beside_a_rival(1, async { tokio::join!(calls, serve) }).await;
    let by_rival = results.into_iter().filter(|it| it.as_ref().unwrap() == "rival").count();
    assert_eq!((by_rival, fleet.run_count()), (4, 5));
}

/// All at once, since each mostly waits.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_runs_once() {
    tokio::join!(
        on_a_current_thread_runtime(),
        with_every_worker_blocked(),
        with_a_key(),
        as_a_job(),
        while_the_requests_behind_it_go_to_another_server(),
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocking_route_keeps_its_slot_and_its_key_past_a_timeout_and_its_result_is_recorded() {
    for has_timeout_layer in [false, true] {
        let (world, _listener) = World::over_http().await;
        let (runs, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(RwLock::new(())));
        let closed = gate.clone().write_owned().await;
        let server = Server::builder(world.sqs(), QUEUE).create_queue().store(MemoryStore::new());
        let mut server = server.max_concurrency(2).route_blocking({
            let runs = runs.clone();
            move |_: Spin, _| {
                let run = runs.fetch_add(1, SeqCst);
                drop(gate.blocking_read());
                Ok(run.to_string())
            }
        });
        if has_timeout_layer {
            server = server.layer(TimeoutLayer::new(millis(50)));
        }
        let (server, (_client, service)) = (start(server).await, world.connect().await);
        let call = |key: usize| service.call(Spin(secs(0))).idempotency_key(key.to_string());
        for key in 0..4 {
            call(key).timeout(millis(500)).await.unwrap_err();
        }
        assert_eq!(runs.load(SeqCst), 2);

        drop(closed);
        server.until(Outcome::Expired, 4).await;
        assert_eq!([call(0).await.unwrap(), call(1).await.unwrap()], ["0", "1"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_result_that_a_thread_cuts_short_at_shutdown_is_not_kept() {
    let (world, _listener) = World::over_http().await;
    let (store, runs) = (MemoryStore::new(), Arc::new(AtomicUsize::new(0)));
    let server = || {
        let runs = runs.clone();
        let server = Server::builder(world.sqs(), QUEUE).create_queue().store(store.clone());
        server.grace_period(secs(0)).poll_wait(secs(1)).route_blocking(move |_: Spin, context| {
            let run = runs.fetch_add(1, SeqCst);
            while run == 0 && !context.is_cancelled() {
                std::thread::yield_now();
            }
            Ok(run.to_string())
        })
    };
    let first = start(server()).await;
    let (_client, service) = connect_as(Client::builder(world.sqs()).store(store.clone())).await;
    let id = service.start(Spin(secs(0))).await.unwrap();
    until(async || runs.load(SeqCst) == 1).await;
    first.stop().await;
    let _second = start(server()).await;
    assert_eq!(service.attach::<Spin>(&id).await.unwrap(), "1");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thread_keeps_its_key_when_its_server_is_dropped() {
    let (world, _listener) = World::over_http().await;
    let (store, runs, gate) =
        (MemoryStore::new(), Arc::new(AtomicUsize::new(0)), Arc::new(RwLock::new(())));
    let closed = gate.clone().write_owned().await;
    let server = || {
        let (runs, gate) = (runs.clone(), gate.clone());
        let server = Server::builder(world.sqs(), QUEUE).create_queue().store(store.clone());
        server.poll_wait(secs(1)).visibility_timeout(secs(1)).route_blocking(move |_: Spin, _| {
            runs.fetch_add(1, SeqCst);
            drop(gate.blocking_read());
            Ok(String::new())
        })
    };
    let (first, (_client, service)) = (start(server()).await, world.connect().await);
    let call = || service.call(Spin(secs(0))).idempotency_key("k");
    let original = tokio::spawn(call().into_future());
    until(async || runs.load(SeqCst) == 1).await;
    first.crash().await;
    let _second = start(server()).await;
    call().timeout(secs(3)).await.unwrap_err();
    assert_eq!(runs.load(SeqCst), 1);
    drop(closed);
    original.await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_past_the_grace_period_is_still_answered() {
    let fleet = Fleet::new().await;
    let server = fleet.server("blocked").grace_period(secs(0)).poll_wait(secs(1));
    let (server, (_client, service)) = (start(server).await, fleet.connect().await);
    let call =
        tokio::spawn(service.call(Spin(PAST_THE_GRACE_PERIOD)).timeout(secs(9)).into_future());
    until(async || fleet.run_count() == 1).await;
    server.stop().await;
    assert_eq!(call.await.unwrap().unwrap(), "blocked");
}
