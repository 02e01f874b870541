//! Carries a request out with a test's closures, in the place of a client and a server.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use sqs_rpc_core::protocol::{MAX_PROGRESS_BYTES, Record, RecordState, Reply, Status, job_key};
use sqs_rpc_core::runtime::{Backoff, StoreClient};
use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::intercept::{Boxed, Outgoing};
use super::kind::Kind;
use crate::error::{Failure, FailureKind};
use crate::replies::{Content, StreamInbox};

/// When a real server tells a stream's reader that it has started.
const FIRST_NOTICE: Duration = Duration::from_secs(1);

type Item = serde_json::Result<Box<RawValue>>;
pub(crate) type ItemSender = mpsc::Sender<Item>;
/// It is given a sender if the request's items have somewhere to go.
pub(crate) type FakeHandler =
    Arc<dyn Fn(Outgoing, Option<ItemSender>) -> Boxed<Result<Reply, Failure>> + Send + Sync>;

pub(crate) struct Fake {
    pub(crate) handlers: BTreeMap<Box<str>, FakeHandler>,
    pub(crate) propagated: Vec<String>,
    pub(crate) delayed: Arc<Mutex<Vec<Outgoing>>>,
    /// Its jobs have real records, so that they follow the real rules.
    pub(crate) store: Arc<StoreClient>,
}

impl Fake {
    /// Gives a correlation id and the reply. What runs later does so in a task of its own, which
    /// outlives the fake as a server's work would.
    pub(super) async fn answer(
        &self,
        request: Outgoing,
        kind: &Kind,
        deadline: Instant,
    ) -> Result<(Arc<str>, Reply), Failure> {
        Failure::unless_time_is_left(Instant::now(), deadline)?;
        let handler = self.handlers.get(&*request.method).cloned().ok_or_else(|| {
            let message = format!("the fake has no method {:?}", request.method);
            Failure::unsure(FailureKind::UnknownMethod, message)
        })?;
        let answering = async {
            match kind {
                Kind::Stream(inbox) => stream(&handler, request, inbox).await,
                Kind::Job(job) => {
                    let Outgoing { queue_url, body, metadata, due, .. } = &request;
                    let id =
                        job.write(&self.store, queue_url, body, metadata, due.as_ref(), deadline);
                    if let Some(id) = id.await? {
                        let job =
                            FakeJob { store: self.store.clone(), key: job_key(queue_url, &id), id };
                        self.run_when_due(request, move |request| job.run(handler, request));
                    }
                    Ok(Reply::default())
                }
                _ if request.due.is_some() => {
                    self.run_when_due(request, move |request| handler(request, None));
                    Ok(Reply::default())
                }
                _ => handler(request, None).await,
            }
        };
        let reply = timeout_at(deadline, answering).await;
        let reply =
            reply.map_err(|_| Failure::unsure(FailureKind::TimedOut, "the fake timed out"))??;
        Ok((self.store.sqs.entropy().id(), reply))
    }

    fn run_when_due<F: Future + Send>(
        &self,
        request: Outgoing,
        run: impl FnOnce(Outgoing) -> F + Send + 'static,
    ) {
        self.delayed.lock().extend(request.due.map(|_| request.clone()));
        tokio::spawn(async move {
            if let Some(due) = request.due {
                sleep_until(due.instant).await;
            }
            run(request).await;
        });
    }
}

/// Runs `handler`, and has `take` deal with each of its items before it can send many more.
async fn run_with_items<F: Future>(
    handler: &FakeHandler,
    request: Outgoing,
    mut take: impl FnMut(Box<RawValue>) -> F,
) -> Result<Reply, Failure> {
    let unwritable = |error| format!("an item has no JSON form: {error}");
    let (sender, mut items) = mpsc::channel::<Item>(1);
    let (mut work, mut ending) = (handler(request, Some(sender)), None);
    loop {
        tokio::select! {
            biased;
            Some(item) = items.recv() => {
                take(item.map_err(|it| Failure::unsure(FailureKind::Internal, unwritable(it)))?).await;
            }
            ended = &mut work, if ending.is_none() => {
                ending = Some(ended);
                items.close();
            }
            else => return ending.expect("the work has ended"),
        }
    }
}

/// Its reader drives it, and takes each item before the next is made.
async fn stream(
    handler: &FakeHandler,
    request: Outgoing,
    inbox: &StreamInbox,
) -> Result<Reply, Failure> {
    let mut count = 0;
    let take = |item| {
        inbox.give(Content::Items { first: count, items: vec![item] });
        count += 1;
        yield_now()
    };
    let notice = async {
        sleep(FIRST_NOTICE).await;
        inbox.give(Content::Notice);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        ending = run_with_items(handler, request, take) => ending,
        never = notice => never,
    }
}

struct FakeJob {
    store: Arc<StoreClient>,
    key: String,
    id: String,
}

impl FakeJob {
    async fn run(self, handler: FakeHandler, request: Outgoing) {
        let run = self.store.sqs.entropy().id();
        let claim = |record: &mut Record, now| match record.due_end(now) {
            Some(ended) => *record = ended,
            None if record.run.is_none() => {
                (record.run, record.time) = (Some(run.clone()), u64::MAX)
            }
            None => {}
        };
        if !self.change(claim).await.is_some_and(|record| record.belongs_to(&run)) {
            return;
        }
        let take = |item: Box<RawValue>| {
            self.change(move |record, _| {
                if item.get().len() <= MAX_PROGRESS_BYTES {
                    record.progress = Some(item.to_string());
                }
            })
        };
        let work = AssertUnwindSafe(run_with_items(&handler, request, take)).catch_unwind();
        let reply = tokio::select! {
            biased;
            ending = work => match ending {
                Ok(ending) => Some(ending.unwrap_or_else(|failure| reply_for(&failure))),
                Err(_) => Some(Reply::failure(Status::Internal, "the fake's closure panicked")),
            },
            () = self.until_cancelled() => None,
        };
        self.change(|record, now| {
            // A rejection stands for a layer's, which comes before the handler has begun.
            record.run.take_if(|_| reply.as_ref().is_some_and(|it| it.status == Status::Rejected));
            *record = match &reply {
                Some(reply) => record.done(reply, now),
                None => record.ended(RecordState::Cancelled, now),
            }
        })
        .await;
    }

    async fn until_cancelled(&self) {
        for looks in 1.. {
            sleep(Backoff::LOOKS.after(looks)).await;
            if self.store.peek(&self.key).await.ok().flatten().is_none_or(|record| record.cancel) {
                break;
            }
        }
    }

    /// Changes the record while it is open, and gives it.
    async fn change(&self, change: impl Fn(&mut Record, u64)) -> Option<Record> {
        let changed = |record: Option<&Record>, now| {
            let mut record = record.filter(|it| it.is_open_job(&self.id))?.clone();
            change(&mut record, now);
            Some(record)
        };
        self.store.update(&self.key, changed).await.ok()?
    }
}

/// What a server would have recorded for its caller to get `failure`.
fn reply_for(failure: &Failure) -> Reply {
    let status = match (failure.rejection(), failure.kind()) {
        (Some(rejection), _) => return Reply::rejected(rejection.clone()),
        (_, FailureKind::BadRequest) => Status::BadRequest,
        (_, FailureKind::UnknownMethod) => Status::UnknownMethod,
        (_, FailureKind::ResponseTooLarge) => Status::TooLarge,
        _ => Status::Internal,
    };
    Reply::failure(status, failure.to_string())
}
