//! Keeps callers and their running handlers in touch: notices and items one way, and cancels and
//! credit the other.

mod caller_channel;
mod run_table;

use std::collections::BTreeSet;
use std::sync::Arc;

use sqs_rpc_core::SetupError;
use sqs_rpc_core::protocol::{CONTROL_QUEUE_PREFIX, receives_in_all};
use sqs_rpc_core::runtime::{OwnQueue, QueueSettings, SqsClient};

use self::caller_channel::CallerChannel;
use self::run_table::RunTable;
use crate::delivery::Delivery;
use crate::settings::Settings;
use crate::settlement::Replies;

/// A server's control queue, with the runs that can be reached through it.
pub(crate) struct ControlQueue {
    sqs: Arc<SqsClient>,
    queue: OwnQueue,
    runs: Arc<RunTable>,
    /// The methods that have streaming routes.
    streams: BTreeSet<Arc<str>>,
    is_cancellable: bool,
}

impl ControlQueue {
    /// None if the server has no use for one.
    pub(crate) async fn open(
        sqs: &Arc<SqsClient>,
        settings: &Settings,
        streams: BTreeSet<Arc<str>>,
    ) -> Result<Option<Self>, SetupError> {
        if streams.is_empty() && !settings.cancellable {
            return Ok(None);
        }
        let mut own =
            QueueSettings { prefix: CONTROL_QUEUE_PREFIX.to_owned(), ..QueueSettings::default() };
        own.attributes.extend(settings.control_queue_attributes.clone());
        let runs = Arc::<RunTable>::default();
        let queue = OwnQueue::create(sqs, own, settings.poll_wait, runs.clone()).await?;
        let (sqs, is_cancellable) = (sqs.clone(), settings.cancellable);
        Ok(Some(Self { sqs, queue, runs, streams, is_cancellable }))
    }

    /// The channel to the caller of `delivery`, if it can have one.
    pub(crate) fn channel<'a>(
        &'a self,
        delivery: &'a Delivery,
        replies: &'a Replies,
    ) -> Option<CallerChannel<'a>> {
        let caller = delivery.reply_address()?;
        let is_stream = self.streams.contains(delivery.method()) && delivery.accepts("stream");
        if !(is_stream || self.is_cancellable && delivery.accepts("control")) {
            return None;
        }
        let entropy = self.sqs.entropy();
        let run_id = format!("{}.{}", receives_in_all(&delivery.message), entropy.id()).into();
        let (runs, name, own) = (&*self.runs, entropy.id(), &*self.queue.address);
        Some(CallerChannel { delivery, caller, replies, own, runs, name, run_id, is_stream })
    }

    /// Deletes the queue, or leaves it to a sweeper.
    pub(crate) async fn close(&self) {
        if let Err(error) = self.queue.close().await {
            tracing::warn!(%error, "the control queue is left for a sweeper");
        }
    }
}
