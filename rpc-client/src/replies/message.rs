//! What a virtual queue gives its reader.

use std::sync::Arc;

use sqs_rpc_core::protocol::{Attribute, Reply};
use sqs_rpc_core::{Method, ReceivedMessage};

use super::decode;
use crate::error::CallError;

/// What a message takes beside its text: its place in a mailbox, and two allocations.
const OVERHEAD_BYTES: usize = 128;

/// A message from a [`VirtualQueue`](crate::VirtualQueue).
#[derive(Clone, derive_more::Debug)]
// Without the body, which may be secret.
#[debug("Message {{ correlation_id: {:?}, body_bytes: {:?}, .. }}", self.correlation_id, self.body().len())]
pub struct Message {
    reply: Reply,
    correlation_id: Option<Arc<str>>,
}

impl Message {
    pub(crate) fn read(message: &ReceivedMessage) -> Self {
        let correlation_id = Attribute::CorrelationId.get(message).cloned();
        Self { reply: Reply { is_pointer: false, ..Reply::read(message) }, correlation_id }
    }

    /// The same with its payload for a body, or else as one that is unreadable.
    pub(crate) fn with_payload(mut self, payload: Option<Arc<str>>) -> Self {
        (self.reply.is_pointer, self.reply.body) = (payload.is_none(), payload.unwrap_or_default());
        self
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        self.reply.is_pointer
    }

    /// The memory that it takes while it is unread.
    pub(crate) fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.body().len() + self.correlation_id().map_or(0, str::len)
    }

    /// The body, untouched.
    pub fn body(&self) -> &str {
        &self.reply.body
    }

    /// The id that awaiting a [`OneWay`](crate::OneWay) gave, if this is that message or its result.
    pub fn correlation_id(&self) -> Option<&str> {
        self.correlation_id.as_deref()
    }

    /// Reads the message as the result of a request for `M`.
    ///
    /// # Errors
    /// Those that a call would have ended with, had this been its reply.
    pub fn result<M: Method>(&self) -> Result<M::Response, CallError<M::Error>> {
        decode::json(&self.reply)
    }
}
