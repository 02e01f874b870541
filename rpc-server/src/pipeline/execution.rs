//! The steps from an admitted request to its answer. One that has nothing to do returns at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use sqs_rpc_core::Rejection;
use sqs_rpc_core::internal::backoff;
use sqs_rpc_core::internal::envelope::{self, Status};
use sqs_rpc_core::internal::payload::{Payload, PayloadError};
use sqs_rpc_core::internal::record::State;
use sqs_rpc_core::internal::telemetry::Ending;
use sqs_rpc_core::store::StoreError;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;
use tracing::Span;

use super::parts::Pipeline;
use super::supervisor::{reach, supervise};
use crate::admission::{Claim, Turn};
use crate::answer::{Answer, Obstacle};
use crate::delivery::Delivery;
use crate::meters::MethodMeters;
use crate::records::{self, Job};
use crate::run::{Cancellation, Run};
use crate::settlement::{Event, Extras};
use crate::slot::Slot;

/// How long a request that layers have no room for may keep its slot, and the longest single pause.
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One delivery on its way.
pub(super) struct Execution<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) delivery: &'a Delivery,
    pub(super) run: &'a Arc<Run>,
    pub(super) meters: &'a MethodMeters,
    pub(super) span: &'a Span,
    pub(super) first: &'a Claim<'a>,
}

/// Why the steps are left before their end.
enum Halt {
    End(Event),
    Wait(Obstacle),
}

impl Execution<'_> {
    /// Takes the steps, and meanwhile keeps in touch with the caller and watches for a stop.
    pub(super) async fn supervised(
        &self,
        slot: &mut Slot,
        Extras { stream, job }: &mut Extras,
    ) -> Event {
        let &Self { pipeline, delivery, run, .. } = self;
        let deadline = delivery.deadline().filter(|_| pipeline.cancel_at_deadline);
        let work = async {
            let _at_work = pipeline.surroundings.at_work.token();
            supervise(run, deadline, &pipeline.grace_over, || self.until_ended(slot, job)).await
        };
        let control = pipeline.control.as_ref();
        let Some(line) = control.and_then(|it| it.line(delivery, &pipeline.settlement.replies))
        else {
            return work.await;
        };
        let event;
        (event, *stream) =
            Box::pin(line.accompany(run, work, &pipeline.surroundings.stopping)).await;
        event
    }

    /// Starts over whenever another run or the store has been in the way.
    async fn until_ended(&self, slot: &mut Slot, job: &mut Option<records::Claim>) -> Event {
        let mut looks = 0;
        loop {
            let obstacle = match self.steps(slot, job).await {
                Ok(event) | Err(Halt::End(event)) => return event,
                Err(Halt::Wait(obstacle)) => obstacle,
            };
            *job = None;
            if let Err(event) = Box::pin(self.wait_out(obstacle, slot, &mut looks)).await {
                return event;
            }
        }
    }

    async fn steps(
        &self,
        slot: &mut Slot,
        job: &mut Option<records::Claim>,
    ) -> Result<Event, Halt> {
        let turn = self.take_turn(slot).await.map_err(Halt::End)?;
        *job = self.claim_job().await?;
        let whole = self.fetch().await?;
        let event =
            self.handle(whole.as_ref().unwrap_or(self.delivery)).await.map_err(Halt::Wait)?;
        if matches!(event, Event::Ran { .. }) {
            turn.end();
        }
        Ok(event)
    }

    /// Waits until the method's limits allow the request to run.
    async fn take_turn(&self, slot: &mut Slot) -> Result<Turn<'_>, Event> {
        let turn = self.wait(self.pipeline.rooms.turn(self.delivery, slot)).await?;
        slot.count(self.pipeline.share_of(self.delivery));
        turn.ok_or_else(|| {
            let rejection = Rejection::overloaded("too many requests are waiting for the method");
            self.refuse(Answer::rejected(rejection))
        })
    }

    /// It comes before the fetch, since the payload of a job that has ended may be gone.
    async fn claim_job(&self) -> Result<Option<records::Claim>, Halt> {
        let (Some(records), Some(id)) =
            (&self.pipeline.surroundings.records, self.delivery.job_id())
        else {
            return Ok(None);
        };
        Err(Halt::End(
            match Box::pin(records.claim_job(id, self.run)).await.map_err(Halt::Wait)? {
                Job::Ours(claim) => return Ok(Some(claim)),
                Job::Ended(State::Cancelled) => Event::Cancelled(Cancellation::Unwanted),
                Job::Ended(State::Lost) => Event::JobLost,
                Job::Ended(_) => Event::Recorded(Ok(())),
                Job::Missing => Event::Incomplete(
                    "its job has no record; check that both sides have the same store".to_owned(),
                ),
            },
        ))
    }

    /// The request with its body from the store, if that is where it is.
    async fn fetch(&self) -> Result<Option<Delivery>, Halt> {
        let (message, records) = (&self.delivery.message, &self.pipeline.surroundings.records);
        let problem = match records {
            None if self.delivery.needs_store() => {
                "the request is a job or has a large body; give the server the same store as its clients".to_owned()
            }
            Some(records) if envelope::is_pointer(message) => {
                let read = async { Payload::at(&records.store, &records.queue, &message.body)?.read().await };
                match Box::pin(read).await {
                    Ok(body) => return Ok(Some(self.delivery.with_body(body))),
                    Err(PayloadError::Store(error)) => return Err(Halt::Wait(error.into())),
                    Err(error @ PayloadError::Missing) => {
                        return Err(Halt::End(Event::Incomplete(error.to_string())));
                    }
                    Err(error) => format!("the request cannot be read: {error}"),
                }
            }
            _ => return Ok(None),
        };
        Err(Halt::End(self.refuse(Answer::failure(Status::BadRequest, problem))))
    }

    /// Runs the layers, and inside them the claim on an idempotency key and the handler.
    async fn handle(&self, delivery: &Delivery) -> Result<Event, Obstacle> {
        let Pipeline { dispatcher, surroundings, link, .. } = self.pipeline;
        let mut paused = Duration::ZERO;
        loop {
            let timed = self.meters.run(self.span);
            let handled = dispatcher.handle(delivery, surroundings, self.run).await;
            match &handled {
                Ok(answer) if self.run.is_whole(answer) => timed.end(answer.ending()),
                Ok(_) => drop(timed),
                Err(_) => timed.end(Ending::new("waiting")),
            }
            let answer = handled?;
            let Some(overload) = answer.overload().filter(|_| !delivery.is_call()) else {
                let failures = if answer.retryable { self.first.count_failure() } else { 0 };
                return Ok(Event::Ran { answer, failures });
            };
            // Nobody else would retry it, and a release spends one of its receives.
            let pause = link.pause_after(1).max(overload.retry_after().unwrap_or_default());
            if pause > LONGEST_PAUSE || paused > OVERLOAD_PATIENCE {
                return Ok(Event::Postponed(pause));
            }
            paused += pause;
            if Box::pin(timeout(pause, surroundings.stopping.cancelled())).await.is_ok() {
                return Ok(Event::NotStarted);
            }
            if delivery.time_left() == Some(Duration::ZERO) {
                return Ok(Event::Expired);
            }
        }
    }

    /// Waits, in a room if one has a place, until another try is worth making.
    async fn wait_out(
        &self,
        obstacle: Obstacle,
        slot: &mut Slot,
        looks: &mut u32,
    ) -> Result<(), Event> {
        if let Obstacle::Store(error) = &obstacle
            && !error.is_transient()
        {
            return Err(self.refused_by_store(error));
        }
        let Some(records) = &self.pipeline.surroundings.records else { return Ok(()) };
        self.pipeline.rooms.try_enter_common(self.delivery, slot);
        match obstacle {
            Obstacle::Claimed(key) => self.wait(records.until_free(&key, looks)).await,
            Obstacle::Store(_) if !slot.is_in_room => Err(self.crowded_out()),
            Obstacle::Store(_) => self.wait(records.store.back_off()).await,
        }
    }

    /// An outage can last, and in their slots those that wait for it would keep out all others.
    fn crowded_out(&self) -> Event {
        if self.delivery.is_call() {
            let rejection = Rejection::overloaded("too many requests are waiting for the store");
            return self.refuse(Answer::rejected(rejection));
        }
        // These pauses make a dozen receives last for a day.
        Event::Postponed(backoff(
            Duration::from_secs(60),
            Duration::MAX,
            self.delivery.message.receive_count,
        ))
    }

    /// Waiting would not help, so a caller hears of it at once. Any other request is kept.
    fn refused_by_store(&self, error: &StoreError) -> Event {
        match self.delivery.is_call() {
            true => self.refuse(Answer::store_refused(error)),
            false => Event::Incomplete(format!("the store refused: {error}")),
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
                () = self.pipeline.surroundings.stopping.cancelled() => Err(Event::NotStarted),
                Some(()) = reach(self.delivery.deadline()) => Err(Event::Expired),
                output = step => Ok(output),
            }
        };
        // Boxed, so that a request which never waits does not carry its state.
        let output = Box::pin(waiting).await?;
        if self.delivery.time_left() == Some(Duration::ZERO) {
            Err(Event::Expired)
        } else {
            Ok(output)
        }
    }

    /// Answers without a run.
    fn refuse(&self, answer: Answer) -> Event {
        self.meters.refuse(self.span, answer.ending());
        Event::Ran { answer, failures: 0 }
    }
}
