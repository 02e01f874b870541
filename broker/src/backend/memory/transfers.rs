//! Messages on their way from one queue to another.
//!
//! The two queues are never locked together, since each can be the other's dead-letter queue. If
//! the destination is deleted in between, the message counts as having arrived just before that.

use std::sync::Arc;

use parking_lot::Mutex;

use super::catalog::Catalog;
use super::journal::Entry;
use super::live_queue::LiveQueue;
use super::queue::{Queue, ReceiveConditions, WorkLimit};
use super::resources::Resources;
use crate::error::Result;
use crate::model::forwards::Route;
use crate::model::message::{Accepted, Delivery};
use crate::model::name::QueueName;
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::model::time::Timestamp;

type Taken = Result<Vec<Delivery>, ReceiveError>;

#[derive(Debug)]
pub(super) struct Transfers {
    catalog: Arc<Catalog>,
    resources: Arc<Resources>,
    /// Held while messages are between two queues, so that they arrive in the order they left.
    in_order: Mutex<()>,
}

impl Transfers {
    pub(super) fn new(catalog: Arc<Catalog>, resources: Arc<Resources>) -> Self {
        Self { catalog, resources, in_order: Mutex::new(()) }
    }

    /// Receives from a queue, and dead-letters what has been received too often.
    pub(super) async fn receive(
        &self,
        live: &Arc<LiveQueue>,
        request: &ReceiveRequest,
    ) -> Result<Taken> {
        let mut taken = self.try_receive(live, request, WorkLimit::short()).await?;
        loop {
            if let Some(taken) = taken {
                return Ok(taken);
            }
            let _one_at_a_time = live.long_run.lock().await;
            self.resources.give_way().await;
            taken = self.try_receive(live, request, self.resources.work_limit()).await?;
        }
    }

    /// `None` if the limit was spent on dead letters alone.
    async fn try_receive(
        &self,
        live: &Arc<LiveQueue>,
        request: &ReceiveRequest,
        work: WorkLimit,
    ) -> Result<Option<Taken>> {
        let is_refused = self.are_dead_letters_refused(live) == Some(true);
        let receive = |queue: &mut Queue, now| {
            let redrive = queue.settings().redrive.as_ref().filter(|_| !is_refused);
            let target = redrive.and_then(|policy| self.dead_letter_route(&policy.target));
            let conditions = ReceiveConditions {
                dead_letter: target.is_some().then_some(work),
                remember_attempt: request.attempt_id.is_some() && self.resources.has_room_for(1),
            };
            let taken = queue.receive(request, conditions, now);
            let stopped_short = taken.as_ref().is_ok_and(Vec::is_empty) && queue.has_ready();
            ((!stopped_short).then_some(taken), target.filter(|_| queue.has_dead_letters()))
        };
        let (taken, target) = live.when_current(receive).await?;
        if let Some((home, copies)) = target {
            let _in_order = self.in_order.lock();
            let (letters, departure) =
                live.with(|queue, _| (queue.take_dead_letters(), live.take_entries(queue)))?;
            for copy in copies.iter().filter_map(|name| self.catalog.find(name)) {
                self.arrive(&copy, Vec::new(), |queue, now| {
                    letters.iter().for_each(|it| queue.accept_moved(it.content.clone(), now));
                });
            }
            self.arrive(&home, departure, |queue, now| {
                letters.into_iter().for_each(|letter| queue.accept_dead_letter(letter, now));
            });
        }
        Ok(taken)
    }

    /// It locks one queue after the other, so it cannot be part of the receive.
    fn are_dead_letters_refused(&self, live: &LiveQueue) -> Option<bool> {
        let source = live.definition()?;
        let target = self.catalog.find(&source.settings.redrive.as_ref()?.target)?;
        Some(
            !target
                .definition()?
                .takes_dead_letters_of(&source.name, &self.catalog.options.account),
        )
    }

    /// Where dead letters go, and their copies. `None` keeps them where they are: their queue is
    /// gone, or there is no room for copies.
    fn dead_letter_route(&self, target: &QueueName) -> Option<(Arc<LiveQueue>, Vec<QueueName>)> {
        let named = self.catalog.find(target)?;
        let Some(Route { home, copies }) = self.catalog.options.forwards.route(target) else {
            return Some((named, Vec::new()));
        };
        (copies.is_empty() || self.resources.has_room_for(1))
            .then(|| (self.catalog.find(&home).unwrap_or(named), copies))
    }

    pub(super) fn take_out(
        &self,
        source: &Arc<LiveQueue>,
        message: Accepted,
        destination: Option<&Arc<LiveQueue>>,
    ) -> Result<bool> {
        let Some(destination) = destination else {
            return source.with(|queue, now| queue.take_out(message, now).is_some());
        };
        let _in_order = self.in_order.lock();
        let taken = source
            .with(|queue, now| Some((queue.take_out(message, now)?, source.take_entries(queue))))?;
        let Some((content, departure)) = taken else { return Ok(false) };
        self.arrive(destination, departure, |queue, now| queue.accept_moved(content, now));
        Ok(true)
    }

    /// Runs an operation on a queue's move tasks, while none of their messages is on its way. A
    /// running task has a turn first, so that a short one is seen to end at once.
    pub(super) fn with_tasks<T>(
        &self,
        source: &Arc<LiveQueue>,
        operation: impl FnOnce(&mut Queue, Timestamp) -> T,
    ) -> Result<T> {
        self.run_move_task(source);
        let _in_order = self.in_order.lock();
        source.with(operation)
    }

    /// Moves some of what the queue's running task is due to move, and says whether more may be due.
    pub(super) fn run_move_task(&self, source: &Arc<LiveQueue>) -> bool {
        let (_in_order, mut work) = (self.in_order.lock(), self.resources.work_limit());
        while !work.is_spent() {
            let due = source.with(|queue, now| {
                if queue.is_behind() {
                    return None;
                }
                let find = |name: &QueueName| self.catalog.find(name);
                let due = queue.take_due_move(now, &mut work, find)?;
                Some((due, source.take_entries(queue)))
            });
            let Ok(Some(((content, destination), departure))) = due else { break };
            self.arrive(&destination, departure, |queue, now| queue.accept_moved(content, now));
        }
        work.is_spent()
    }

    /// Ends a transfer. Its departure and arrival are stored as one, so that a crash leaves each
    /// message in exactly one queue.
    fn arrive(
        &self,
        destination: &Arc<LiveQueue>,
        mut departure: Vec<Entry>,
        accept: impl FnOnce(&mut Queue, Timestamp),
    ) {
        if destination.with_carried(&mut departure, accept).is_err() {
            self.resources.record(departure);
        }
    }
}
