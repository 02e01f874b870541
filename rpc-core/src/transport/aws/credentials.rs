//! Gives a slow credentials provider its time.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::transport::stopwatch;

/// Long enough for a person to answer a prompt. It is set as the SDK's timeout for an attempt, from
/// which the SDK derives that for credentials; with retries off, that would be about 6 s.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
/// A send that has waited this long is written afresh: its callers may have left, and the time that
/// it says they have would start too late.
const STALE: Duration = Duration::from_secs(1);
/// Credentials that are slow again this soon are not being cached.
const SHORTEST_CACHING: Duration = Duration::from_secs(30);

/// Stops the request's stopwatch while the SDK loads credentials.
#[derive(Debug, Default)]
pub(super) struct CredentialsWait(Mutex<SlowLoads>);

#[derive(Debug, Default)]
struct SlowLoads {
    last_ended: Option<Instant>,
    are_uncached: bool,
}

impl SlowLoads {
    /// Notes a slow load, and says whether a retry would find the credentials at hand.
    fn is_cached(&mut self, began: Instant) -> bool {
        match self.last_ended {
            Some(ended) if began < ended => {} // It waited for the same load.
            Some(ended) if began < ended + SHORTEST_CACHING => self.are_uncached = true,
            _ => self.last_ended = Some(Instant::now()),
        }
        !self.are_uncached
    }
}

impl CredentialsWait {
    /// Fails a send that has gone stale, for its retry to write it again.
    pub(super) fn end(&self, is_send: impl FnOnce() -> bool) -> Result<(), &'static str> {
        if let Some(began) = stopwatch::stopped_since().filter(|began| began.elapsed() > STALE)
            && is_send()
            && self.0.lock().is_cached(began)
        {
            return Err("the credentials were slow to load");
        }
        stopwatch::restart();
        Ok(())
    }
}
