//! What a client's handles share: its clones, services, calls and virtual queues.

use std::sync::Arc;

use sqs_rpc_core::runtime::{Batcher, OwnQueue, SqsClient, StoreClient, telemetry};
use sqs_rpc_core::{SetupError, Transport};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::groups::Groups;
use super::retry::Retries;
use super::settings::Settings;
use crate::replies::{Controls, LargeMessages, MailboxMemory, QueuedRequest, Waiters};

/// The reply queue is read for as long as this lives.
pub(crate) struct Connection {
    pub(crate) sqs: Arc<SqsClient>,
    pub(crate) outbox: Batcher<QueuedRequest>,
    pub(crate) waiters: Arc<Waiters>,
    pub(crate) replies: OwnQueue,
    pub(crate) store: Option<Arc<StoreClient>>,
    pub(crate) settings: Settings,
    pub(super) groups: Groups,
    pub(super) retries: Option<Retries>,
    /// Closed when `close` begins: no call starts after that.
    pub(crate) calls: TaskTracker,
    /// Closed when `close` stops waiting: no call goes on after that.
    pub(crate) call_permits: Arc<Semaphore>,
    /// Tells the same to calls that pause before a retry.
    pub(crate) closed: CancellationToken,
    pub(crate) virtual_queue_permits: Arc<Semaphore>,
    pub(crate) mailbox_memory: Arc<MailboxMemory>,
}

impl Connection {
    pub(crate) async fn open(
        transport: Box<dyn Transport>,
        settings: Settings,
    ) -> Result<Self, SetupError> {
        settings.check()?;
        telemetry::describe_duration(
            "rpc.client.call.duration",
            "How long a call took, with its retries",
        );
        let sqs = SqsClient::new(transport, settings.seed);
        let store = settings.store.clone().open(&sqs)?;
        let waiters = Waiters::new(Controls::new(&sqs), store.clone().map(LargeMessages::new));
        let (own, wait) = (settings.reply_queue.clone(), settings.poll_wait);
        let replies = match &settings.existing_reply_queue {
            _ if settings.send_only => OwnQueue::none(&sqs),
            Some(queue) => OwnQueue::existing(&sqs, queue, wait, waiters.clone()).await?,
            None => OwnQueue::create(&sqs, own, wait, waiters.clone()).await?,
        };
        Ok(Self {
            outbox: Batcher::new(sqs.clone(), None),
            sqs,
            waiters,
            replies,
            store,
            groups: Groups::default(),
            retries: settings.retry.clone().map(Retries::new),
            calls: TaskTracker::new(),
            call_permits: Arc::new(Semaphore::new(settings.max_in_flight)),
            closed: CancellationToken::new(),
            virtual_queue_permits: Arc::new(Semaphore::new(settings.max_virtual_queues)),
            mailbox_memory: MailboxMemory::new(
                settings.virtual_queue_bytes,
                settings.max_unread_bytes,
            ),
            settings,
        })
    }
}
