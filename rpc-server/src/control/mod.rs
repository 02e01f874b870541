//! Keeps callers and their running handlers in touch: notices and items one way, and cancels and
//! credit the other.

mod line;
mod switchboard;

use std::collections::BTreeSet;
use std::sync::Arc;

use sqs_rpc_core::SetupError;
use sqs_rpc_core::internal::control::CONTROL_QUEUE_PREFIX;
use sqs_rpc_core::internal::own_queue::{OwnQueue, QueueSettings};
use sqs_rpc_core::internal::{Link, options};

pub(crate) use self::line::Line;
use self::switchboard::Switchboard;
use crate::delivery::Delivery;
use crate::settings::Settings;
use crate::settlement::Replies;

/// A server's control queue, with the runs that can be reached through it.
pub(crate) struct ControlQueue {
    link: Arc<Link>,
    queue: OwnQueue,
    switchboard: Arc<Switchboard>,
    /// The methods that have streaming routes.
    streams: BTreeSet<Arc<str>>,
    is_cancellable: bool,
}

impl ControlQueue {
    /// None if the server has no use for one.
    pub(crate) async fn open(
        link: &Arc<Link>,
        settings: &Settings,
        streams: BTreeSet<Arc<str>>,
    ) -> Result<Option<Self>, SetupError> {
        if streams.is_empty() && !settings.cancellable {
            return Ok(None);
        }
        let mut own =
            QueueSettings { prefix: CONTROL_QUEUE_PREFIX.to_owned(), ..QueueSettings::default() };
        own.attributes.extend(settings.control_queue_attributes.clone());
        let switchboard = Arc::<Switchboard>::default();
        let queue = OwnQueue::create(link, own, settings.poll_wait, switchboard.clone()).await?;
        Ok(Some(Self {
            link: link.clone(),
            queue,
            switchboard,
            streams,
            is_cancellable: settings.cancellable,
        }))
    }

    /// The line to the caller of `delivery`, if it can have one.
    pub(crate) fn line<'a>(
        &'a self,
        delivery: &'a Delivery,
        replies: &'a Replies,
    ) -> Option<Line<'a>> {
        let caller = delivery.reply_address()?;
        let is_stream = self.streams.contains(delivery.method()) && delivery.accepts("stream");
        if !(is_stream || self.is_cancellable && delivery.accepts("control")) {
            return None;
        }
        let entropy = self.link.entropy();
        let run_id = format!("{}.{}", options::receives(&delivery.message), entropy.id()).into();
        let (socket, own) = (self.switchboard.socket(entropy.id()), &*self.queue.address);
        Some(Line { delivery, caller, replies, own, socket, run_id, is_stream })
    }

    /// Deletes the queue, or leaves it to a sweeper.
    pub(crate) async fn close(&self) {
        if let Err(error) = self.queue.close().await {
            tracing::warn!(%error, "the control queue is left for a sweeper");
        }
    }
}
