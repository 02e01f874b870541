//! Races a request's work against all that can stop it.

use std::convert::identity;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::delivery::{Answer, Cancellation, Event, Run};

/// How long a handler that watches for its cancellation may go on after it.
const CLEAN_UP: Duration = Duration::from_secs(5);

/// Runs `work` until it ends or `run` is stopped: by its lease, claim or caller, or from here.
///
/// The work is made here, since a future that is passed in would be held twice.
pub(super) async fn run_until_stopped<F: Future<Output = Result<Answer, Event>>>(
    run: &Run,
    deadline: Option<Instant>,
    grace_over: &CancellationToken,
    work: impl FnOnce() -> F,
) -> Event {
    let mut work = pin!(work());
    // The handler's own tasks must hear of it if the request is dropped.
    let unfinished = scopeguard::guard((), |()| run.stop(Cancellation::LeaseLost));
    let unless_stopped = poll_fn(|task| {
        run.is_being_polled.set(true);
        let poll = match run.reason() {
            Some(reason) => Poll::Ready(Err(reason)),
            None => work.as_mut().poll(task).map(Ok),
        };
        run.is_being_polled.set(false);
        poll
    });
    // The work comes first, so one that is ready at once never makes a timer. It may use up the
    // task's budget, which must not keep the timer from firing.
    let ended = tokio::select! {
        biased;
        ended = unless_stopped => ended,
        reason = async { Box::pin(unconstrained(first_stop(run, deadline, grace_over))).await } => Err(reason),
    };
    let ended = match ended {
        Ok(ended) => ended,
        Err(_) if run.has_thread.get() => work.await,
        Err(reason) if reason.leaves_time_to_clean_up() && run.is_watched.get() => {
            let late = Box::pin(timeout(CLEAN_UP, grace_over.run_until_cancelled(work))).await;
            late.ok().flatten().unwrap_or(Err(Event::Cancelled(reason)))
        }
        Err(reason) => Err(Event::Cancelled(reason)),
    };
    scopeguard::ScopeGuard::into_inner(unfinished);
    match ended {
        Ok(answer) if run.is_whole(&answer) => Event::Ran(answer),
        ended => Event::after(run).unwrap_or_else(|| ended.map_or_else(identity, Event::Ran)),
    }
}

async fn first_stop(
    run: &Run,
    deadline: Option<Instant>,
    grace_over: &CancellationToken,
) -> Cancellation {
    let reason = tokio::select! {
        biased;
        reason = run.stopped() => reason,
        Some(()) = reach(deadline) => Cancellation::Deadline,
        () = grace_over.cancelled() => Cancellation::GraceOver,
    };
    run.stop(reason);
    reason
}

/// Waits for `deadline`, or gives `None` at once.
pub(super) async fn reach(deadline: Option<Instant>) -> Option<()> {
    sleep_until(deadline?).await;
    Some(())
}
