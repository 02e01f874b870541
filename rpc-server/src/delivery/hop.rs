//! A delayed request that has come round before its time.

use std::time::{Duration, SystemTime};

use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::Later;
use tokio::time::Instant;

pub(crate) struct Hop {
    pub(crate) later: Later,
    due_at: Instant,
}

impl Hop {
    /// Gives `None` for a request that is due, and makes an ordinary one of it. `delivered_at` is
    /// `received_at` on the queue's clock.
    pub(super) fn of(
        message: &mut ReceivedMessage,
        delivered_at: SystemTime,
        received_at: Instant,
    ) -> Result<Option<Self>, String> {
        let (later, left) = Later::read(message, delivered_at)?;
        if left.is_zero() {
            later.unwrap(message);
            return Ok(None);
        }
        Ok(Some(Self { later, due_at: received_at + left }))
    }

    pub(crate) fn due_in(&self) -> Duration {
        self.due_at.duration_since(Instant::now())
    }
}
