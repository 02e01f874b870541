//! The steps from an admitted request to its answer. One that has nothing to do returns at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use sqs_rpc_core::Rejection;
use sqs_rpc_core::protocol::{Status, is_pointer, read_timeout};
use sqs_rpc_core::runtime::{Ending, Payload, PayloadError};
use tokio::task::coop::unconstrained;
use tokio::time::{sleep, timeout, timeout_at};

use super::Executor;
use super::durable::{Claim, Records};
use super::supervisor::{reach, run_until_stopped};
use crate::admission::{Rooms, Turn};
use crate::delivery::{
    Answer, Delivery, Event, OUTAGE_DELAYS, Obstacle, RELEASE_DELAYS, Run, Slot, Target,
};
use crate::observe::DeliveryMeters;
use crate::settlement::{Replies, StreamEnd};

/// How long a request that layers have no room for may keep its slot, and the longest single pause.
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a request that was taken ahead waits for a slot. Quick handlers get to it in a fifth of that.
const AHEAD_PATIENCE: Duration = Duration::from_millis(500);
/// How long before its deadline a call stops waiting for the store, unless that is over a quarter of
/// its timeout. It leaves time for a try that hangs, and then to tell the caller.
const LAST_WORD: Duration = Duration::from_secs(6);
const STORE_DOWN: &str = "the server's store is down, or keeps failing";

/// One delivery on its way.
pub(crate) struct Steps<'a> {
    pub(crate) executor: &'a Executor,
    pub(crate) rooms: &'a Rooms,
    pub(crate) replies: &'a Replies,
    pub(crate) delivery: &'a Delivery,
    pub(crate) run: &'a Arc<Run>,
    pub(crate) meters: &'a DeliveryMeters<'a>,
}

/// Why the steps are left before their end.
#[derive(derive_more::From)]
pub(crate) enum Halt {
    End(Event),
    Wait(Obstacle),
}

impl Steps<'_> {
    /// Does `work`, and meanwhile keeps in touch with the caller and watches for a stop.
    pub(crate) async fn supervise<F: Future<Output = Result<Answer, Event>>>(
        &self,
        work: impl FnOnce() -> F,
    ) -> (Event, Option<StreamEnd>) {
        let &Self { executor, delivery, run, .. } = self;
        let deadline = delivery.deadline().filter(|_| executor.cancel_at_deadline);
        let work = async {
            let _at_work = executor.server.at_work.token();
            run_until_stopped(run, deadline, &executor.grace_over, work).await
        };
        match executor.control.as_ref().and_then(|it| it.channel(delivery, self.replies)) {
            Some(channel) => {
                Box::pin(channel.accompany(run, work, &executor.server.stopping)).await
            }
            None => (work.await, None),
        }
    }

    /// Ends the steps of a delayed request that is not due.
    pub(crate) async fn check_due(&self) -> Result<(), Event> {
        let hop = match self.delivery.delay.as_deref() {
            None => return Ok(()),
            Some(Err(problem)) => {
                return Err(self.refuse(Answer::failure(Status::BadRequest, problem)));
            }
            Some(Ok(hop)) => hop,
        };
        let job = hop.later.job_id.as_deref().filter(|_| hop.later.starts_a_day(hop.due_in()));
        let end = match self.executor.server.records.as_ref().zip(job) {
            Some((records, id)) => Box::pin(records.refresh_job(id)).await,
            None => None,
        };
        Err(end.unwrap_or(Event::Early))
    }

    /// Waits until the method's limits allow the request to run.
    pub(crate) async fn wait_for_turn(&self, slot: &mut Slot) -> Result<Turn<'_>, Event> {
        let &Self { rooms, replies, delivery, .. } = self;
        let mut may_hand_back = slot.may_be_ahead() && !rooms.has_limits(delivery);
        let turn = loop {
            let impatience = async {
                Box::pin(sleep(may_hand_back.then_some(AHEAD_PATIENCE)?)).await;
                replies.queue_for_fresh_copies()
            };
            let waiting = async {
                tokio::select! {
                    biased;
                    turn = rooms.turn(delivery, slot) => Ok(turn),
                    Some(queue) = impatience => Err(queue),
                }
            };
            let queue = match self.wait(waiting).await? {
                Ok(turn) => break turn,
                Err(queue) => queue,
            };
            // Handlers have turned slow, and another server may be idle. A release would spend a receive.
            if Box::pin(replies.copy(delivery, Target::OwnQueue, queue)).await.is_ok() {
                return Err(Event::HandedBack);
            }
            may_hand_back = false;
        };
        slot.count(self.executor.hold_bytes(self.delivery));
        turn.ok_or_else(|| self.overloaded("too many requests are waiting for the method"))
    }

    /// It comes before the fetch, since the payload of a job that has ended may be gone.
    pub(crate) async fn claim_job(&self) -> Result<Option<Claim>, Halt> {
        match self.executor.server.records.as_ref().zip(self.delivery.job_id()) {
            Some((records, id)) => {
                let is_once = self.executor.dispatcher.is_once(self.delivery);
                Ok(Some(Box::pin(records.claim_job(id, is_once, self.run)).await??))
            }
            None => Ok(None),
        }
    }

    /// The request with its body from the store, if that is where it is.
    pub(crate) async fn fetch_payload(&self) -> Result<Option<Delivery>, Halt> {
        let message = &self.delivery.message;
        let problem = match &self.executor.server.records {
            None if self.delivery.needs_store() => {
                "the request is a job or has a large body; give the server the same store as its clients".to_owned()
            }
            Some(Records { store, queue, .. }) if is_pointer(message) => {
                match Box::pin(async { Payload::at(store, queue, &message.body)?.read().await }).await {
                    Ok(body) => return Ok(Some(self.delivery.with_body(body))),
                    Err(PayloadError::Store(error)) => return Err(Halt::Wait(error.into())),
                    Err(error @ PayloadError::Missing) => {
                        return Err(Event::Incomplete(error.to_string()).into());
                    }
                    Err(error) => format!("the request cannot be read: {error}"),
                }
            }
            _ => return Ok(None),
        };
        Err(self.refuse(Answer::failure(Status::BadRequest, problem)).into())
    }

    /// Runs the layers, and inside them the claim on an idempotency key and the handler.
    pub(crate) async fn run_handler(
        &self,
        delivery: &Delivery,
        turn: Turn<'_>,
    ) -> Result<Answer, Halt> {
        let Executor { dispatcher, server, sqs, .. } = self.executor;
        let mut paused = Duration::ZERO;
        loop {
            let mut ending = self.meters.run();
            let handled = dispatcher.handle(delivery, server, self.run).await;
            let answer = handled.inspect_err(|_| *ending = Ending::new("waiting"))?;
            if self.run.is_whole(&answer) {
                *ending = answer.ending();
            }
            drop(ending);
            let Some(overload) = answer.overload().filter(|_| !self.may_be_retried()) else {
                turn.end();
                return Ok(answer);
            };
            // Nobody else would retry it, and a release spends one of its receives.
            let pause = sqs.pause_after(1).max(overload.retry_after().unwrap_or_default());
            if pause > LONGEST_PAUSE || paused > OVERLOAD_PATIENCE {
                return Err(Event::Postponed(pause).into());
            }
            paused += pause;
            if Box::pin(timeout(pause, server.stopping.cancelled())).await.is_ok() {
                return Err(Event::NotStarted.into());
            } else if delivery.is_expired() {
                return Err(Event::Expired.into());
            }
        }
    }

    /// Waits, in a room if one has a place, until another try is worth making.
    pub(crate) async fn wait_out(
        &self,
        obstacle: Obstacle,
        slot: &mut Slot,
        looks: &mut u32,
    ) -> Result<(), Event> {
        let &Self { executor, rooms, delivery, .. } = self;
        if let Obstacle::Store(error) = &obstacle
            && !error.is_transient()
        {
            // Waiting would not help, so a caller hears of it at once. Any other request is kept.
            return Err(match delivery.is_call() {
                true => self.refuse(Answer::store_refused(error)),
                false => Event::Incomplete(format!("the store refused: {error}")),
            });
        }
        let Some(records) = &executor.server.records else { return Ok(()) };
        rooms.try_enter_common(delivery, slot);
        match obstacle {
            Obstacle::Claimed(key) => self.wait(records.until_free(&key, looks)).await,
            Obstacle::Store(error) if slot.is_in_room => {
                let waiting = self.wait(records.store.back_off());
                let whole = read_timeout(&delivery.message).ok().flatten().unwrap_or_default();
                let last_word = LAST_WORD.min(whole / 4);
                match delivery.deadline().filter(|_| delivery.is_call()) {
                    // A timeout would send its caller looking for a busy server.
                    Some(deadline) => match timeout_at(deadline - last_word, waiting).await {
                        Ok(waited) => waited,
                        Err(_) => Err(self.refuse(Answer::internal(STORE_DOWN, error.to_string()))),
                    },
                    None => waiting.await,
                }
            }
            // `overloaded` would have it made again as a new operation. It waits in the queue instead.
            Obstacle::Store(error)
                if delivery.is_call() && executor.dispatcher.is_once(delivery) =>
            {
                let pause = RELEASE_DELAYS.after(delivery.message.receive_count);
                Err(match delivery.time_left() > Some(pause + LAST_WORD) {
                    true => Event::Postponed(pause),
                    false => self.refuse(Answer::internal(STORE_DOWN, error.to_string())),
                })
            }
            // An outage can last, and in their slots those that wait for it would keep out all others.
            _ if delivery.is_call() => {
                Err(self.overloaded("too many requests are waiting for the store"))
            }
            _ => Err(Event::Postponed(OUTAGE_DELAYS.after(delivery.message.receive_count))),
        }
    }

    /// Waits for `step`, unless shutdown or the deadline comes first.
    async fn wait<T>(&self, step: impl Future<Output = T>) -> Result<T, Event> {
        let mut step = pin!(step);
        if let Some(output) = unconstrained(&mut step).now_or_never() {
            return Ok(output);
        }
        let _waiting = self.meters.wait();
        let waiting = async {
            tokio::select! {
                biased;
                () = self.executor.server.stopping.cancelled() => Err(Event::NotStarted),
                Some(()) = reach(self.delivery.deadline()) => Err(Event::Expired),
                output = step => Ok(output),
            }
        };
        // Boxed, so that a request which never waits does not carry its state.
        let output = Box::pin(waiting).await?;
        if self.delivery.is_expired() { Err(Event::Expired) } else { Ok(output) }
    }

    /// Whether its caller may be told `overloaded`, and so make a new request. Not if an earlier
    /// delivery may have committed an effect that must happen once.
    fn may_be_retried(&self) -> bool {
        let Self { delivery, executor, .. } = self;
        delivery.is_call()
            && !(delivery.message.receive_count > 1 && executor.dispatcher.is_once(delivery))
    }

    fn overloaded(&self, reason: &str) -> Event {
        if self.delivery.is_call() && !self.may_be_retried() {
            return Event::Postponed(RELEASE_DELAYS.after(self.delivery.message.receive_count));
        }
        self.refuse(Answer::rejected(Rejection::overloaded(reason)))
    }

    /// Answers without a run.
    fn refuse(&self, answer: Answer) -> Event {
        self.meters.ran(answer.ending(), Duration::ZERO);
        Event::Ran(answer)
    }
}
