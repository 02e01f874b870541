//! The task that reads the queue, and replaces it if it has vanished or may have been swept.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::address::CurrentUrl;
use super::lifecycle::{Created, QueueSettings, VISIBILITY_TIMEOUT, delete_queue};
use super::sweep;
use crate::protocol::{MAX_BATCH_ENTRIES, NEW_QUEUE_DELAY, ReceivedMessage, queue_name};
use crate::runtime::budget::Budget;
use crate::runtime::health::HealthCell;
use crate::runtime::log_limit::LogLimit;
use crate::runtime::poller::Poller;
use crate::runtime::receipts::{AfterDelete, Receipts};
use crate::runtime::setup::SetupError;
use crate::runtime::sqs_client::SqsClient;
use crate::transport::{ReceiveOptions, TransportErrorKind};
use crate::warn_limited;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
/// One of many clients gets its replies few at a time. This is well within their visibility timeout.
const DELETE_LINGER: Duration = Duration::from_secs(1);
/// The most replies that polls ask for at once. It is what deletes in flight can carry, so that
/// those keep up, and no reply comes back for want of one.
const SLOTS: usize = 640;
/// The same in bytes, by the size of recent ones.
const POLL_BYTES: usize = 32 << 20;
/// A queue that is lost younger than this counts as a failure to make one.
const SETTLED_AGE: Duration = Duration::from_secs(60);

/// Whom the messages of a queue are for.
pub trait Recipients: Send + Sync + 'static {
    /// Takes a message of `queue`, which is then deleted.
    fn route(&self, queue: &Arc<str>, message: &ReceivedMessage);

    /// The queue has vanished, with whatever it held.
    fn queue_lost(&self, _queue: &str) {}

    /// Whether anyone still waits on a queue that has been replaced.
    fn awaits(&self, _queue: &str) -> bool {
        false
    }
}

/// A queue that is read for as long as this lives.
#[derive(Debug)]
pub struct OwnQueue {
    sqs: Arc<SqsClient>,
    /// Where to send to.
    pub address: Arc<CurrentUrl>,
    /// How the polling is going.
    pub health: HealthCell,
    /// Some for a queue of the user's, which outlives us with whatever we leave in it.
    leftovers: Option<Arc<Receipts>>,
    reader: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl OwnQueue {
    /// No queue at all. Its address never comes.
    pub fn none(sqs: &Arc<SqsClient>) -> Self {
        let (health, reader) = <(HealthCell, _)>::default();
        let address = Arc::new(CurrentUrl::new(sqs.clone()));
        health.set_running(true);
        Self { sqs: sqs.clone(), address, health, leftovers: None, reader }
    }

    /// Creates a queue, and reads it once SQS shows it.
    pub async fn create(
        sqs: &Arc<SqsClient>,
        settings: QueueSettings,
        poll_wait: Duration,
        recipients: Arc<dyn Recipients>,
    ) -> Result<Self, SetupError> {
        let Created { url, safe_until } = settings.create(sqs).await?;
        let own = Self::none(sqs);
        own.address.set(url.clone(), Some(safe_until));
        let reader = Arc::new(Reader::new(&own, &url, poll_wait, recipients));
        Ok(own.with_task(async move {
            let is_spared = |queue: &str| reader.spares(queue, settings.idle_retention);
            let sweep = sweep::now_and_then(&reader.sqs, &settings.prefix, is_spared);
            tokio::join!(biased; reader.read_own(url, &settings), sweep);
        }))
    }

    /// Reads a queue of the user's, given by name or URL.
    pub async fn existing(
        sqs: &Arc<SqsClient>,
        queue: &str,
        poll_wait: Duration,
        recipients: Arc<dyn Recipients>,
    ) -> Result<Self, SetupError> {
        let queue = sqs.resolve(queue, NEW_QUEUE_DELAY).await?;
        let own = Self::none(sqs);
        own.address.set(queue.clone(), None);
        let reader = Reader::new(&own, &queue, poll_wait, recipients);
        let leftovers = Some(reader.receipts.clone());
        Ok(Self { leftovers, ..own }.with_task(reader.read_existing(queue)))
    }

    fn with_task(self, task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { reader: Mutex::new(Some(AbortOnDropHandle::new(tokio::spawn(task)))), ..self }
    }

    /// Stops reading, and deletes the queue if we made it. Closing again tries again.
    pub async fn close(&self) -> Result<(), SetupError> {
        let mut reader = self.reader.lock().await;
        if let Some(reader) = reader.take() {
            // Once it has ended, it cannot answer the delete by making a replacement.
            reader.abort();
            let _ = reader.await;
        }
        if let Some(receipts) = &self.leftovers {
            // A message left behind is deleted as an orphan by the queue's next reader.
            let _ = timeout(FLUSH_TIMEOUT, receipts.flush()).await;
            return Ok(());
        }
        let Some((queue, young_until)) = self.address.get() else { return Ok(()) };
        delete_queue(&self.sqs, &queue, young_until.duration_since(Instant::now())).await
    }
}

struct Reader {
    sqs: Arc<SqsClient>,
    recipients: Arc<dyn Recipients>,
    receipts: Arc<Receipts>,
    health: HealthCell,
    poll_wait: Duration,
    address: Arc<CurrentUrl>,
    lapsed_at: parking_lot::Mutex<Option<Instant>>,
}

impl Reader {
    fn new(
        own: &OwnQueue,
        url: &str,
        poll_wait: Duration,
        recipients: Arc<dyn Recipients>,
    ) -> Self {
        let (sqs, health, address) = (own.sqs.clone(), own.health.clone(), own.address.clone());
        let receipts = Arc::new(Receipts::lingering(&sqs, url, DELETE_LINGER));
        Self { sqs, recipients, receipts, health, poll_wait, address, lapsed_at: None.into() }
    }

    /// Whether our sweep must leave `queue` alone. While our own heartbeat has trouble, that is all
    /// of them, since their live readers may have the same.
    fn spares(&self, queue: &str, retention: Duration) -> bool {
        self.address.get().is_none_or(|(own, _)| queue_name(&own) == queue_name(queue))
            || self.address.has_lapsed()
            || self.lapsed_at.lock().is_some_and(|at| at.elapsed() < retention)
            || self.recipients.awaits(queue)
    }

    /// Reads a queue of the user's, which is never replaced: it can only come back.
    async fn read_existing(self, queue: Arc<str>) {
        let mut poller = self.poller(&queue, Some(VISIBILITY_TIMEOUT), self.health.clone());
        loop {
            self.read_until_gone(&mut poller, &queue, None).await;
            self.recipients.queue_lost(&queue);
        }
    }

    /// Reads our own queue, and each one that replaces it.
    async fn read_own(self: &Arc<Self>, mut queue: Arc<str>, settings: &QueueSettings) {
        let (mut failures, mut replaced) = (0, JoinSet::new());
        loop {
            let born = Instant::now();
            let mut poller = self.poller(&queue, None, self.health.clone());
            let is_gone = tokio::select! {
                biased;
                () = self.read_until_gone(&mut poller, &queue, Some(settings)) => true,
                () = settings.keep_alive(&self.sqs, &queue, &self.address) => false,
            };
            drop(poller);
            // A waiter notes its queue as it reads the address. So each one is either known to the
            // recipients by now, or never sees the old address.
            self.address.clear();
            if is_gone {
                self.recipients.queue_lost(&queue);
            } else {
                while replaced.try_join_next().is_some() {}
                replaced.spawn(self.clone().read_replaced(queue, settings.clone()));
            }

            if born.elapsed() >= SETTLED_AGE {
                failures = 0;
            }
            let Created { url, safe_until } = self.replace(settings, &mut failures).await;
            queue = url;
            *self.lapsed_at.lock() = (!is_gone).then(Instant::now);
            self.address.set(queue.clone(), Some(safe_until));
            let cause = if is_gone { "vanished" } else { "may have been swept" };
            tracing::warn!(%queue, "our queue {cause} and was replaced");
        }
    }

    /// Reads a queue whose heartbeat lapsed, for those who had its address. It may well be there.
    async fn read_replaced(self: Arc<Self>, queue: Arc<str>, settings: QueueSettings) {
        let mut poller = self.poller(&queue, None, HealthCell::default());
        let until_unused = async {
            while self.recipients.awaits(&queue) {
                sleep(settings.pause_after(&settings.beat(&self.sqs, &queue).await, &self.sqs))
                    .await;
            }
        };
        tokio::select! {
            biased;
            () = until_unused => drop(delete_queue(&self.sqs, &queue, Duration::ZERO).await),
            () = self.read_until_gone(&mut poller, &queue, Some(&settings)) => {
                self.recipients.queue_lost(&queue);
            }
        }
    }

    async fn replace(&self, queue_settings: &QueueSettings, failures: &mut u32) -> Created {
        let log = LogLimit::default();
        loop {
            if *failures > 0 {
                sleep(self.sqs.pause_after(*failures)).await;
            }
            *failures = failures.saturating_add(1);
            match queue_settings.create(&self.sqs).await {
                Ok(created) => return created,
                Err(error) => {
                    if let SetupError::Sqs { cause, .. } = &error {
                        self.health.set_error(Some(cause.clone()));
                    }
                    warn_limited!(log, %error, "could not replace our queue");
                }
            }
        }
    }

    fn poller(&self, queue: &Arc<str>, hidden_for: Option<Duration>, health: HealthCell) -> Poller {
        let mut options = ReceiveOptions::new(MAX_BATCH_ENTRIES, self.poll_wait);
        options.visibility_timeout = hidden_for;
        let budget = Budget::new(POLL_BYTES);
        Poller::new(self.sqs.clone(), queue.clone(), options, SLOTS, budget, health)
    }

    async fn read_until_gone(
        &self,
        poller: &mut Poller,
        queue: &Arc<str>,
        own: Option<&QueueSettings>,
    ) {
        loop {
            match poller.next(|| 0).await {
                Ok(received) => {
                    for message in received.messages {
                        self.recipients.route(queue, &message);
                        self.receipts.delete(queue, message.receipt_handle, AfterDelete::default());
                    }
                }
                Err(_) if self.address.get().is_some_and(|(_, until)| Instant::now() < until) => {}
                Err(error) => match (error.kind(), own) {
                    (TransportErrorKind::QueueMissing, _) => return,
                    // Once for all the polls that fail together.
                    (TransportErrorKind::MissingOrDenied, Some(own))
                        if !poller.is_polling() && own.was_deleted(&self.sqs, queue).await =>
                    {
                        return;
                    }
                    _ => {}
                },
            }
        }
    }
}
