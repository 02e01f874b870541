//! Tasks that move messages out of a dead-letter queue, at a set pace.

use uuid::Uuid;

use super::event::Event;
use super::state::Queue;
use super::work_limit::WorkLimit;
use crate::model::message::{Content, Message, Progress};
use crate::model::move_task::{MoveTask, TaskStatus};
use crate::model::name::QueueName;
use crate::model::quota::{LONGEST_TASK, TASKS_KEPT};
use crate::model::receipt::Key;
use crate::model::time::Timestamp;

impl Queue {
    /// The latest tasks, newest first. Only the first can be running.
    pub(crate) fn move_tasks(&self) -> &[MoveTask] {
        &self.move_tasks
    }

    pub(crate) fn running_task(&self) -> Option<&MoveTask> {
        self.move_tasks.first().filter(|task| task.status == TaskStatus::Running)
    }

    pub(super) fn next_move_at(&self) -> Option<Timestamp> {
        self.running_task().map(MoveTask::next_move_at)
    }

    /// Starts a task for the messages that are visible or in flight now, unless one is running.
    pub(crate) fn start_move_task(
        &mut self,
        destination: Option<QueueName>,
        per_second: Option<u32>,
        now: Timestamp,
    ) -> Option<Uuid> {
        if self.running_task().is_some() {
            return None;
        }
        let (id, counts) = (self.new_id(), self.counts());
        let to_move = (counts.visible + counts.in_flight) as u64;
        let task = MoveTask {
            id,
            destination,
            per_second,
            started_at: now,
            status: if to_move == 0 { TaskStatus::Completed } else { TaskStatus::Running },
            moved: 0,
            to_move,
            keys: 0..self.next_key,
            paced_from: (now, 0),
        };
        self.move_tasks.truncate(TASKS_KEPT - 1);
        self.move_tasks.insert(0, task);
        self.record_tasks();
        Some(id)
    }

    pub(crate) fn end_move_task(&mut self, status: TaskStatus) {
        if let Some(task) = self.move_tasks.first_mut() {
            task.status = status;
            self.record_tasks();
        }
    }

    fn record_tasks(&mut self) {
        self.backlog.events.record(|| Event::TasksChanged(self.move_tasks.clone()));
    }

    /// Takes out the next message that is due to move, with its destination as `find` gives it.
    pub(crate) fn take_due_move<D>(
        &mut self,
        now: Timestamp,
        work: &mut WorkLimit,
        find: impl FnOnce(&QueueName) -> Option<D>,
    ) -> Option<(Content, D)> {
        self.pass_over_others(now, work)?;
        let task = self.running_task()?;
        let (key, destination) = match self.next_move(task, find) {
            Ok(next) => next,
            Err(status) => {
                self.end_move_task(status);
                return None;
            }
        };
        let message = self.backlog.remove(key, now)?;
        work.spend(message.content.footprint());
        let task = self.move_tasks.first_mut()?;
        task.keys.start = key + 1;
        task.moved += 1;
        if task.moved == task.to_move {
            task.status = TaskStatus::Completed;
        }
        self.record_tasks();
        Some((message.content, destination))
    }

    /// Brings a task that is due to its next message or its end, unless the limit is spent first.
    fn pass_over_others(&mut self, now: Timestamp, work: &mut WorkLimit) -> Option<()> {
        let is_due =
            |task: &&mut MoveTask| task.status == TaskStatus::Running && task.next_move_at() <= now;
        let task = self.move_tasks.first_mut().filter(is_due)?;
        for (key, message) in self.backlog.starting_at(task.keys.start) {
            if work.is_spent() {
                return None;
            }
            if !task.keys.contains(&key) || belongs_to(task, message) {
                break;
            }
            task.keys.start = key + 1;
            work.step();
        }
        Some(())
    }

    /// The next message of a task and where it goes, or else how the task ends.
    fn next_move<D>(
        &self,
        task: &MoveTask,
        find: impl FnOnce(&QueueName) -> Option<D>,
    ) -> Result<(Key, D), TaskStatus> {
        if task.next_move_at() > task.started_at + LONGEST_TASK {
            return Err(TaskStatus::OutOfTime);
        }
        let next = self.backlog.starting_at(task.keys.start).next();
        let (key, message) =
            next.filter(|(key, _)| task.keys.contains(key)).ok_or(TaskStatus::Completed)?;
        let source = message.content.extras().source.as_ref();
        let name = task.destination.as_ref().or(source).ok_or(TaskStatus::SourceUnknown)?;
        Ok((key, find(name).ok_or(TaskStatus::DestinationGone)?))
    }
}

/// All do but those that were delayed at its start, and have not been received since.
fn belongs_to(task: &MoveTask, message: &Message) -> bool {
    let Progress { visible_at, delivered_here, .. } = message.progress;
    delivered_here || visible_at <= task.started_at
}
