//! Whose word on a request's sender this server takes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sqs_rpc_core::protocol::original_sender;
use sqs_rpc_core::runtime::LogLimit;
use sqs_rpc_core::{ReceivedMessage, Sender, warn_limited};

#[derive(Debug, Default)]
pub(crate) struct Senders {
    /// The servers of this queue.
    own: Vec<Sender>,
    /// Whether a handler or a layer has ever asked for a sender.
    are_read: AtomicBool,
    unknown: LogLimit,
}

impl Senders {
    pub(crate) fn new(own: Vec<Sender>) -> Self {
        Self { own, ..Self::default() }
    }

    pub(crate) fn of(&self, message: &ReceivedMessage) -> Option<Sender> {
        original_sender(message, |shown| {
            self.own.iter().any(|own| own.principal() == shown.principal())
        })
    }

    /// Whose idempotency key a request with no sender has. A server that knows its own copies cannot
    /// be told that a stranger's message is one, to get at another's result.
    pub(crate) fn instead<'m>(&self, message: &'m ReceivedMessage) -> Option<&'m Sender> {
        message.sender.as_ref().filter(|_| !self.own.is_empty())
    }

    /// Notes that a handler or a layer has asked for the sender of `message`, and what it was told.
    pub(crate) fn note_read(&self, message: &ReceivedMessage, told: Option<&Sender>) {
        // Only read from then on, so that cores share it.
        if !self.are_read.load(Relaxed) {
            self.are_read.store(true, Relaxed);
        }
        if let (Some(shown), None) = (&message.sender, told) {
            warn_limited!(
                self.unknown,
                copied_by = shown.principal(),
                "a request has no sender, as it says that it is a copy; if copied_by is a server of \
                 this queue, give its id to own_principal"
            );
        }
    }

    /// Whether a copy of a request would lose a sender that is wanted.
    pub(crate) fn would_be_lost(&self) -> bool {
        self.own.is_empty() && self.are_read.load(Relaxed)
    }
}
