//! Writes a reply, and puts a failure in the place of one that SQS cannot take. Or copies a request.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::envelope::{self, Attribute, Reply, Status};
use sqs_rpc_core::internal::limits::{
    MAX_INVISIBILITY, MAX_MESSAGE_BYTES, check_text, message_size,
};
use sqs_rpc_core::internal::pack::PACK;
use sqs_rpc_core::internal::payload::{Payload, PayloadError};
use sqs_rpc_core::internal::{
    Budget, Link, StoreLink, is_fifo, is_transient, may_be_too_large, options,
};
use sqs_rpc_core::store::StoreError;
use sqs_rpc_core::{OutgoingMessage, TransportError, TransportErrorKind};
use tokio::time::Instant;

use super::decide::Target;
use super::log::Log;
use super::outbox::{Outbox, Terms};
use crate::answer::Answer;
use crate::delivery::Delivery;
use crate::settings::Settings;

/// How long a reply is retried when its request has no deadline.
const REPLY_PATIENCE: Duration = Duration::from_secs(60);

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

/// Why a reply was not sent.
pub(crate) enum Unsent {
    Sqs(TransportError),
    Store(StoreError),
    /// It can never be sent. This failure says why.
    Unfit(Reply),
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

    /// Sends `reply`, or a failure in its place if waiting would not help.
    pub(crate) async fn send_or_explain(
        &self,
        delivery: &Delivery,
        address: &Arc<str>,
        mut reply: Reply,
        stream: Option<&StreamEnd>,
    ) -> Result<(), TransportError> {
        loop {
            reply = match self.send(delivery, address, reply, stream).await {
                Ok(()) => return Ok(()),
                Err(Unsent::Sqs(error)) => return Err(error),
                Err(Unsent::Store(error)) if error.is_transient() => {
                    let message = format!("the store failed: {error}");
                    return Err(TransportError::new(TransportErrorKind::Unavailable, message));
                }
                Err(Unsent::Store(error)) => Answer::store_refused(&error).reply,
                Err(Unsent::Unfit(failure)) => failure,
            };
            self.log.warn(delivery, "the handler's result cannot be sent", reply.explanation());
        }
    }

    /// Only a response or a method's error is ever unfit, or goes through the store.
    pub(crate) async fn send(
        &self,
        delivery: &Delivery,
        address: &Arc<str>,
        reply: Reply,
        stream: Option<&StreamEnd>,
    ) -> Result<(), Unsent> {
        let give_up_at = self.give_up_at(delivery);
        let (new_until, may_pack) = (delivery.reply_queue_new_until, delivery.accepts(PACK));
        let send = |queue, message| {
            self.outbox.send(queue, message, Terms { give_up_at, new_until, may_pack })
        };
        let _held = self.budget.take(1, reply.body.len());
        let is_result = matches!(reply.status, Status::Ok | Status::Error);
        // Only a raw handler's result can fail this.
        if let Err(problem) = check_text(&reply.body) {
            return Err(Unsent::Unfit(Reply::failure(
                Status::Internal,
                format!("the result {problem}"),
            )));
        }
        let store = self.store.as_ref().filter(|_| delivery.accepts("pointer"));
        let spare = store.map(|store| (store, reply.clone()));
        let (queue, message) = self.write(delivery, address, reply, stream);
        let size = message_size(&message);
        let limit = if is_result && size > MAX_MESSAGE_BYTES {
            format!("SQS's limit of {MAX_MESSAGE_BYTES}")
        } else {
            match send(queue, message).await {
                Err(error) if is_result && may_be_too_large(&error, size) => {
                    "the reply queue's MaximumMessageSize".to_owned()
                }
                sent => return sent.map_err(Unsent::Sqs),
            }
        };
        let advice = match spare {
            None => "for a larger one, give the server and its clients a store".to_owned(),
            Some((store, reply)) => {
                let (queue, mut message) = self.write(delivery, address, reply, stream);
                match Box::pin(Payload::write(store, &queue, &mut message, give_up_at)).await {
                    Ok(payload) => return with_payload(payload, send(queue, message)).await,
                    Err(PayloadError::Store(error)) => return Err(Unsent::Store(error)),
                    Err(error) => error.to_string(),
                }
            }
        };
        let explanation =
            format!("the reply is {size} bytes with its attributes, over {limit}; {advice}");
        Err(Unsent::Unfit(Reply::failure(Status::TooLarge, explanation)))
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
        // A stream's reader follows the run with the most receives.
        let is_followed = matches!(target, Target::OwnQueue) && delivery.accepts("stream");
        options::copy(original, &mut copy, is_followed);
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

/// Deletes `payload` if SQS surely does not have the message that points at it.
async fn with_payload(
    mut payload: Payload,
    send: impl Future<Output = Result<(), TransportError>>,
) -> Result<(), Unsent> {
    payload.keep();
    let sent = send.await;
    if sent.as_ref().is_err_and(|error| !is_transient(error)) {
        payload.delete();
    }
    sent.map_err(Unsent::Sqs)
}
