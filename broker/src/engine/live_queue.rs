//! A queue behind its lock, with the polls that wait on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::{Engine, Entry};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::model::name::QueueName;
use crate::model::receipt::QueueId;
use crate::queue::{Definition, Queue};

/// One incarnation of a queue. Its polls end with it, even if the name is used again.
#[derive(Debug)]
pub(crate) struct LiveQueue {
    pub(crate) name: QueueName,
    pub(crate) id: QueueId,
    /// Empty once the queue is deleted.
    state: Mutex<Option<State>>,
    available: Notify,
    /// Whether a poll has parked since the last send.
    is_awaited: AtomicBool,
}

#[derive(Debug)]
struct State {
    queue: Queue,
    alarm: Option<Timestamp>,
    /// The bytes counted for it against the memory limit.
    counted: usize,
}

impl LiveQueue {
    pub(super) fn new(queue: Queue) -> Arc<Self> {
        let Definition { id, name, .. } = queue.definition();
        Arc::new(Self {
            name: name.clone(),
            id: *id,
            state: Mutex::new(Some(State { queue, alarm: None, counted: 0 })),
            available: Notify::new(),
            is_awaited: AtomicBool::new(false),
        })
    }

    pub(super) fn take_entries(&self, queue: &mut Queue) -> Vec<Entry> {
        queue.take_events().into_iter().map(|event| (self.id, event)).collect()
    }

    /// Resolves when a receive is worth another try. Make it before the try that finds nothing.
    pub(crate) fn worth_a_try(&self) -> Notified<'_> {
        self.available.notified()
    }

    pub(crate) fn note_parked_poll(&self) {
        self.is_awaited.store(true, Ordering::Relaxed);
    }

    /// A message matters more than its acknowledgement, so a send gives way to the poll that it woke.
    pub(crate) async fn let_woken_poll_answer(&self) {
        if self.is_awaited.swap(false, Ordering::Relaxed) {
            tokio::task::yield_now().await;
        }
    }

    /// Wakes one poll. Its own receive wakes the next, for as long as there are messages.
    pub(crate) fn wake_next_poll(&self) {
        self.available.notify_one();
    }
}

impl Engine {
    /// Runs one operation on a queue that has been brought up to the present.
    pub(crate) fn with<T>(
        &self,
        live: &Arc<LiveQueue>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        self.with_carried(live, &mut Vec::new(), operation)
    }

    /// Like [`with`](Self::with), and stores another queue's events in the same transaction.
    pub(super) fn with_carried<T>(
        &self,
        live: &Arc<LiveQueue>,
        carried: &mut Vec<Entry>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        let mut guard = live.state.lock();
        let State { queue, alarm, counted } = guard.as_mut().ok_or_else(Error::no_such_queue)?;
        let now = self.clock.timestamp();
        queue.advance(now);
        let output = operation(queue, now);

        // Still under the lock, so that the store sees a queue's events in the order they happened.
        let events = live.take_entries(queue);
        if !events.is_empty() || !carried.is_empty() {
            self.record(carried.drain(..).chain(events));
        }
        self.stored.resize(std::mem::replace(counted, queue.footprint()), *counted);

        // An alarm that rings early is harmless, so a busy queue rarely has to move its own.
        let needed = queue.next_wakeup();
        if alarm.is_some_and(|at| at <= now)
            || needed.is_some_and(|at| alarm.is_none_or(|a| at < a))
        {
            self.alarms.reset(live, *alarm, needed);
            *alarm = needed;
        }
        let has_ready = queue.has_ready();
        drop(guard);
        if has_ready {
            live.wake_next_poll();
        }
        Ok(output)
    }

    /// Changes a queue's settings or tags, wholly or not at all.
    pub(crate) fn redefine(
        &self,
        live: &Arc<LiveQueue>,
        edit: impl FnOnce(&mut Definition, Timestamp) -> Result<()>,
    ) -> Result<()> {
        self.with(live, |queue, now| {
            let mut definition = queue.definition().clone();
            edit(&mut definition, now)?;
            if let growth @ 1.. =
                definition.footprint().saturating_sub(queue.definition().footprint())
            {
                self.stored.admit(growth)?;
            }
            queue.redefine(definition, now);
            Ok(())
        })?
    }

    /// Answers a queue's alarm, which has been taken off the list.
    pub(super) fn wake(&self, live: &Arc<LiveQueue>) {
        if let Some(state) = live.state.lock().as_mut() {
            self.alarms.reset(live, state.alarm.take(), None);
        }
        if self.with(live, |queue, _| queue.running_task().is_some()) == Ok(true) {
            self.run_move_task(live);
        }
    }

    /// Ends a queue and its polls. The caller drops what is returned outside its own locks.
    pub(super) fn close(&self, live: &Arc<LiveQueue>) -> Option<Queue> {
        let State { queue, alarm, counted } = live.state.lock().take()?;
        self.stored.resize(counted, 0);
        self.alarms.reset(live, alarm, None);
        live.available.notify_waiters();
        Some(queue)
    }
}
