//! Two tenants and a stranger use the same keys and bodies, while the store denies, servers crash,
//! and requests wait for days.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqs_broker::{Broker, Clock, Faults};
use sqs_rpc_client::{
    Client, FailureKind, Method, ReceiveOptions, RejectionCode, Service, Transport,
};
use sqs_rpc_server::{Context, Next, Rejection, Request, Server, from_fn};
use sqs_rpc_tests::{FaultyStore, attribute};
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::faults;
use crate::world::{QUEUE, rejection, secs};

const STRANGER: &str = "stranger";
const ROUNDS: usize = 3;
const STEPS: usize = 20;

/// Takes so many seconds, and gives the name of the tenant that it ran for.
#[derive(Serialize, Deserialize)]
struct Work(u64);

impl Method for Work {
    const NAME: &'static str = "work";
    type Response = String;
    type Error = ();
}

/// A tenant and one of its idempotency keys.
type Operation = (String, String);

struct Stage {
    broker: Broker,
    store: FaultyStore,
    names_callers: bool,
    began: Instant,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    story: Vec<String>,
    ran: BTreeSet<Operation>,
    /// One-way requests that SQS has accepted.
    sent: BTreeSet<Operation>,
    /// With the tenant that was given each id.
    jobs: Vec<(&'static str, String)>,
}

/// Gives the story of the run.
pub(super) fn simulate(seed: u64) -> Vec<String> {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let rng = &mut Rng::with_seed(seed);
        let broker = Broker::builder().clock(Clock::tokio()).seed(seed).build();
        let (store, notes) = Default::default();
        let stage = Arc::new(Stage {
            broker,
            store,
            names_callers: rng.bool(),
            began: Instant::now(),
            notes,
        });
        for _ in 0..ROUNDS {
            stage.storm(rng).await;
            sleep(Duration::from_hours(rng.u64(..3 * 24))).await;
        }
        stage.check_a_denial(rng).await;
        stage.check_nothing_is_lost(rng).await;
        std::mem::take(&mut stage.notes.lock().story)
    })
}

impl Stage {
    /// Dropping what this gives is the server's crash.
    async fn serve(self: &Arc<Self>, rng: &mut Rng) -> JoinSet<()> {
        loop {
            let (stage, names_callers) = (self.clone(), self.names_callers);
            let check = from_fn(move |mut request: Request, next: Next| async move {
                let tenant = request.metadata()["token"].clone();
                if tenant == STRANGER {
                    return Err(Rejection::unauthenticated("the token is wrong"));
                } else if names_callers {
                    request.set_caller(&tenant);
                }
                next.run(request).await
            });
            let work = move |Work(seconds), context: Context| {
                let stage = stage.clone();
                async move {
                    sleep(secs(seconds)).await;
                    let tenant = context.metadata()["token"].clone();
                    let key = context.idempotency_key().unwrap_or_default().to_owned();
                    stage.notes.lock().ran.insert((tenant.clone(), key));
                    Ok(tenant)
                }
            };
            let server =
                Server::builder(self.broker.transport(), QUEUE).create_queue().seed(rng.u64(..));
            let server = server.store(self.store.clone()).layer(check).route(work);
            let Ok(server) = server.max_concurrency(rng.usize(1..4)).build().await else {
                continue;
            };
            return JoinSet::from_iter([async { drop(server.run(pending::<()>()).await) }]);
        }
    }

    async fn connect(&self, rng: &mut Rng) -> (Client, Service) {
        let client = Client::builder(self.broker.transport()).store(self.store.clone());
        let client = client.seed(rng.u64(..)).connect().await.unwrap();
        let service = client.service(QUEUE).await.unwrap();
        (client, service)
    }

    /// It ends with no server running, and most often with a backlog.
    async fn storm(self: &Arc<Self>, rng: &mut Rng) {
        let mut servers = [self.serve(rng).await, self.serve(rng).await];
        let ((_client, service), mut requests) = (self.connect(rng).await, JoinSet::new());
        let duplicates = rng.bool();
        self.broker.set_faults(faults(rng, duplicates).clock_skew(Duration::ZERO));
        for _ in 0..STEPS {
            sleep(Duration::from_millis(rng.u64(..3000))).await;
            match rng.u8(..100) {
                0..5 => servers[rng.usize(..2)] = self.serve(rng).await,
                5..10 => self.store.deny_writes(),
                10..15 => self.store.set_faults(rng.u64(..), 0.1, secs(1) / 5),
                15..25 => self.store.mend(),
                _ => drop(requests.spawn(self.clone().request(service.clone(), rng.fork()))),
            }
        }
        drop(servers);
        requests.join_all().await;
        self.broker.set_faults(Faults::new());
        self.store.mend();
    }

    async fn request(self: Arc<Self>, service: Service, mut rng: Rng) {
        let tenant = ["a", "a", "b", "b", STRANGER][rng.usize(..5)];
        let (kind, seconds) =
            (["call", "send", "job", "owned job"][rng.usize(..4)], rng.u64(..4) * 3);
        let (work, key) = (Work(seconds), format!("{kind} {seconds}"));
        let ending = match kind {
            "call" => {
                let result =
                    service.call(work).idempotency_key(&key).metadata("token", tenant).await;
                assert!(result.iter().all(|it| it == tenant), "{tenant} got {result:?}");
                format!("{result:?}")
            }
            "send" => {
                let sent = service.send(work).idempotency_key(&key).metadata("token", tenant).await;
                self.notes
                    .lock()
                    .sent
                    .extend(sent.is_ok().then(|| (tenant.to_owned(), key.clone())));
                format!("{sent:?}")
            }
            _ => {
                let start = service.start(work).idempotency_key(&key).metadata("token", tenant);
                let start = if kind == "job" { start } else { start.owner(tenant) };
                let started = start.keep_for(Duration::from_hours(30 * 24)).await;
                self.notes.lock().jobs.extend(started.iter().map(|id| (tenant, id.clone())));
                format!("{started:?}")
            }
        };
        let line = format!("{:?} {tenant}'s {key} ends with {ending}", self.began.elapsed());
        self.notes.lock().story.push(line);
    }

    async fn check_a_denial(self: &Arc<Self>, rng: &mut Rng) {
        self.store.deny_writes();
        let (_server, (_client, service)) = (self.serve(rng).await, self.connect(rng).await);
        let call = || service.call(Work(0)).metadata("token", "a").timeout(secs(120));
        let keyed = call().idempotency_key("new").await.unwrap_err();
        assert_eq!(keyed.failure().unwrap().kind(), FailureKind::Internal, "a denial is heard of");
        call().await.expect("a denial stops no request that has no key");
        // Long enough for the backlog to be dead-lettered.
        sleep(secs(rng.u64(..2) * 2400)).await;
        self.store.mend();
    }

    async fn check_nothing_is_lost(self: &Arc<Self>, rng: &mut Rng) {
        let (_server, (_client, service)) = (self.serve(rng).await, self.connect(rng).await);
        let sqs = self.broker.transport();
        let arn = async |name| sqs.queue_attributes(name).await.unwrap()["QueueArn"].clone();
        sleep(secs(600)).await;
        let task = json!({"SourceArn": arn("work-dlq").await, "DestinationArn": arn(QUEUE).await});
        self.broker.request("StartMessageMoveTask", task).await.unwrap();
        sleep(secs(3000)).await;

        let jobs = std::mem::take(&mut self.notes.lock().jobs);
        for (tenant, id) in jobs {
            let result = timeout(secs(1), service.attach::<Work>(&id)).await.expect("a job ends");
            let is_gone = result
                .as_ref()
                .is_err_and(|it| it.failure().unwrap().kind() == FailureKind::UnknownJob);
            let is_right = match tenant {
                STRANGER => is_gone || rejection(&result) == Some(RejectionCode::Unauthenticated),
                _ => result.as_ref().is_ok_and(|it| it == tenant),
            };
            assert!(is_right, "{tenant}'s job ended with {result:?}");
        }
        let mut unseen = {
            let notes = self.notes.lock();
            &notes.sent - &notes.ran
        };
        while let Some(letter) =
            sqs.receive("work-dlq", ReceiveOptions::new(1, secs(0))).await.unwrap().pop()
        {
            let headers = attribute(&letter.attributes, "Metadata").unwrap();
            unseen.retain(|(tenant, key)| {
                json!({"idempotency-key": key, "token": tenant})
                    != headers.parse::<serde_json::Value>().unwrap()
            });
        }
        assert!(unseen.is_empty(), "neither run nor kept: {unseen:?}");
    }
}
