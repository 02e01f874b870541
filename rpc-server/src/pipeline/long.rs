//! The way of a request that needs more than its handler: a room, a line to its caller, or the store.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::envelope::{self, Status};
use sqs_rpc_core::internal::payload::{Payload, PayloadError};
use sqs_rpc_core::internal::record::State;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};

use super::passage::Passage;
use crate::admission::Claim;
use crate::answer::Answer;
use crate::intake::Hold;
use crate::records::{self, JOB_INTERVAL, NoJob};
use crate::run::{Cancellation, Run};
use crate::settlement::{Event, Extras};
use crate::slot::Slot;

/// How long a handler that watches for its cancellation may go on after it.
const CLEAN_UP: Duration = Duration::from_secs(5);
/// How long a store that fails is tried for the payload of a request with no deadline.
const FETCH_PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct Long<'a> {
    passage: Passage<'a>,
    run: &'a Arc<Run>,
    claim: &'a Claim<'a>,
}

/// Tells the handler's own tasks if it is dropped unfinished.
struct StopOnDrop<'a>(Option<&'a Run>);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inspect(|run| run.stop(Cancellation::LeaseLost));
    }
}

impl Long<'_> {
    pub(super) async fn pass(
        passage: &Passage<'_>,
        claim: &Claim<'_>,
        lease: &mut impl Hold,
        slot: &mut Slot,
        Extras { stream, job }: &mut Extras,
    ) -> Event {
        let (&Passage { pipeline, delivery, .. }, run) = (passage, &Arc::<Run>::default());
        let mut unfinished = StopOnDrop(Some(run));
        let line = pipeline
            .control
            .as_ref()
            .and_then(|it| it.line(delivery, &pipeline.settlement.replies));
        let can_watch = pipeline.store().is_some()
            || pipeline.control.as_ref().is_some_and(|it| it.serves(delivery));
        let passage = Passage { run: Some(run).filter(|_| can_watch), ..*passage };
        let long = Long { passage, run, claim };
        let mut work = pin!(async {
            let work = long.until_stopped(long.persevere(slot, job));
            let Some(line) = &line else { return work.await };
            let (event, end) = line.accompany(run, work, &pipeline.surroundings.stopping).await;
            *stream = end;
            event
        });
        let event = match lease.hold(work.as_mut()).await {
            Some(event) => event,
            None if pipeline.run_through_outages && run.has_begun() => work.await,
            None => Event::Cancelled(Cancellation::LeaseLost),
        };
        unfinished.0.take_if(|_| matches!(event, Event::Ran { .. }));
        event
    }

    async fn until_stopped(&self, work: impl Future<Output = Event>) -> Event {
        let mut work = pin!(work);
        let event = tokio::select! {
            biased;
            reason = unconstrained(self.run.stopped()) => {
                if reason.leaves_time_to_clean_up() && self.run.is_watched() {
                    let _ = timeout(CLEAN_UP, work).await;
                }
                Event::Cancelled(reason)
            }
            event = &mut work => event,
        };
        // A handler that has seen its cancellation may have ended first.
        Event::after(self.run).unwrap_or(event)
    }

    /// Takes turns until no other run and no failure of the store is in the way.
    async fn persevere(&self, slot: &mut Slot, job: &mut Option<records::Claim>) -> Event {
        let Passage { pipeline, delivery, .. } = self.passage;
        let Some(rooms) = &pipeline.rooms else {
            return self.passage.unless_cut_short(|| self.start(job)).await;
        };
        let mut looks = 0;
        loop {
            let turn = match self.passage.take_turn(rooms, slot).await {
                Ok(turn) => turn,
                Err(event) => return event,
            };
            slot.count(pipeline.share_of(delivery));
            let event = self.passage.unless_cut_short(|| self.start(job)).await;
            let Some((key, records)) =
                self.run.take_obstacle().zip(pipeline.surroundings.records.as_ref())
            else {
                if matches!(event, Event::Ran { .. }) {
                    turn.end();
                }
                return event;
            };
            drop(turn);
            rooms.try_enter_common(delivery, slot);
            if let Err(event) = self.passage.wait(records.until_free(&key, &mut looks)).await {
                return event;
            }
        }
    }

    /// Claims the request if it is a job, and runs it.
    async fn start(&self, job: &mut Option<records::Claim>) -> Event {
        let Passage { pipeline, delivery, .. } = self.passage;
        let Some((id, records)) = delivery.job_id().zip(pipeline.surroundings.records.as_ref())
        else {
            return self.fetch_and_run().await;
        };
        match records.claim_job(id, self.run).await {
            Ok(claim) => job.insert(claim).during(JOB_INTERVAL, self.fetch_and_run()).await,
            Err(NoJob::Busy) => Event::NotStarted,
            Err(NoJob::Ended(State::Cancelled)) => Event::Cancelled(Cancellation::Unwanted),
            Err(NoJob::Ended(State::Lost)) => Event::Expired,
            Err(NoJob::Ended(_)) => Event::Recorded(Ok(())),
            Err(NoJob::Missing) => Event::Incomplete(
                "its job has no record; check that both sides have the same store".to_owned(),
            ),
        }
    }

    async fn fetch_and_run(&self) -> Event {
        let Passage { pipeline, delivery, .. } = self.passage;
        let refuse = |problem| self.passage.refuse(Answer::failure(Status::BadRequest, problem));
        let whole = match pipeline.store() {
            None if delivery.needs_store() => {
                return refuse("the request is a job or has a large body; give the server the same store as its clients".to_owned());
            }
            Some(store) if envelope::is_pointer(&delivery.message) => {
                let give_up_at =
                    delivery.deadline().unwrap_or_else(|| Instant::now() + FETCH_PATIENCE);
                let read = async {
                    let mut payload = Payload::at(store, &delivery.message.body)?;
                    payload.keep();
                    payload.read(give_up_at).await
                };
                match read.await {
                    Ok(body) => Some(delivery.with_body(body)),
                    Err(error @ (PayloadError::Missing | PayloadError::Store(_))) => {
                        return Event::Incomplete(error.to_string());
                    }
                    Err(error) => return refuse(format!("the request cannot be read: {error}")),
                }
            }
            _ => None,
        };
        self.run.begin();
        Passage { delivery: whole.as_ref().unwrap_or(delivery), ..self.passage }
            .run(self.claim)
            .await
    }
}
