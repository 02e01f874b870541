//! One task that sleeps until the first alarm, or until messages need repacking. Nothing ticks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::catalog::Catalog;
use super::live_queue::{LiveQueue, Rung};
use super::resources::Resources;
use super::transfers::Transfers;

/// Its task ends with it, or with the runtime.
#[derive(Debug)]
pub(super) struct Timer {
    shared: Arc<Shared>,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
}

#[derive(Debug)]
struct Shared {
    resources: Arc<Resources>,
    catalog: Arc<Catalog>,
    transfers: Arc<Transfers>,
    has_task: AtomicBool,
}

impl Timer {
    pub(super) fn new(
        resources: Arc<Resources>,
        catalog: Arc<Catalog>,
        transfers: Arc<Transfers>,
    ) -> Self {
        let shared = Shared { resources, catalog, transfers, has_task: AtomicBool::new(false) };
        Self { shared: Arc::new(shared), task: Mutex::new(None) }
    }

    /// Starts the task unless it runs. Each request calls this, so that a broker can be made
    /// outside a runtime, and can outlive the runtime of one test.
    pub(super) fn start(&self) {
        let has_task = &self.shared.has_task;
        if !has_task.load(Ordering::Acquire) && !has_task.swap(true, Ordering::AcqRel) {
            let task = tokio::spawn(Task(self.shared.clone()).run());
            *self.task.lock() = Some(AbortOnDropHandle::new(task));
        }
    }

    /// Answers the alarms that a clock moved by hand has skipped. Its next request expects that
    /// done, and may come before the task has had a turn.
    pub(super) fn catch_up(&self) {
        let (clock, alarms) = (&self.shared.resources.clock, &self.shared.catalog.alarms);
        if clock.skipped().is_zero() {
            return;
        }
        let now = clock.timestamp();
        while let Some((_, queue)) = alarms.first().filter(|&(at, _)| at <= now) {
            self.shared.wake(&queue);
        }
    }
}

impl Shared {
    /// Says whether the queue has more to do at once.
    fn wake(&self, queue: &Arc<LiveQueue>) -> bool {
        match queue.ring() {
            Ok(Rung::Behind) => true,
            Ok(Rung::Moving) => self.transfers.run_move_task(queue),
            Ok(Rung::Done) | Err(_) => false,
        }
    }

    async fn answer_alarms(&self) {
        let (clock, alarms) = (&self.resources.clock, &self.catalog.alarms);
        loop {
            let next = match alarms.first() {
                Some((at, queue)) if at <= clock.timestamp() => {
                    if self.wake(&queue) {
                        self.resources.give_way().await;
                    } else if let Some(journal) = &self.resources.journal {
                        let _requests_report_a_failure = journal.keep_up().await;
                    }
                    tokio::task::coop::consume_budget().await;
                    continue;
                }
                other => other.map(|(at, _)| at),
            };
            tokio::select! {
                biased;
                () = alarms.first_changed() => {}
                () = clock.sleep_until(next.unwrap_or_default()), if next.is_some() => {}
            }
        }
    }

    async fn repack_when_needed(&self) {
        loop {
            self.resources.holes.too_many(&self.resources.memory).await;
            let catalog = self.catalog.clone();
            let repack = move || catalog.list("", "", usize::MAX).iter().for_each(|it| it.repack());
            let _done_or_shutting_down = tokio::task::spawn_blocking(repack).await;
        }
    }
}

struct Task(Arc<Shared>);

impl Task {
    async fn run(self) {
        tokio::join!(self.0.answer_alarms(), self.0.repack_when_needed());
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.has_task.store(false, Ordering::Release);
    }
}
