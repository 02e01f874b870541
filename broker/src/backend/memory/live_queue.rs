//! A queue behind its lock, with the polls that wait on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::alarms::Alarms;
use super::journal::Entry;
use super::queue::Queue;
use super::resources::Resources;
use crate::error::{Error, Result};
use crate::model::definition::Definition;
use crate::model::name::QueueName;
use crate::model::receipt::QueueId;
use crate::model::time::Timestamp;

/// One incarnation of a queue. Its polls end with it, even if the name is used again.
#[derive(Debug)]
pub(super) struct LiveQueue {
    pub(super) name: QueueName,
    pub(super) id: QueueId,
    resources: Arc<Resources>,
    alarms: Arc<Alarms<Self>>,
    /// Empty once the queue is deleted.
    state: Mutex<Option<State>>,
    available: Notify,
    caught_up: Notify,
    /// Held by the one receive that is working through a long run of dead letters.
    pub(super) long_run: tokio::sync::Mutex<()>,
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

/// What is left to do after an alarm.
pub(super) enum Rung {
    Behind,
    Moving,
    Done,
}

impl LiveQueue {
    pub(super) fn new(
        mut queue: Queue,
        resources: Arc<Resources>,
        alarms: Arc<Alarms<Self>>,
    ) -> Arc<Self> {
        if resources.journal.is_some() {
            queue.start_recording();
        }
        let live = Arc::new(Self {
            name: queue.definition().name.clone(),
            id: queue.definition().id,
            resources,
            alarms,
            state: Mutex::new(Some(State { queue, alarm: None, counted: 0 })),
            available: Notify::new(),
            caught_up: Notify::new(),
            long_run: tokio::sync::Mutex::new(()),
            is_awaited: AtomicBool::new(false),
        });
        let _counted_and_alarm_set = live.with(|_, _| ());
        live
    }

    /// `None` once the queue is deleted.
    pub(super) fn definition(&self) -> Option<Arc<Definition>> {
        self.state.lock().as_ref().map(|state| state.queue.definition().clone())
    }

    pub(super) fn take_entries(&self, queue: &mut Queue) -> Vec<Entry> {
        queue.take_events().into_iter().map(|event| (self.id, event)).collect()
    }

    /// Resolves when a receive is worth another try. Make it before the try that finds nothing.
    pub(super) fn worth_a_try(&self) -> Notified<'_> {
        self.available.notified()
    }

    pub(super) fn note_parked_poll(&self) {
        self.is_awaited.store(true, Ordering::Relaxed);
    }

    /// A message matters more than its acknowledgement, so a send gives way to the poll that it woke.
    pub(super) async fn let_woken_poll_answer(&self) {
        if self.is_awaited.swap(false, Ordering::Relaxed) {
            tokio::task::yield_now().await;
        }
    }

    /// Wakes one poll. Its own receive wakes the next, for as long as there are messages.
    pub(super) fn wake_next_poll(&self) {
        self.available.notify_one();
    }

    /// Runs a request's operation, once all that is due in the queue has happened.
    pub(super) async fn when_current<T>(
        self: &Arc<Self>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        let mut operation = Some(operation);
        loop {
            let caught_up = self.caught_up.notified();
            let attempt = |queue: &mut Queue, now| {
                operation.take_if(|_| !queue.is_behind()).map(|operation| operation(queue, now))
            };
            match self.with(attempt)? {
                Some(output) => return Ok(output),
                None => caught_up.await,
            }
        }
    }

    /// The timer's turn. It alone works on a queue that is behind, so requests add nothing to the pace.
    pub(super) fn ring(self: &Arc<Self>) -> Result<Rung> {
        if let Some(state) = self.state.lock().as_mut() {
            self.alarms.reset(self.id, self, state.alarm.take(), None);
        }
        self.with(|queue, now| {
            if queue.is_behind() {
                queue.advance(now);
            }
            if queue.is_behind() {
                return Rung::Behind;
            }
            self.caught_up.notify_waiters();
            if queue.running_task().is_some() { Rung::Moving } else { Rung::Done }
        })
    }

    /// Runs one operation at once, even if the queue is behind.
    pub(super) fn with<T>(
        self: &Arc<Self>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        self.with_carried(&mut Vec::new(), operation)
    }

    /// Like [`with`](Self::with), and stores another queue's events in the same transaction.
    pub(super) fn with_carried<T>(
        self: &Arc<Self>,
        carried: &mut Vec<Entry>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        let Resources { clock, memory, holes, .. } = &*self.resources;
        let mut guard = self.state.lock();
        let State { queue, alarm, counted } = guard.as_mut().ok_or_else(Error::no_such_queue)?;
        let now = clock.timestamp();
        if !queue.is_behind() {
            queue.advance(now);
        }
        let output = operation(queue, now);

        // Still under the lock, so that the store sees a queue's events in the order they happened.
        let events = self.take_entries(queue);
        if !events.is_empty() || !carried.is_empty() {
            self.resources.record(carried.drain(..).chain(events));
        }
        memory.resize(std::mem::replace(counted, queue.footprint()), *counted);
        holes.add(queue.take_freed(), memory);

        // An alarm that rings early is harmless, so a busy queue rarely has to move its own.
        // None is set in the past, where a bulk job would keep others from their turns.
        let needed = queue.next_wakeup().map(|at| at.max(now));
        if needed.is_some_and(|at| alarm.is_none_or(|set| at < set)) {
            self.alarms.reset(self.id, self, *alarm, needed);
            *alarm = needed;
        }
        let has_ready = queue.has_ready();
        drop(guard);
        if has_ready {
            self.wake_next_poll();
        }
        Ok(output)
    }

    /// Moves every message to fresh memory, with the lock held for a short while at a time. This blocks.
    pub(super) fn repack(&self) {
        let mut next = Some(0);
        while let Some(from) = next {
            let mut guard = self.state.lock();
            next = guard.as_mut().and_then(|state| state.queue.repack(from));
            MutexGuard::unlock_fair(guard);
        }
    }

    /// Ends the queue and its polls. The caller drops what is returned outside its own locks.
    pub(super) fn close(self: &Arc<Self>) -> Option<Queue> {
        let State { queue, alarm, counted } = self.state.lock().take()?;
        self.resources.memory.resize(counted, 0);
        self.alarms.reset(self.id, self, alarm, None);
        self.available.notify_waiters();
        self.caught_up.notify_waiters();
        Some(queue)
    }
}
