//! Keeps a repeating event from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const QUIET_PERIOD: Duration = Duration::from_secs(10);

/// Lets one kind of event be logged once in ten seconds.
#[derive(Debug, Default)]
pub struct LogLimit(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    quiet_until: Option<Instant>,
    suppressed: u64,
}

impl LogLimit {
    /// If this event may be logged, gives how many were suppressed since the last that was.
    pub fn allow(&self) -> Option<u64> {
        let now = Instant::now();
        let mut state = self.0.lock();
        if state.quiet_until.is_some_and(|until| now < until) {
            state.suppressed += 1;
            return None;
        }
        state.quiet_until = Some(now + QUIET_PERIOD);
        Some(std::mem::take(&mut state.suppressed))
    }
}

/// Like `tracing::warn!`, if a [`LogLimit`] allows it, and with the field `suppressed`.
#[doc(hidden)]
#[macro_export]
macro_rules! warn_limited {
    ($limit:expr, $($event:tt)+) => {
        if let Some(suppressed) = $limit.allow() {
            tracing::warn!(suppressed, $($event)+);
        }
    };
}
