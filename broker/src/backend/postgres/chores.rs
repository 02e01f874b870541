//! Runs move tasks, and deletes what has expired or was purged. Every node does, in short turns
//! that a lock keeps apart, so none has to be chosen and none is missed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};

use super::code::Parameters;
use super::database::{Database, column, only};
use super::rows::{TaskRow, id_of};
use super::steps::Desks;
use crate::error::Result;
use crate::model::definition::Definition;
use crate::model::move_task::MoveTask;
use crate::model::receipt::QueueId;

/// How soon a task goes on after the node that ran it has died.
const MOVE_INTERVAL: Duration = Duration::from_secs(3);
/// A paced task moves what has fallen due this often at most.
const SHORTEST_MOVE_PAUSE: Duration = Duration::from_millis(20);
const TIDY_INTERVAL: Duration = Duration::from_secs(5);
/// This only frees the space: a step never delivers or counts what has expired.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Chores {
    database: Arc<Database>,
    pub(super) task_started: Notify,
    /// How far a test had moved the clock when all due moves were last made.
    caught_up: Mutex<Duration>,
}

impl Chores {
    pub(super) fn new(database: Arc<Database>) -> Self {
        Self { database, task_started: Notify::new(), caught_up: Mutex::default() }
    }

    pub(super) async fn move_turn(&self, queue: i64) -> Result<()> {
        self.database.call("move_turn", &[&queue, &self.database.time()]).await.map(drop)
    }

    /// Gives each task that is due a turn, and says how soon the next is. Zero means at once.
    async fn move_round(&self) -> Result<Duration> {
        self.database.check_up()?;
        let mut next = MOVE_INTERVAL;
        for task in self.database.call("due_moves", &[&self.database.time()]).await? {
            match u64::try_from(column::<i64>(&task, 1)?) {
                Ok(due_in @ 1..) => {
                    next = next.min(Duration::from_millis(due_in).max(SHORTEST_MOVE_PAUSE))
                }
                _ => {
                    self.move_turn(column(&task, 0)?).await?;
                    next = Duration::ZERO;
                }
            }
        }
        Ok(next)
    }

    /// A test that has moved the clock expects its next request to find the moves made.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let skipped = self.database.options.clock.skipped();
        if !skipped.is_zero() {
            let mut caught_up = self.caught_up.lock().await;
            while *caught_up < skipped && self.move_round().await?.is_zero() {}
            *caught_up = skipped.max(*caught_up);
        }
        Ok(())
    }

    pub(super) async fn run_moves(&self) -> Infallible {
        loop {
            let began = self.database.options.clock.end_of(Duration::ZERO);
            let pause = self.move_round().await.unwrap_or(MOVE_INTERVAL);
            tokio::select! {
                biased;
                () = self.task_started.notified() => {}
                () = self.database.options.clock.wait_for(began.after(pause)) => {}
            }
        }
    }

    pub(super) async fn run_tidying(&self, desks: &Desks) -> Infallible {
        let mut next_expiry = Instant::now();
        loop {
            sleep(TIDY_INTERVAL).await;
            // A failure is logged, and the next round tries again.
            while self.database.check_up().is_ok() && self.tidy().await == Ok(true) {}
            if self.database.check_up().is_ok() && Instant::now() >= next_expiry {
                while self.expire(desks).await == Ok(true) {}
                next_expiry = Instant::now() + EXPIRY_INTERVAL;
            }
        }
    }

    async fn tidy(&self) -> Result<bool> {
        self.database.value("tidy", &[&self.database.time()]).await
    }

    async fn expire(&self, desks: &Desks) -> Result<bool> {
        let queues: Vec<i64> =
            self.database.value("due_expiries", &[&self.database.time()]).await?;
        for queue in &queues {
            desks.count(QueueId(queue.cast_unsigned())).await?;
        }
        Ok(!queues.is_empty())
    }

    /// A running task has a turn first, so that a short one is seen to end at once.
    pub(super) async fn tasks(
        &self,
        source: &Definition,
        function: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<MoveTask>> {
        self.move_turn(id_of(source.id)).await?;
        let result = self.database.call(function, parameters).await?;
        let found = self.database.rows_in("move_task", only(&result)?, 0)?;
        found.into_iter().map(TaskRow::into_task).collect()
    }
}
