//! The third stage: from an admitted request to its answer.

mod durable;
mod handler;
mod steps;
mod stream;
mod supervisor;

use std::sync::Arc;

use sqs_rpc_core::protocol::{is_pointer, received_size, stated_size};
use sqs_rpc_core::runtime::{Budget, HeldBytes, Payload, SqsClient, StoreClient};
use tokio_util::sync::CancellationToken;

pub(crate) use self::durable::Records;
pub use self::durable::{Completed, Completion, Once};
pub(crate) use self::handler::{
    ApplyLayer, Dispatcher, Handler, Idempotent, Route, RouteKind, Router, Schemas, ServerState,
    describe, erase, route_layer,
};
pub use self::handler::{
    Context, FromFn, HandlerService, Items, Next, ReplyHandle, Request, Response, from_fn, untyped,
};
pub(crate) use self::steps::{Halt, Steps};
pub(crate) use self::stream::ControlQueue;
use crate::delivery::{Delivery, Outcome, Run};

pub(crate) struct Executor {
    pub(crate) sqs: Arc<SqsClient>,
    pub(crate) control: Option<ControlQueue>,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) server: Arc<ServerState>,
    /// For `max_held_bytes`.
    pub(crate) budget: Arc<Budget>,
    pub(crate) cancel_at_deadline: bool,
    /// Cancels the handlers that are still running.
    pub(crate) grace_over: CancellationToken,
}

impl Executor {
    pub(crate) fn store(&self) -> Option<&Arc<StoreClient>> {
        self.server.records.as_ref().map(|records| &records.store)
    }

    /// Counts the request against `max_held_bytes`, a body that has yet to be fetched included.
    pub(crate) fn hold_bytes(&self, Delivery { message, .. }: &Delivery) -> Option<HeldBytes> {
        let stored =
            self.store().map_or(0, |store| stated_size(message).min(store.max_payload_bytes));
        self.budget.take(1, received_size(message).saturating_add(stored))
    }

    /// The payload that can go once the request has. Dropping it leaves it in the store.
    ///
    /// One that anyone could have named goes only if the request got past the layers.
    pub(crate) fn spent_payload(
        &self,
        Delivery { message, .. }: &Delivery,
        run: &Run,
        outcome: Outcome,
    ) -> Option<Box<Payload>> {
        let records = self.server.records.as_ref();
        let records = records.filter(|_| outcome.frees_payload() && is_pointer(message))?;
        let payload = Payload::at(&records.renewal_store, &records.queue, &message.body).ok()?;
        (payload.is_own() || run.has_started.get()).then(|| Box::new(payload))
    }
}
