//! The task behind a batcher.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use hashlink::LruCache;
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::consume_budget;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep, sleep_until};

use super::entry::{AfterAttempt, Attempt, BatchEntry};
use super::lane::{Batch, Lane, Queued, Wait};
use crate::protocol::{NEW_QUEUE_DELAY, is_fifo};
use crate::runtime::log_limit::LogLimit;
use crate::runtime::sqs_client::{SqsClient, each_result};
use crate::transport::TransportError;
use crate::warn_limited;

/// The SDK takes long to encode and sign a larger batch, which would hold up the next.
const EAGER_BYTES: usize = 64 << 10;
/// Under load, a batch waits this share of a round trip for entries that are about to come. Without that,
/// the first of a burst would leave alone, and the calls of a client would never come together again.
const GATHERING_SHARE: u32 = 4;
/// Timers are no finer than the start, and on a slow network the end is enough.
const GATHERING: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(5);
/// How long a batch of several entries counts as a sign of load.
const LOAD_MEMORY: Duration = Duration::from_millis(500);
/// A queue that is forgotten only counts as new once more.
const MAX_QUEUES: usize = 10_000;

pub(super) enum Command<E> {
    Push(Arc<str>, E),
    Flush(oneshot::Sender<()>),
}

pub(super) struct Driver<E> {
    sqs: Arc<SqsClient>,
    linger: Option<Duration>,
    /// When the last batch left, if it had several entries.
    shared_at: Option<Instant>,
    /// Only queues with work under way have a lane.
    lanes: BTreeMap<Arc<str>, Lane<E>>,
    /// A task for each that has to wait, as the SDK's work is worth spreading over cores.
    requests: JoinSet<Attempted<E>>,
    /// Requests that ended without a task.
    ended: VecDeque<Attempted<E>>,
    /// Entries that wait for their next attempt, and whether a FIFO queue has throttled them.
    pauses: JoinSet<(Arc<str>, Vec<Queued<E>>, bool)>,
    flushes: Vec<oneshot::Sender<()>>,
    /// When each queue was first sent to, by a hash of its URL, which a sender chooses at any length.
    first_sends: LruCache<u64, Instant>,
    hasher: RandomState,
    retry_log: LogLimit,
}

/// What is left to do after one request.
struct Attempted<E> {
    queue: Arc<str>,
    bytes: usize,
    finished_groups: Vec<String>,
    retries: Vec<Queued<E>>,
    retry_cause: Option<TransportError>,
}

impl<E: BatchEntry> Driver<E> {
    pub(super) fn new(sqs: Arc<SqsClient>, linger: Option<Duration>) -> Self {
        Self {
            sqs,
            linger,
            shared_at: None,
            lanes: BTreeMap::new(),
            requests: JoinSet::new(),
            ended: VecDeque::new(),
            pauses: JoinSet::new(),
            flushes: Vec::new(),
            first_sends: LruCache::new(MAX_QUEUES),
            hasher: RandomState::new(),
            retry_log: LogLimit::default(),
        }
    }

    pub(super) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Command<E>>) {
        loop {
            self.accept_all(&mut inbox);
            self.launch(None);
            if self.next_due().is_some_and(|due| due <= Instant::now()) {
                // Tasks that woke together with the one that pushed get to join its batch.
                yield_now().await;
                self.accept_all(&mut inbox);
                self.launch(Some(Instant::now()));
            }
            if self.lanes.is_empty() && self.pauses.is_empty() {
                self.flushes.clear();
            }
            let due = self.next_due();
            tokio::select! {
                biased;
                Some(ended) = self.requests.join_next() => {
                    let Ok(attempted) = ended else { return };
                    self.request_ended(attempted);
                }
                Some(ended) = self.pauses.join_next() => {
                    let Ok((queue, retries, is_over_quota)) = ended else { return };
                    let lane = self.lane(queue);
                    if is_over_quota {
                        lane.slow_down(Instant::now());
                    }
                    retries.into_iter().rev().for_each(|queued| lane.retry(queued));
                }
                () = consume_budget(), if !self.ended.is_empty() => {
                    while let Some(attempted) = self.ended.pop_front() {
                        self.request_ended(attempted);
                    }
                }
                command = inbox.recv() => {
                    let Some(command) = command else { return };
                    self.accept(command, Instant::now());
                }
                Some(()) = async { sleep_until(due?).await; Some(()) } => {}
            }
        }
    }

    fn lane(&mut self, queue: Arc<str>) -> &mut Lane<E> {
        self.lanes.entry(queue).or_default()
    }

    fn accept_all(&mut self, inbox: &mut mpsc::UnboundedReceiver<Command<E>>) {
        let now = Instant::now();
        while let Ok(command) = inbox.try_recv() {
            self.accept(command, now);
        }
    }

    fn accept(&mut self, command: Command<E>, now: Instant) {
        match command {
            Command::Push(queue, entry) => self.lane(queue).push(entry, now),
            Command::Flush(done) => self.flushes.push(done),
        }
    }

    fn wait(&self) -> Wait {
        match self.linger {
            _ if !self.flushes.is_empty() => Wait::Always(Duration::ZERO),
            Some(linger) => Wait::Always(linger),
            None if self.lanes.len() > 1
                || self.shared_at.is_some_and(|at| at.elapsed() < LOAD_MEMORY) =>
            {
                let wait = (self.sqs.round_trip() / GATHERING_SHARE).min(GATHERING.end);
                Wait::IfFirst(if wait < GATHERING.start { Duration::ZERO } else { wait })
            }
            None => Wait::IfFirst(Duration::ZERO),
        }
    }

    fn next_due(&self) -> Option<Instant> {
        let wait = self.wait();
        self.lanes.values().filter_map(|lane| lane.due_at(wait)).min()
    }

    /// Starts a request for each full batch, and for each partial one that is due by `due_by`.
    fn launch(&mut self, due_by: Option<Instant>) {
        let wait = self.wait();
        let is_due =
            |lane: &Lane<E>| due_by.zip(lane.due_at(wait)).is_some_and(|(by, at)| at <= by);
        self.lanes.retain(|queue, lane| {
            while let Some(batch) = lane.take_batch(is_due(lane)) {
                let (key, now) = (self.hasher.hash_one(queue), Instant::now());
                lane.left(now);
                self.shared_at = (batch.entries.len() > 1).then_some(now);
                let may_be_new =
                    now < *self.first_sends.entry(key).or_insert(now) + NEW_QUEUE_DELAY;
                let is_small = batch.bytes <= EAGER_BYTES;
                let request = attempt(self.sqs.clone(), queue.clone(), may_be_new, batch);
                if is_small {
                    self.ended.extend(start_eagerly(&mut self.requests, request));
                } else {
                    self.requests.spawn(request);
                }
            }
            !lane.is_idle()
        });
    }

    fn request_ended(&mut self, attempted: Attempted<E>) {
        let Attempted { queue, bytes, finished_groups, retries, retry_cause } = attempted;
        self.lane(queue.clone()).request_ended(bytes, finished_groups);
        let is_over_quota =
            retry_cause.as_ref().is_some_and(|it| it.is_throttling() && is_fifo(&queue));
        if let Some(cause) = retry_cause {
            warn_limited!(self.retry_log, %queue, %cause, "an SQS request failed and will be retried");
        }
        if let Some(failures) = retries.iter().map(|queued| queued.attempts).min() {
            let pause = sleep(self.sqs.pause_after(failures));
            self.pauses.spawn(async move {
                pause.await;
                (queue, retries, is_over_quota)
            });
        }
    }
}

async fn attempt<E: BatchEntry>(
    sqs: Arc<SqsClient>,
    queue: Arc<str>,
    queue_may_be_new: bool,
    Batch { entries: mut batch, bytes }: Batch<E>,
) -> Attempted<E> {
    let (mut finished_groups, mut retries, mut retry_cause) = (Vec::new(), Vec::new(), None);
    let mut note_finished = |entry: &E| finished_groups.extend(entry.group().map(str::to_owned));

    let mut wire = Vec::with_capacity(batch.len());
    batch.retain_mut(|queued| {
        let is_wanted = queued.entry.begin().map(|entry| wire.push(entry)).is_some();
        if !is_wanted {
            note_finished(&queued.entry);
        }
        is_wanted
    });
    let response =
        if wire.is_empty() { Ok(Vec::new()) } else { E::request(&sqs, &queue, &wire).await };

    for (mut queued, result) in batch.into_iter().zip(each_result(response, wire.len())) {
        queued.attempts = queued.attempts.saturating_add(1);
        let attempt = Attempt { number: queued.attempts, queue_may_be_new };
        match queued.entry.finish(result.clone(), attempt) {
            AfterAttempt::Done => note_finished(&queued.entry),
            AfterAttempt::Retry => {
                retry_cause = result.err();
                retries.push(queued);
            }
            AfterAttempt::AwaitQueue => {
                queued.attempts = 1;
                retries.push(queued);
            }
        }
    }
    Attempted { queue, bytes, finished_groups, retries, retry_cause }
}

/// Runs `request` until it first has to wait, and only then gives it a task. Gives its result if
/// it never did, as is usual in process.
fn start_eagerly<T: Send + 'static>(
    tasks: &mut JoinSet<T>,
    request: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut request = Box::pin(request);
    // A new task is always polled, which leaves a waker that works.
    match request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => return Some(result),
        Poll::Pending => tasks.spawn(request),
    };
    None
}
