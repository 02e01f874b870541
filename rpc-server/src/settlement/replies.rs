//! Writes a reply, and puts a failure in the place of one that SQS cannot take. Or copies a request.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::envelope::{self, Attribute, Reply, Status};
use sqs_rpc_core::internal::limits::{
    MAX_INVISIBILITY, MAX_MESSAGE_BYTES, check_text, message_size,
};
use sqs_rpc_core::internal::pack::PACK;
use sqs_rpc_core::internal::payload::{Payload, PayloadError};
use sqs_rpc_core::internal::{Budget, Link, StoreLink, is_fifo, is_transient};
use sqs_rpc_core::{OutgoingMessage, TransportError};
use tokio::time::Instant;

use super::decide::Target;
use super::log::Log;
use super::outbox::{Outbox, Terms};
use crate::delivery::Delivery;
use crate::settings::Settings;

/// How long a reply is retried when its request has no deadline.
const REPLY_PATIENCE: Duration = Duration::from_secs(60);
/// No queue's `MaximumMessageSize` can be less.
const ALWAYS_FITS_BYTES: usize = 1024;

pub(crate) struct Replies {
    link: Arc<Link>,
    store: Option<Arc<StoreLink>>,
    outbox: Outbox,
    /// Shared with intake, which waits for it.
    pub(crate) budget: Arc<Budget>,
    patience: Duration,
    log: Arc<Log>,
}

/// What the last reply of a stream carries.
pub(crate) struct StreamEnd {
    pub(crate) run: Arc<str>,
    pub(crate) count: u64,
}

impl Replies {
    pub(super) fn new(
        link: Arc<Link>,
        store: Option<Arc<StoreLink>>,
        settings: &Settings,
        log: Arc<Log>,
    ) -> Self {
        let patience = if settings.run_through_outages { MAX_INVISIBILITY } else { REPLY_PATIENCE };
        let budget = Budget::new(settings.max_held_bytes);
        Self { outbox: Outbox::new(link.clone()), budget, link, store, patience, log }
    }

    /// When a message for the caller of `delivery` is no longer worth another try.
    pub(crate) fn give_up_at(&self, delivery: &Delivery) -> Instant {
        delivery.deadline().unwrap_or_else(|| Instant::now() + self.patience)
    }

    pub(crate) async fn send(
        &self,
        delivery: &Delivery,
        address: &Arc<str>,
        mut reply: Reply,
        stream: Option<&StreamEnd>,
    ) -> Result<(), TransportError> {
        let (give_up_at, log) = (self.give_up_at(delivery), &self.log);
        let write = |reply| self.write(delivery, address, reply, stream);
        let terms = Terms {
            give_up_at,
            new_until: delivery.reply_queue_new_until,
            may_pack: delivery.accepts(PACK),
        };
        let send = |(queue, message)| self.outbox.send(queue, message, terms);
        let _held = self.budget.take(1, reply.body.len());
        // Only a raw handler's result can fail this.
        if let Err(problem) = check_text(&reply.body) {
            log.warn(delivery, "the handler's result cannot be sent", format_args!("it {problem}"));
            reply = Reply::failure(Status::Internal, format!("the result {problem}"));
        }
        let is_result = matches!(reply.status, Status::Ok | Status::Error);
        let store = self.store.as_ref().filter(|_| delivery.accepts("pointer"));
        let spare = store.map(|store| (store, reply.clone()));
        let (queue, message) = write(reply);
        let size = message_size(&message);
        let limit = if size > MAX_MESSAGE_BYTES {
            format!("SQS's limit of {MAX_MESSAGE_BYTES}")
        } else {
            match send((queue, message)).await {
                Err(error)
                    if is_result
                        && size > ALWAYS_FITS_BYTES
                        && error.code() == Some("InvalidParameterValue") =>
                {
                    "the reply queue's MaximumMessageSize".to_owned()
                }
                sent => return sent,
            }
        };
        let advice = match spare {
            None => "for a larger one, give the server and its clients a store".to_owned(),
            Some((store, reply)) => {
                match Box::pin(through_store(store, write(reply), give_up_at, send)).await {
                    Ok(sent) => return sent,
                    Err(error) => error.to_string(),
                }
            }
        };
        let explanation =
            format!("the reply is {size} bytes with its attributes, over {limit}; {advice}");
        log.warn(delivery, "the handler's result is too large", &explanation);
        send(write(Reply::failure(Status::TooLarge, explanation))).await
    }

    /// Sends a message that does not end the call.
    pub(crate) fn send_part(
        &self,
        delivery: &Delivery,
        address: &Arc<str>,
        mut message: OutgoingMessage,
        give_up_at: Instant,
    ) -> impl Future<Output = Result<(), TransportError>> + use<> {
        // With no id of the call's, which would make a FIFO queue drop it as a duplicate.
        let queue = envelope::address_to(&mut message, address, "", self.link.entropy());
        let new_until = delivery.reply_queue_new_until;
        self.outbox.send(queue, message, Terms { give_up_at, new_until, may_pack: false })
    }

    /// Sends the request as it came to `queue`.
    pub(super) fn copy(
        &self,
        delivery: &Delivery,
        target: Target,
        queue: &Arc<str>,
    ) -> impl Future<Output = Result<(), TransportError>> + use<> {
        let original = &*delivery.message;
        let mut copy = OutgoingMessage::new(original.body.clone());
        copy.attributes.clone_from(&original.attributes);
        copy.group_id.clone_from(&original.group_id);
        // Not the correlation id, which stays the same if it is redriven and fails again.
        copy.deduplication_id = is_fifo(queue).then(|| original.message_id.clone());
        if let (Target::OwnQueue, Some(left)) = (target, delivery.time_left()) {
            copy.attributes.retain(|(name, _)| name != Attribute::TimeoutMs.name());
            copy = envelope::with_timeout(&copy, left);
        }
        let now = Instant::now();
        let terms = Terms { give_up_at: now + REPLY_PATIENCE, new_until: now, may_pack: false };
        self.outbox.send(queue.clone(), copy, terms)
    }

    /// The message that carries `reply`, and the queue that it is for.
    fn write(
        &self,
        delivery: &Delivery,
        address: &Arc<str>,
        reply: Reply,
        stream: Option<&StreamEnd>,
    ) -> (Arc<str>, OutgoingMessage) {
        let mut message = reply.into_message(Attribute::CorrelationId.get(&delivery.message));
        if let Some(StreamEnd { run, count }) = stream {
            Attribute::Run.set(&mut message, run.clone());
            Attribute::Sequence.set(&mut message, count.to_string());
        }
        let entropy = self.link.entropy();
        (envelope::address_to(&mut message, address, delivery.id(), entropy), message)
    }
}

/// Sends a pointer to the body of `message`.
async fn through_store<F: Future<Output = Result<(), TransportError>>>(
    store: &Arc<StoreLink>,
    (queue, mut message): (Arc<str>, OutgoingMessage),
    give_up_at: Instant,
    send: impl FnOnce((Arc<str>, OutgoingMessage)) -> F,
) -> Result<F::Output, PayloadError> {
    let mut payload = Payload::write(store, &mut message, give_up_at).await?;
    payload.keep();
    let sent = send((queue, message)).await;
    if sent.as_ref().is_err_and(|error| !is_transient(error)) {
        payload.delete();
    }
    Ok(sent)
}
