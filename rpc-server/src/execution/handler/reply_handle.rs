//! What is needed to answer a call later.

use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use serde::{Deserialize, Serialize};
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::Attribute;

use super::context::Context;

/// The right to answer one request for `M`, through a [`Replier`](crate::Replier).
///
/// It can be saved with serde, and later releases will read it. Whoever has it can choose what the
/// caller is told, so keep it as you would a password.
#[derive_where(Clone)]
#[derive(Serialize, Deserialize, derive_more::Debug)]
#[debug("ReplyHandle")]
pub struct ReplyHandle<M> {
    address: Option<Arc<str>>,
    correlation_id: Option<Arc<str>>,
    accept: Option<Arc<str>>,
    #[serde(skip)]
    method: PhantomData<fn(M)>,
}

impl<M> ReplyHandle<M> {
    pub(crate) fn of(context: &Context) -> Self {
        let get = |attribute: Attribute| attribute.get(&context.message).cloned();
        Self {
            address: get(Attribute::ResponseQueueUrl),
            correlation_id: get(Attribute::CorrelationId),
            accept: get(Attribute::Accept),
            method: PhantomData,
        }
    }

    /// As much of the request as a reply depends on.
    pub(crate) fn request(&self) -> ReceivedMessage {
        let mut message = ReceivedMessage::default();
        for (attribute, value) in [
            (Attribute::ResponseQueueUrl, &self.address),
            (Attribute::CorrelationId, &self.correlation_id),
            (Attribute::Accept, &self.accept),
        ] {
            value
                .iter()
                .for_each(|value| message.attributes.insert(attribute.name(), value.clone()));
        }
        message
    }
}
