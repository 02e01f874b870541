//! Messages on their way from one queue to another.
//!
//! The two queues are never locked together, since each can be the other's dead-letter queue. If
//! the destination is deleted in between, the message counts as having arrived just before that.

use std::sync::Arc;

use super::{Engine, LiveQueue};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::queue::{Delivery, Queue, ReceiveFault, Take};

/// Keeps one turn of an unpaced move task short, so that it holds up no thread.
const MOVES_PER_TURN: usize = 100;

impl Engine {
    /// Receives from a queue, and dead-letters what has been received too often.
    pub(crate) fn receive(
        &self,
        live: &Arc<LiveQueue>,
        take: Take<'_>,
    ) -> Result<Result<Vec<Delivery>, ReceiveFault>> {
        let (taken, target) = self.with(live, |queue, now| {
            let redrive = queue.settings().redrive.as_ref();
            let target = redrive.and_then(|policy| self.find(policy.target.as_str()));
            let taken = queue.receive(take, target.is_some(), now);
            (taken, target.filter(|_| queue.has_dead_letters()))
        })?;
        if let Some(target) = target {
            let _in_order = self.transfers.lock();
            let letters = self.with(live, |queue, _| queue.take_dead_letters())?;
            let _deleted_since = self.with(&target, |queue, now| {
                letters.into_iter().for_each(|letter| queue.accept_dead_letter(letter, now));
            });
        }
        Ok(taken)
    }

    /// Runs an operation on a queue's move tasks, while none of their messages is on its way.
    pub(crate) fn with_tasks<T>(
        &self,
        source: &Arc<LiveQueue>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        let _in_order = self.transfers.lock();
        self.with(source, operation)
    }

    /// Moves the messages that the queue's running task is due to move, or a turn's worth of them.
    pub(crate) fn run_move_task(&self, source: &Arc<LiveQueue>) {
        let _in_order = self.transfers.lock();
        for _ in 0..MOVES_PER_TURN {
            let Ok(Some((content, destination))) = self.with(source, |queue, now| {
                queue.take_due_move(now, |name| self.find(name.as_str()))
            }) else {
                return;
            };
            let _deleted_since =
                self.with(&destination, |queue, now| queue.accept_moved(content, now));
        }
    }
}
