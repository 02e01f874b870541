//! Times a request to SQS, leaving out its wait for credentials.
//!
//! A provider such as SSO can take far longer than SQS may, and starts over if it is dropped. The
//! stopwatch is local to the task, so that it is reached through any transport that wraps ours.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

tokio::task_local! {
    static STATE: Cell<State>;
}

/// With the time since when.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "aws"), expect(dead_code, reason = "only the SDK loads credentials"))]
enum State {
    Running(Instant),
    Stopped(Instant),
}

/// Gives the result of `request` and the time that it took, or `None` once that passes `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = T>,
) -> Option<(T, Duration)> {
    let started = || match STATE.with(Cell::get) {
        State::Running(since) => since,
        State::Stopped(_) => Instant::now(),
    };
    let request = pin!(request);
    let timed = async {
        let mut request = request;
        loop {
            let deadline = started() + limit;
            match timeout_at(deadline, &mut request).await {
                Ok(result) => return Some((result, started().elapsed())),
                Err(_) if started() + limit <= deadline => return None,
                Err(_) => {}
            }
        }
    };
    STATE.scope(Cell::new(State::Running(Instant::now())), timed).await
}

/// Whoever stops it must bound the wait itself.
#[cfg(feature = "aws")]
pub(crate) fn stop() {
    let _untimed = STATE.try_with(|state| state.set(State::Stopped(Instant::now())));
}

#[cfg(feature = "aws")]
pub(crate) fn restart() {
    let _untimed = STATE.try_with(|state| state.set(State::Running(Instant::now())));
}

#[cfg(feature = "aws")]
pub(crate) fn stopped_since() -> Option<Instant> {
    match STATE.try_with(Cell::get) {
        Ok(State::Stopped(since)) => Some(since),
        _ => None,
    }
}
