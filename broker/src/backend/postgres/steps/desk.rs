//! Where requests are handed in.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::requests::{Desk, Poll, Receipts, Sends, Tell};
use super::step::ForwardRow;
use super::worker::{Shared, give_back};
use crate::backend::Wait;
use crate::backend::postgres::database::{Database, unavailable};
use crate::error::Result;
use crate::model::counts::Counts;
use crate::model::definition::Definition;
use crate::model::memo::fingerprint_of_send;
use crate::model::message::{Accepted, Content, Delivery, Placement};
use crate::model::receipt::{QueueId, Receipt, ReceiptError, Settlement};
use crate::model::receive::{ReceiveError, ReceiveRequest};

type Received = Result<Vec<Delivery>, ReceiveError>;

pub(in crate::backend::postgres) struct Desks {
    shared: Arc<Shared>,
    polls: AtomicU64,
    runtime: Handle,
}

impl Desks {
    pub(crate) fn new(database: Arc<Database>) -> Self {
        let (desks, verdicts, news, has_news) = Default::default();
        let (node, forwards) = (fastrand::i64(1..), ForwardRow::all(&database.options.forwards));
        let shared = Arc::new(Shared { database, node, forwards, desks, verdicts, news, has_news });
        Self { shared, polls: AtomicU64::new(0), runtime: Handle::current() }
    }

    fn at_desk<T>(&self, queue: QueueId, act: impl FnOnce(&mut Desk) -> T) -> T {
        let (mut desks, mut is_new) = (self.shared.desks.lock(), false);
        let desk = desks.entry(queue).or_insert_with(|| {
            is_new = true;
            Desk::default()
        });
        let (output, bell) = (act(desk), desk.bell.clone());
        drop(desks);
        match is_new {
            true => drop(self.runtime.spawn(self.shared.clone().work(queue, bell))),
            false => bell.notify_one(),
        }
        output
    }

    async fn ask<T>(&self, queue: QueueId, hand_in: impl FnOnce(&mut Desk, Tell<T>)) -> Result<T> {
        let (_place, (tell, told)) = (self.shared.database.admit()?, oneshot::channel());
        self.at_desk(queue, |desk| hand_in(desk, tell));
        told.await.map_err(|_| unavailable())?
    }

    pub(crate) async fn send(
        &self,
        queue: &Definition,
        messages: Vec<(Content, Placement)>,
    ) -> Result<Vec<Accepted>> {
        let now = self.shared.database.options.clock.timestamp();
        let mark = |(content, placement)| {
            let fingerprint = fingerprint_of_send(&content, queue, now);
            (content, placement, fingerprint)
        };
        let messages = messages.into_iter().map(mark).collect();
        self.ask(queue.id, |desk, tell| desk.new.sends.push_back(Sends { messages, tell })).await
    }

    pub(crate) async fn settle(
        &self,
        queue: QueueId,
        all: &[(Receipt, Settlement)],
    ) -> Result<Vec<Result<(), ReceiptError>>> {
        let receipts = all
            .iter()
            .filter(|(it, _)| it.queue == queue)
            .map(|&(it, how)| (it, Some(how)))
            .collect();
        let mut verdicts = self
            .ask(queue, |desk, tell| desk.new.receipts.push_back(Receipts { receipts, tell }))
            .await?
            .into_iter();
        let verdict = |(receipt, _): &(Receipt, _)| {
            (receipt.queue == queue).then(|| verdicts.next()).flatten()
        };
        Ok(all.iter().map(verdict).map(|it| it.unwrap_or(Err(ReceiptError::OtherQueue))).collect())
    }

    /// This also lets happen whatever is due in the queue.
    pub(crate) async fn count(&self, queue: QueueId) -> Result<Counts> {
        self.ask(queue, |desk, tell| desk.new.counts.push(tell)).await
    }

    /// The same, with nobody waiting for the end.
    pub(crate) fn catch_up(&self, queue: QueueId) {
        self.at_desk(queue, |desk| desk.new.counts.push(oneshot::channel().0));
    }

    pub(crate) async fn receive(
        &self,
        queue: QueueId,
        request: &ReceiveRequest,
        wait: Wait<'_>,
    ) -> Result<Received> {
        let _place = wait.time.is_zero().then(|| self.shared.database.admit()).transpose()?;
        let (number, (tell, told)) =
            (self.polls.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let may_park = Arc::new(AtomicBool::new(!wait.time.is_zero()));
        let poll = Poll { request: request.clone(), may_park: may_park.clone(), tell };
        self.at_desk(queue, |desk| desk.new.polls.insert(number, poll));
        let mut polling = Polling {
            desks: self,
            queue,
            number,
            may_park,
            told,
            can_give_back: request.attempt_id.is_none(),
            is_over: false,
        };
        let answer = tokio::select! {
            biased;
            answer = &mut polling.told => answer,
            () = wait.over(&self.shared.database.options.clock) => match polling.unpark() {
                true => return Ok(Ok(Vec::new())),
                // A step is under way, or it has not had its one try yet.
                false => (&mut polling.told).await,
            },
        };
        polling.is_over = true;
        let received = answer.map_err(|_| unavailable())??;
        // Thousands of polls can have parked before the buffers were full.
        if let (Ok(deliveries @ [_, ..]), Err(full)) =
            (received.as_deref(), wait.buffers.check_not_full())
        {
            polling.give_back(deliveries);
            return Err(full);
        }
        Ok(received)
    }

    pub(crate) fn wake(&self, queue: QueueId) {
        if let Some(desk) = self.shared.desks.lock().get_mut(&queue) {
            desk.is_woken = true;
            desk.bell.notify_one();
        }
    }

    /// The queues with parked polls, each with the version that they have seen.
    pub(crate) fn awaited(&self) -> Vec<(QueueId, i64)> {
        let desks = self.shared.desks.lock();
        desks
            .iter()
            .filter(|(_, desk)| !desk.parked.is_empty())
            .map(|(&queue, desk)| (queue, desk.version))
            .collect()
    }

    /// Waits until other nodes have polls to wake. Cancel safe.
    pub(crate) async fn news(&self) -> BTreeSet<QueueId> {
        self.shared.has_news.notified().await;
        std::mem::take(&mut self.shared.news.lock())
    }
}

/// A poll that, if it is dropped, leaves its desk and gives back what it was handed.
struct Polling<'a> {
    desks: &'a Desks,
    queue: QueueId,
    number: u64,
    may_park: Arc<AtomicBool>,
    told: oneshot::Receiver<Result<Received>>,
    can_give_back: bool,
    is_over: bool,
}

impl Polling<'_> {
    /// Says whether it was parked. It will not be again.
    fn unpark(&self) -> bool {
        self.may_park.store(false, Ordering::Relaxed);
        self.desks.at_desk(self.queue, |desk| desk.parked.remove(&self.number).is_some())
    }

    fn give_back(&self, deliveries: &[Delivery]) {
        if self.can_give_back && !deliveries.is_empty() {
            self.desks.at_desk(self.queue, |desk| give_back(desk, deliveries));
        }
    }
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        if !self.is_over && !self.unpark() {
            self.desks.at_desk(self.queue, |desk| desk.new.polls.remove(&self.number));
            self.told.close();
            if let Ok(Ok(Ok(unseen))) = self.told.try_recv() {
                self.give_back(&unseen);
            }
        }
    }
}

impl fmt::Debug for Desks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Desks").finish_non_exhaustive()
    }
}
