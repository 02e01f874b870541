//! What a receipt can do: delete its message, or change how long it is hidden.

use std::time::Duration;

use super::state::Queue;
use super::work_limit::WorkLimit;
use crate::model::message::{Accepted, Content, Message, Phase};
use crate::model::quota::{MAX_VISIBILITY_SECONDS, seconds};
use crate::model::receipt::{Receipt, ReceiptError, Settlement};
use crate::model::time::Timestamp;

impl Queue {
    pub(crate) fn settle(
        &mut self,
        receipt: Receipt,
        settlement: Settlement,
        now: Timestamp,
    ) -> Result<(), ReceiptError> {
        match settlement {
            Settlement::Delete => self.delete(receipt, now),
            Settlement::ChangeVisibility(timeout) => self.change_visibility(receipt, timeout, now),
        }
    }

    /// What an operator can do with no receipt.
    pub(crate) fn take_out(&mut self, message: Accepted, now: Timestamp) -> Option<Content> {
        self.backlog.get(message.key).filter(|found| found.id == message.id)?;
        Some(self.backlog.remove(message.key, now)?.content)
    }

    fn delete(&mut self, receipt: Receipt, now: Timestamp) -> Result<(), ReceiptError> {
        match self.find(receipt) {
            Ok(_) => {
                self.backlog.remove(receipt.key, now);
                Ok(())
            }
            Err(ReceiptError::MessageGone) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    fn change_visibility(
        &mut self,
        receipt: Receipt,
        timeout: Duration,
        now: Timestamp,
    ) -> Result<(), ReceiptError> {
        let progress = self.find(receipt)?.progress;
        // The receive came first, even if the clock has not moved since.
        let spent = now.since(progress.received_at).max(Duration::from_millis(1));
        if spent + timeout > seconds(MAX_VISIBILITY_SECONDS) {
            return Err(ReceiptError::BeyondTwelveHours);
        }
        self.backlog.update(receipt.key, now, |progress| {
            progress.hide(now + timeout);
            progress.touched = true;
        });
        self.backlog.reveal_due(now, &mut WorkLimit::new());
        Ok(())
    }

    /// A standard queue honours every receipt of a message, a FIFO queue only a running delivery's.
    fn find(&self, receipt: Receipt) -> Result<&Message, ReceiptError> {
        if receipt.queue != self.definition.id {
            return Err(ReceiptError::OtherQueue);
        }
        let message = self.backlog.get(receipt.key).ok_or(ReceiptError::MessageGone)?;
        let latest = message.receipt(receipt.queue, receipt.key);
        if latest.message_mark != receipt.message_mark {
            Err(ReceiptError::MessageGone)
        } else if self.is_fifo() && (latest != receipt || message.progress.phase != Phase::InFlight)
        {
            Err(ReceiptError::Expired)
        } else {
            Ok(message)
        }
    }
}
