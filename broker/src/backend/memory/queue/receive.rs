//! Taking messages from a queue, and giving up on those received too often.

use std::sync::Arc;

use super::event::Event;
use super::state::Queue;
use super::work_limit::WorkLimit;
use crate::model::memo::{Attempt, Memo, Remembered, fingerprint};
use crate::model::message::{Delivery, Message, Phase};
use crate::model::quota::{FIFO_MEMORY, MAX_IN_FLIGHT, RECEIVES_BEFORE_GOING_BACK, seconds};
use crate::model::receipt::{Key, Receipt};
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::model::time::Timestamp;

/// What the rest of the broker lets one receive do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiveConditions {
    /// How much it may dead-letter before it stops short. With none, as when the dead-letter queue
    /// is gone, messages stay however often they are received.
    pub(crate) dead_letter: Option<WorkLimit>,
    /// False at the memory limit: a retry is then a new receive.
    pub(crate) remember_attempt: bool,
}

impl Queue {
    pub(crate) fn receive(
        &mut self,
        request: &ReceiveRequest,
        conditions: ReceiveConditions,
        now: Timestamp,
    ) -> Result<Vec<Delivery>, ReceiveError> {
        let hidden_until =
            now + request.visibility.unwrap_or(seconds(self.settings().visibility_seconds));
        let attempt_id = request.attempt_id.as_deref().map(|id| fingerprint("", id));
        let earlier = attempt_id.and_then(|id| self.recent_attempts.get(&id));

        let (deliveries, expires_at) = match earlier.filter(|it| it.hidden_until > now).cloned() {
            Some(attempt) => (self.repeat(&attempt, hidden_until, now)?, attempt.expires_at),
            None => (
                self.take_ready(
                    request.limit(self.counts().visible),
                    conditions.dead_letter,
                    hidden_until,
                    now,
                )?,
                now + FIFO_MEMORY,
            ),
        };
        if let Some(id) =
            attempt_id.filter(|_| conditions.remember_attempt && !deliveries.is_empty())
        {
            let receipts = deliveries.iter().map(|delivery| delivery.receipt).collect();
            let attempt = Attempt { receipts, hidden_until, expires_at };
            self.remember(Memo { expires_at, id, of: Remembered::Attempt(attempt) });
        }
        // With a timeout of zero, messages were hidden only so that this receive takes each once.
        self.backlog.reveal_due(now, &mut WorkLimit::new());
        Ok(deliveries)
    }

    fn take_ready(
        &mut self,
        most: usize,
        mut dead_letter: Option<WorkLimit>,
        hidden_until: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<Delivery>, ReceiveError> {
        let room = MAX_IN_FLIGHT.saturating_sub(self.counts().in_flight);
        if room == 0 {
            return Err(ReceiveError::TooManyInFlight);
        }
        let most = most.min(room);
        let redrive = self.settings().redrive.as_ref().filter(|_| dead_letter.is_some());
        let max_receives = redrive.map(|policy| policy.max_receive_count);

        let mut deliveries = Vec::with_capacity(most.min(self.counts().visible));
        let mut last: Option<(Arc<str>, Key)> = None;
        while deliveries.len() < most
            && let Some(key) = self.backlog.next_ready(last.as_ref().map(|(g, k)| (&**g, *k)), now)
            && let Some(message) = self.backlog.get(key)
        {
            last = message.group().map(|group| (group.clone(), key));
            let progress = message.progress;
            if progress.delivered_here
                && max_receives.is_some_and(|max| progress.receive_count >= max)
                && let Some(work) = &mut dead_letter
            {
                if work.is_spent() {
                    break;
                }
                work.spend(message.content.footprint());
                self.give_up_on(key, now);
                continue;
            }
            let goes_back = progress.receive_count >= RECEIVES_BEFORE_GOING_BACK - 1
                && max_receives.is_some_and(|max| max > RECEIVES_BEFORE_GOING_BACK);
            let turn = if goes_back { self.next_key } else { progress.turn };
            deliveries.extend(self.deliver(key, turn, hidden_until, now));
        }
        Ok(deliveries)
    }

    fn deliver(
        &mut self,
        key: Key,
        turn: u64,
        until: Timestamp,
        now: Timestamp,
    ) -> Option<Delivery> {
        let message = self.backlog.update(key, now, |progress| {
            if progress.receive_count == 0 {
                progress.first_received_at = now;
            }
            progress.receive_count = progress.receive_count.saturating_add(1);
            progress.received_at = now;
            progress.delivered_here = true;
            progress.touched = false;
            progress.turn = turn;
            progress.hide(until);
        })?;
        Some(Delivery {
            receipt: message.receipt(self.definition.id, key),
            message: message.clone(),
        })
    }

    /// Gives the messages of an earlier attempt again, with the same receipts.
    fn repeat(
        &mut self,
        attempt: &Attempt,
        hidden_until: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<Delivery>, ReceiveError> {
        let untouched = |receipt: &Receipt| {
            self.backlog.get(receipt.key).is_some_and(|message| {
                message.receipt(receipt.queue, receipt.key) == *receipt
                    && message.progress.phase == Phase::InFlight
                    && !message.progress.touched
            })
        };
        if !attempt.receipts.iter().all(untouched) {
            return Err(ReceiveError::AttemptNotRetryable);
        }
        let again = |&receipt: &Receipt| {
            let message = self.backlog.update(receipt.key, now, |it| it.hide(hidden_until))?;
            Some(Delivery { receipt, message: message.clone() })
        };
        Ok(attempt.receipts.iter().filter_map(again).collect())
    }

    fn give_up_on(&mut self, key: Key, now: Timestamp) {
        if let Some(mut message) = self.backlog.remove_unrecorded(key, now) {
            message.content.extras_mut().source = Some(self.definition.name.clone());
            self.dead_letters.push((key, message));
        }
    }

    pub(crate) fn has_dead_letters(&self) -> bool {
        !self.dead_letters.is_empty()
    }

    /// The messages that receives have given up on, in order. Their removal is recorded only now,
    /// so that it can be stored together with their arrival.
    pub(crate) fn take_dead_letters(&mut self) -> Vec<Message> {
        let (keys, messages): (Vec<_>, _) =
            std::mem::take(&mut self.dead_letters).into_iter().unzip();
        keys.into_iter().for_each(|key| self.backlog.events.record(|| Event::Removed(key)));
        messages
    }
}
