//! The steps that bring a request to its answer: its turn, and its runs.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::Rejection;
use sqs_rpc_core::internal::telemetry::Ending;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Span;

use super::parts::Pipeline;
use crate::admission::{Claim, Rooms, Turn};
use crate::answer::Answer;
use crate::delivery::Delivery;
use crate::meters::MethodMeters;
use crate::run::{Cancellation, Run};
use crate::settlement::Event;
use crate::slot::Slot;

/// How long a request that layers have no room for may keep its slot, and the longest single pause.
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One delivery on its way.
#[derive(Clone, Copy)]
pub(super) struct Passage<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) delivery: &'a Delivery,
    pub(super) meters: &'a MethodMeters,
    pub(super) span: &'a Span,
    /// Some if the handler can watch for its cancellation.
    pub(super) run: Option<&'a Arc<Run>>,
}

impl Passage<'_> {
    /// Waits for `wait`, unless shutdown or the deadline comes first.
    pub(super) async fn wait<T>(&self, wait: impl Future<Output = T>) -> Result<T, Event> {
        let _waiting = self.meters.wait();
        let output = tokio::select! {
            biased;
            () = self.pipeline.surroundings.stopping.cancelled() => return Err(Event::NotStarted),
            output = wait => output,
            Some(()) = reach(self.delivery.deadline()) => return Err(Event::Expired),
        };
        if self.delivery.time_left() == Some(Duration::ZERO) {
            Err(Event::Expired)
        } else {
            Ok(output)
        }
    }

    /// Waits until the method's limits allow the request to run.
    pub(super) async fn take_turn<'r>(
        &self,
        rooms: &'r Rooms,
        slot: &mut Slot,
    ) -> Result<Turn<'r>, Event> {
        let turn = self.wait(rooms.turn(self.delivery, slot)).await?;
        turn.ok_or_else(|| {
            self.refuse(Answer::rejected(Rejection::overloaded(
                "too many requests are waiting for the method",
            )))
        })
    }

    /// Answers without a run.
    pub(super) fn refuse(&self, answer: Answer) -> Event {
        self.meters.refuse(self.span, answer.ending());
        Event::Ran { answer, failures: 0 }
    }

    /// Runs `work`, unless the deadline or the end of the grace period comes first.
    pub(super) async fn unless_cut_short<F: Future<Output = Event>>(
        &self,
        work: impl FnOnce() -> F,
    ) -> Event {
        // The handler comes first, so one that is ready at once never makes a timer. It may use up
        // the task's budget, which must not keep the timer from firing.
        tokio::select! {
            biased;
            event = work() => event,
            reason = async { Box::pin(unconstrained(self.cancellation())).await } => Event::Cancelled(reason),
        }
    }

    async fn cancellation(&self) -> Cancellation {
        let deadline = self.delivery.deadline().filter(|_| self.pipeline.cancel_at_deadline);
        let at_deadline = async {
            reach(deadline).await?;
            // A run is stopped by its own means, which let its handler clean up.
            self.run.inspect(|run| run.stop(Cancellation::Deadline)).is_none().then_some(())
        };
        tokio::select! {
            biased;
            Some(()) = at_deadline => Cancellation::Deadline,
            () = self.pipeline.grace_over.cancelled() => Cancellation::GraceOver,
        }
    }

    /// Runs the layers and the handler.
    pub(super) async fn run(&self, claim: &Claim<'_>) -> Event {
        let Pipeline { dispatcher, surroundings, link, .. } = self.pipeline;
        let mut paused = Duration::ZERO;
        loop {
            let timed = self.meters.run(self.span);
            let answer = tokio::select! {
                biased;
                answer = dispatcher.answer(self.delivery, surroundings, self.run) => Some(answer),
                Some(()) = async { Box::pin(self.run?.until_obstructed()).await; Some(()) } => None,
            };
            let Some(answer) = answer.filter(|_| !self.run.is_some_and(|run| run.is_obstructed()))
            else {
                timed.end(Ending::new("waiting"));
                return Event::NotStarted;
            };
            if self.run.is_none_or(|run| run.reason().is_none()) {
                timed.end(answer.ending());
            }
            let Some(overload) = answer.overload().filter(|_| !self.delivery.is_call()) else {
                let failures = if answer.retryable { claim.count_failure() } else { 0 };
                return Event::Ran { answer, failures };
            };
            // Nobody else would retry it, and a release spends one of its receives.
            let pause = link.pause_after(1).max(overload.retry_after().unwrap_or_default());
            if pause > LONGEST_PAUSE || paused > OVERLOAD_PATIENCE {
                return Event::Postponed(pause);
            }
            paused += pause;
            if Box::pin(timeout(pause, surroundings.stopping.cancelled())).await.is_ok() {
                return Event::NotStarted;
            }
            if self.delivery.time_left() == Some(Duration::ZERO) {
                return Event::Expired;
            }
        }
    }
}

/// Waits for `deadline`, or gives `None` at once.
async fn reach(deadline: Option<Instant>) -> Option<()> {
    sleep_until(deadline?).await;
    Some(())
}
