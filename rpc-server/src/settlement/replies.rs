//! Writes and sends a reply, through the store if need be. Or copies a request.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::{
    Attribute, MAX_INVISIBILITY, MAX_MESSAGE_BYTES, PACK, Reply, Status, address_to,
    carry_receives, check_text, is_fifo, mark_copy, message_size, with_timeout,
};
use sqs_rpc_core::runtime::{
    Budget, Payload, PayloadError, SqsClient, StoreClient, may_be_too_large,
};
use sqs_rpc_core::store::StoreError;
use sqs_rpc_core::{OutgoingMessage, TransportError};
use tokio::time::Instant;

use super::outbox::{Outbox, SendOptions};
use crate::delivery::{Delivery, Senders, Target};
use crate::settings::Settings;

/// How long a reply is retried when its request has no deadline.
const REPLY_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Replies {
    sqs: Arc<SqsClient>,
    store: Option<Arc<StoreClient>>,
    outbox: Outbox,
    /// Shared with intake, which waits for it.
    pub(crate) budget: Arc<Budget>,
    pub(crate) senders: Arc<Senders>,
    /// The request queue, unless it is a FIFO queue.
    own_queue: Option<Arc<str>>,
    patience: Duration,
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
    pub(crate) fn new(
        sqs: Arc<SqsClient>,
        store: Option<Arc<StoreClient>>,
        queue: &Arc<str>,
        settings: &Settings,
    ) -> Self {
        let patience = if settings.run_through_outages { MAX_INVISIBILITY } else { REPLY_PATIENCE };
        let budget = Budget::new(settings.max_held_bytes);
        let own_queue = (!is_fifo(queue)).then(|| queue.clone());
        let senders = Arc::new(Senders::new(settings.own_principals.clone()));
        Self { outbox: Outbox::new(sqs.clone()), budget, senders, sqs, store, own_queue, patience }
    }

    /// Where a waiting request can be sent anew, unless it would lose its sender or its place in a FIFO group.
    pub(crate) fn queue_for_fresh_copies(&self) -> Option<&Arc<str>> {
        self.own_queue.as_ref().filter(|_| !self.senders.would_be_lost())
    }

    /// When a message for the caller of `delivery` is no longer worth another try.
    pub(crate) fn give_up_at(&self, delivery: &Delivery) -> Instant {
        delivery.deadline().unwrap_or_else(|| Instant::now() + self.patience)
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
            self.outbox.send(
                queue,
                message,
                SendOptions { give_up_at, new_until, may_pack, appears_at: None },
            )
        };
        let _held = self.budget.take(1, reply.body.len());
        let is_result = reply.status.is_result();
        // Only a raw handler's result can fail this.
        let unfit = |status, explanation| Unsent::Unfit(Reply::failure(status, explanation));
        check_text(&reply.body)
            .map_err(|it| unfit(Status::Internal, format!("the result {it}")))?;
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
        Err(unfit(Status::TooLarge, explanation))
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
        let queue = address_to(&mut message, address, "", || self.sqs.entropy().id());
        let new_until = delivery.reply_queue_new_until;
        self.outbox.send(
            queue,
            message,
            SendOptions { give_up_at, new_until, may_pack: false, appears_at: None },
        )
    }

    /// Sends the request as it came to `queue`.
    pub(crate) fn copy(
        &self,
        delivery: &Delivery,
        target: Target,
        queue: &Arc<str>,
    ) -> impl Future<Output = Result<(), TransportError>> + use<> {
        let original = &*delivery.message;
        let mut copy = OutgoingMessage::new(original.body.clone());
        copy.attributes.clone_from(&original.attributes);
        // A stream's reader follows the run with the most receives.
        if matches!(target, Target::OwnQueue) && delivery.accepts("stream") {
            carry_receives(original, &mut copy);
        }
        copy.group_id.clone_from(&original.group_id);
        // Not the correlation id, which stays the same if it is redriven and fails again.
        copy.deduplication_id = is_fifo(queue).then(|| original.message_id.clone());
        if let (Target::OwnQueue, Some(left)) = (target, delivery.time_left()) {
            copy = with_timeout(&copy, left);
        }
        let now = Instant::now();
        let appears_at = delivery.hop().map(|hop| {
            // Its copies must have something in common to merge by.
            Attribute::CorrelationId.set(&mut copy, delivery.id());
            now + hop.later.pass_on(&mut copy, hop.due_in())
        });
        mark_copy(&mut copy, self.senders.of(original).as_ref());
        let give_up_at = now + REPLY_PATIENCE;
        let options = SendOptions { give_up_at, new_until: now, may_pack: false, appears_at };
        self.outbox.send(queue.clone(), copy, options)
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
        (address_to(&mut message, address, delivery.id(), || self.sqs.entropy().id()), message)
    }
}

/// Deletes `payload` if SQS surely does not have the message that points at it.
async fn with_payload(
    mut payload: Payload,
    send: impl Future<Output = Result<(), TransportError>>,
) -> Result<(), Unsent> {
    payload.keep();
    let sent = send.await;
    if sent.as_ref().is_err_and(|error| !error.is_transient()) {
        payload.delete();
    }
    sent.map_err(Unsent::Sqs)
}
