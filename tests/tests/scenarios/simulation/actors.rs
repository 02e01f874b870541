//! The servers and clients of a simulation. Dropping one is its crash.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use sqs_broker::Broker;
use sqs_rpc_client::{Call, Client, Method, OneWay, Service, TransportErrorKind};
use sqs_rpc_server::{Context, Limits, Server};
use sqs_rpc_tests::{Faulty, Operation};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::ledger::{Asked, Ledger};
use crate::world::secs;

/// A timeout that outlasts the faults, and all that they leave behind.
const PATIENT: Duration = secs(1500);

/// Its response and its error both carry its id, so that a stray reply shows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) id: usize,
    pub(super) takes: Duration,
    pub(super) work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Work {
    Succeed,
    Fail,
    SucceedOnRetry,
    Panic,
    /// Succeeds, with so many bytes.
    Produce(usize),
}

impl Method for Task {
    const NAME: &'static str = "task";
    type Response = (usize, String);
    type Error = (usize, Work);

    fn retryable(&(_, work): &Self::Error) -> bool {
        work == Work::SucceedOnRetry
    }
}

pub(super) struct Stage {
    pub(super) broker: Broker,
    pub(super) queue: &'static str,
    pub(super) rng: Rng,
    pub(super) ledger: Ledger,
    /// While it lasts, some servers find replies refused.
    pub(super) is_stormy: Arc<AtomicBool>,
}

pub(super) struct RunningServer {
    stop: oneshot::Sender<()>,
    task: JoinSet<()>,
}

pub(super) struct RunningClient {
    pub(super) client: Client,
    pub(super) service: Service,
    /// Tells its groups from those of other clients.
    number: u64,
    requests: JoinSet<()>,
}

impl Stage {
    pub(super) async fn start_server(&mut self) -> RunningServer {
        loop {
            let (process, ledger) = (self.rng.u64(..), self.ledger.clone());
            let sqs = Faulty::new(Arc::new(self.broker.transport()));
            sqs.watch({
                let ledger = ledger.clone();
                move |seen| ledger.server_saw(seen)
            });
            if self.rng.u8(..4) == 0 {
                let (is_stormy, mut rng, ledger) =
                    (self.is_stormy.clone(), self.rng.fork(), ledger.clone());
                sqs.fail_entries(move |message| {
                    let strikes = is_stormy.load(Ordering::Relaxed) && rng.u8(..10) == 0;
                    strikes.then(|| ledger.refusing(message)).map(|()| TransportErrorKind::Refused)
                });
            }
            let slots = self.rng.usize(1..40);
            let handler = move |task: Task, context: Context| {
                let run = ledger.start(task.id, process, slots);
                async move {
                    sleep(task.takes).await;
                    let response = match task.work {
                        // Unlike `panic!`, this prints nothing.
                        Work::Panic => resume_unwind(Box::new("as requested")),
                        Work::Produce(bytes) => Some("x".repeat(bytes)),
                        Work::Succeed => Some(String::new()),
                        Work::SucceedOnRetry => (context.attempt() > 1).then(String::new),
                        Work::Fail => None,
                    };
                    run.finish(response.is_some());
                    response.map(|text| (task.id, text)).ok_or((task.id, task.work))
                }
            };
            let builder = Server::builder(sqs, self.queue).create_queue().seed(process);
            let mut builder = builder.max_concurrency(slots).route(handler);
            if self.rng.u8(..3) == 0 {
                let limits =
                    Limits::concurrency(self.rng.usize(1..8)).waiting(self.rng.usize(..10));
                builder = builder.limit(Task::NAME, limits);
            }
            if self.rng.u8(..3) == 0 {
                builder = builder.max_held_bytes(self.rng.usize(1..100_000));
            }
            // Start-up gives up within seconds, and a supervisor would start the process again.
            let Ok(server) = builder.build().await else { continue };
            let ((stop, stopped), mut task) = (oneshot::channel(), JoinSet::new());
            task.spawn(async { drop(server.run(stopped).await) });
            return RunningServer { stop, task };
        }
    }

    pub(super) async fn start_client(&mut self) -> RunningClient {
        loop {
            let number = self.rng.u64(..);
            let (sqs, ledger) =
                (Faulty::new(Arc::new(self.broker.transport())), self.ledger.clone());
            // It sweeps the queues of those that have vanished, or seem to have when the clock jumps.
            let mut own = BTreeSet::<String>::new();
            let mut latest = String::new();
            sqs.guard(move |operation, queue| {
                if operation == Operation::CreateQueue && own.insert(queue.to_owned()) {
                    ledger.replacing_queue(std::mem::replace(&mut latest, queue.to_owned()), queue);
                } else if operation == Operation::DeleteQueue {
                    ledger.deleting_queue(queue);
                }
                Ok(())
            });
            let mut builder = Client::builder(sqs).seed(number);
            if self.rng.u8(..4) == 0 {
                builder = builder.reply_queue_attribute("MaximumMessageSize", "1024");
            }
            if let Ok(client) = builder.max_in_flight(self.rng.usize(5..100)).connect().await
                && let Ok(mut service) = client.service(self.queue).await
            {
                if self.rng.u8(..6) == 0 {
                    service = service.with_virtual_reply_addresses();
                }
                return RunningClient { client, service, number, requests: JoinSet::new() };
            }
        }
    }

    /// Starts one call or one-way send. Those that are `quick` end together, and so share packs.
    pub(super) fn request(&mut self, from: &mut RunningClient, is_quick: bool) {
        let rng = &mut self.rng;
        let takes = Duration::from_millis(match rng.u8(..10) {
            _ if is_quick => 0,
            0 => rng.u64(..30_000),
            _ => rng.u64(..300),
        });
        let work = match rng.u16(..1000) {
            0..120 => Work::Fail,
            120..240 => Work::SucceedOnRetry,
            240..280 => Work::Panic,
            280..380 => Work::Produce(rng.usize(..2000)),
            380 => Work::Produce(1 << 20),
            381..400 => Work::Produce(rng.usize(17_000..60_000)),
            _ => Work::Succeed,
        };
        let timeout = match rng.u8(..10) {
            0..2 => Duration::from_millis(rng.u64(1..1500)),
            2..4 => PATIENT,
            _ => secs(rng.u64(5..90)),
        };
        let deadline = (rng.u8(..5) > 0).then(|| Instant::now() + timeout);
        let group = rng.bool().then(|| format!("{:x}-{}", from.number, rng.u8(..3)));
        let mailbox = (deadline.is_none() && rng.bool())
            .then(|| from.client.virtual_queue(&rng.u64(..).to_string()));
        let mailbox = mailbox.and_then(Result::ok);

        let id = self.ledger.open(Asked {
            deadline,
            is_patient: timeout == PATIENT,
            has_mailbox: mailbox.is_some(),
            group: group.clone().filter(|_| self.queue.ends_with(".fifo")),
        });
        let task = Task { id, takes, work };
        let (ledger, service) = (self.ledger.clone(), from.service.clone());
        let reply_queue = from.client.reply_queue_url();
        from.requests.spawn(async move {
            if let Some(deadline) = deadline {
                let call = service.call(task).timeout(timeout).deadline(deadline);
                let result = group.into_iter().fold(call.unordered(), Call::group).await;
                return ledger.call_ended(task, reply_queue, result);
            }
            let send = group.into_iter().fold(service.send(task).unordered(), OneWay::group);
            let Some(mut mailbox) = mailbox else { return ledger.send_ended(id, send.await) };
            ledger.send_ended(id, send.reply_to(mailbox.address()).await);
            if let Ok(Ok(message)) = tokio::time::timeout(secs(120), mailbox.receive()).await {
                ledger.mail_came(task, message.result::<Task>());
            }
        });
    }
}

impl RunningServer {
    pub(super) async fn stop(self) {
        drop(self.stop);
        self.task.join_all().await;
    }
}

impl RunningClient {
    pub(super) async fn wait_for_requests(&mut self) {
        std::mem::take(&mut self.requests).join_all().await;
    }

    pub(super) async fn close(self, ledger: &Ledger) {
        self.client.reply_queue_url().inspect(|queue| ledger.deleting_queue(queue));
        assert_eq!(self.client.stats().waiters, 0);
        self.client.close().await.unwrap();
    }
}
