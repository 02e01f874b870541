//! The task that runs a queue's steps, for as long as any request waits for that queue.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::requests::{Desk, Receipts, Requests};
use super::step::{self, Outcome};
use crate::backend::postgres::database::Database;
use crate::error::Error;
use crate::model::message::Delivery;
use crate::model::receipt::QueueId;
use crate::model::receive::ReceiveError;

/// A verdict that is forgotten costs its queue one more step.
const MAX_VERDICTS: usize = 100_000;
const LONGEST_NAP: Duration = Duration::from_secs(3600);

pub(super) struct Shared {
    pub(super) database: Arc<Database>,
    /// What tells this node from the others. It is never 0.
    pub(super) node: i64,
    pub(super) forwards: Vec<step::ForwardRow>,
    /// A queue has a worker exactly while it has a desk.
    pub(super) desks: Mutex<HashMap<QueueId, Desk>>,
    pub(super) verdicts: Mutex<HashMap<QueueId, step::Verdict>>,
    /// The queues that other nodes should be told about.
    pub(super) news: Mutex<BTreeSet<QueueId>>,
    pub(super) has_news: Notify,
}

pub(super) fn give_back(desk: &mut Desk, deliveries: &[Delivery]) {
    let receipts = deliveries.iter().map(|it| (it.receipt, None)).collect();
    desk.new.receipts.push_back(Receipts { receipts, tell: oneshot::channel().0 });
}

impl Shared {
    pub(super) async fn work(self: Arc<Self>, queue: QueueId, bell: Arc<Notify>) {
        let clock = &self.database.options.clock;
        let mut due = clock.end_of(LONGEST_NAP);
        loop {
            let has_work = {
                let mut desks = self.desks.lock();
                match desks.get(&queue) {
                    Some(desk) if desk.has_work() || !desk.parked.is_empty() => desk.has_work(),
                    _ => return drop(desks.remove(&queue)),
                }
            };
            if has_work {
                let began = clock.end_of(Duration::ZERO);
                due = began.after(self.step(queue).await.unwrap_or(LONGEST_NAP).min(LONGEST_NAP));
                continue;
            }
            tokio::select! {
                biased;
                () = bell.notified() => {}
                () = clock.wait_for(due) => self.at_desk(queue, |desk| desk.is_woken = true),
            }
        }
    }

    fn at_desk<T>(&self, queue: QueueId, act: impl FnOnce(&mut Desk) -> T) -> T {
        act(self.desks.lock().entry(queue).or_default())
    }

    /// Gives the time until the queue changes by itself.
    async fn step(&self, queue: QueueId) -> Option<Duration> {
        // More requests can join while this waits for a connection.
        let session = self.database.session().await;
        let mut requests = self.at_desk(queue, Desk::take);
        let verdict = self.verdicts.lock().get(&queue).copied().unwrap_or_default();
        let outcome = async {
            step::run(&mut session?, queue, self.node, &self.forwards, verdict, &requests).await
        };
        let mut outcome = match outcome.await {
            Ok(outcome) => outcome,
            Err(error) => {
                self.fail(queue, requests, &error);
                return None;
            }
        };
        if let Some(verdict) = outcome.verdict {
            let mut verdicts = self.verdicts.lock();
            if verdicts.len() >= MAX_VERDICTS {
                verdicts.clear();
            }
            verdicts.insert(queue, verdict);
        }
        if outcome.is_news {
            self.news.lock().insert(queue);
            self.has_news.notify_one();
        }
        let due_in = outcome.due_in;
        // A message matters more than its acknowledgement, so polls come first.
        self.at_desk(queue, |desk| {
            answer_polls(desk, &mut requests, &mut outcome);
            // A step reveals, delays or expires only so many, and counts wait for the rest.
            if due_in == Some(Duration::ZERO) {
                desk.new.counts.append(&mut requests.counts);
            }
        });
        outcome.answer(&mut requests);
        due_in
    }

    /// Those that came meanwhile fail too, so that none waits through one failure after another.
    fn fail(&self, queue: QueueId, requests: Requests, error: &Error) {
        let (new, polls) = self.at_desk(queue, |desk| {
            (std::mem::take(&mut desk.new), std::mem::take(&mut desk.parked))
        });
        for requests in [requests, new, Requests { polls, ..Requests::default() }] {
            requests.fail(error);
        }
    }
}

fn answer_polls(desk: &mut Desk, requests: &mut Requests, outcome: &mut Outcome) {
    let (mut results, mut found_all_it_asked) = (outcome.received.drain(..), true);
    for (number, poll) in std::mem::take(&mut requests.polls) {
        let Some(result) = results.next() else {
            desk.new.polls.insert(number, poll);
            continue;
        };
        let is_nothing = result
            .as_ref()
            .map_or_else(|error| *error == ReceiveError::TooManyInFlight, Vec::is_empty);
        found_all_it_asked &= !is_nothing;
        // A retry of its attempt id would ask for the very same messages.
        let can_give_back = poll.request.attempt_id.is_none();
        if is_nothing && poll.may_park.load(Ordering::Relaxed) {
            desk.parked.insert(number, poll);
        } else if let Err(Ok(Ok(unseen))) = poll.tell.send(Ok(result))
            && can_give_back
            && !is_nothing
        {
            give_back(desk, &unseen);
        }
    }
    desk.is_woken |= found_all_it_asked;
    desk.version = outcome.version;
}
