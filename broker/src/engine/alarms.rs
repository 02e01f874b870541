//! One task that sleeps until the next time that any queue has asked for. Nothing ticks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Engine, LiveQueue};
use crate::clock::{Clock, Timestamp};
use crate::model::receipt::QueueId;

#[derive(Debug, Default)]
pub(super) struct Alarms {
    set: Mutex<BTreeMap<(Timestamp, QueueId), Arc<LiveQueue>>>,
    changed: Notify,
    has_keeper: AtomicBool,
}

impl Alarms {
    pub(super) fn reset(
        &self,
        queue: &Arc<LiveQueue>,
        old: Option<Timestamp>,
        new: Option<Timestamp>,
    ) {
        let mut set = self.set.lock();
        if let Some(at) = old {
            set.remove(&(at, queue.id));
        }
        if let Some(at) = new {
            if set.first_key_value().is_none_or(|(&(first, _), _)| at < first) {
                self.interrupt();
            }
            set.insert((at, queue.id), queue.clone());
        }
    }

    /// Makes the keeper look again at what it waits for.
    pub(super) fn interrupt(&self) {
        self.changed.notify_one();
    }

    fn first(&self) -> Option<(Timestamp, Arc<LiveQueue>)> {
        self.set.lock().first_key_value().map(|(&(at, _), queue)| (at, queue.clone()))
    }
}

/// The task that keeps the alarms. It ends with its broker, or with its runtime.
struct Keeper {
    engine: Weak<Engine>,
    alarms: Arc<Alarms>,
    clock: Clock,
}

impl Keeper {
    async fn run(self) {
        while let Some(engine) = self.engine.upgrade() {
            let next = match self.alarms.first() {
                Some((at, queue)) if at <= self.clock.timestamp() => {
                    engine.wake(&queue);
                    if let Some(journal) = engine.journal.clone() {
                        // An unpaced move task would otherwise outrun the disk.
                        drop(engine);
                        let _requests_report_a_failure = journal.keep_up().await;
                    }
                    tokio::task::coop::consume_budget().await;
                    continue;
                }
                other => other.map(|(at, _)| at),
            };
            drop(engine);
            tokio::select! {
                biased;
                () = self.alarms.changed.notified() => {}
                () = self.clock.sleep_until(next.unwrap_or_default()), if next.is_some() => {}
            }
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.alarms.has_keeper.store(false, Ordering::Release);
    }
}

impl Engine {
    /// Starts the keeper unless it runs. Each request calls this, so that a broker can be made
    /// outside a runtime, and can outlive the runtime of one test.
    pub(crate) fn keep_time(self: &Arc<Self>) {
        let has_keeper = &self.alarms.has_keeper;
        if !has_keeper.load(Ordering::Acquire) && !has_keeper.swap(true, Ordering::AcqRel) {
            let (alarms, clock) = (self.alarms.clone(), self.clock.clone());
            tokio::spawn(Keeper { engine: Arc::downgrade(self), alarms, clock }.run());
        }
    }

    /// Answers the alarms that a clock moved by hand has skipped. Its next request expects that
    /// done, and may come before the keeper has had a turn.
    pub(crate) fn catch_up(&self) {
        if self.clock.skipped().is_zero() {
            return;
        }
        let now = self.clock.timestamp();
        while let Some((_, queue)) = self.alarms.first().filter(|&(at, _)| at <= now) {
            self.wake(&queue);
        }
    }
}
