//! What a receipt can do: delete its message, or change how long it is hidden.

use std::time::Duration;

use super::Queue;
use super::message::{Message, Phase};
use crate::clock::Timestamp;
use crate::model::quota::{MAX_VISIBILITY_SECONDS, seconds};
use crate::model::receipt::Receipt;

/// Why a receipt handle did nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HandleFault {
    NotAHandle,
    OtherQueue,
    /// On a FIFO queue, the delivery has ended.
    Expired,
    MessageGone,
    BeyondTwelveHours,
}

impl Queue {
    pub(crate) fn delete(&mut self, receipt: Receipt, now: Timestamp) -> Result<(), HandleFault> {
        match self.find(receipt) {
            Ok(_) => {
                self.backlog.remove(receipt.key, now);
                Ok(())
            }
            Err(HandleFault::MessageGone) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    pub(crate) fn change_visibility(
        &mut self,
        receipt: Receipt,
        timeout: Duration,
        now: Timestamp,
    ) -> Result<(), HandleFault> {
        let progress = self.find(receipt)?.progress;
        // The receive came first, even if the clock has not moved since.
        let spent = now.since(progress.received_at).max(Duration::from_millis(1));
        if spent + timeout > seconds(MAX_VISIBILITY_SECONDS) {
            return Err(HandleFault::BeyondTwelveHours);
        }
        self.backlog.update(receipt.key, now, |progress| {
            progress.hide(now + timeout);
            progress.touched = true;
        });
        self.backlog.reveal_due(now);
        Ok(())
    }

    /// A standard queue honours every receipt of a message, a FIFO queue only a running delivery's.
    fn find(&self, receipt: Receipt) -> Result<&Message, HandleFault> {
        if receipt.queue != self.definition.id {
            return Err(HandleFault::OtherQueue);
        }
        let message = self.backlog.get(receipt.key).ok_or(HandleFault::MessageGone)?;
        let latest = message.receipt(receipt.queue, receipt.key);
        if latest.message_mark != receipt.message_mark {
            Err(HandleFault::MessageGone)
        } else if self.is_fifo() && (latest != receipt || message.progress.phase != Phase::InFlight)
        {
            Err(HandleFault::Expired)
        } else {
            Ok(message)
        }
    }
}
