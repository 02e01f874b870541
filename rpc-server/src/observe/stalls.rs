//! Watches, from the thread that renews leases, whether the handlers' runtime still runs anything.

use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::settings::Ping;

const INTERVAL: Duration = Duration::from_millis(250);
/// A longer gap between two beats is a stall.
const LONGEST_GAP: Duration = Duration::from_millis(750);
/// How often one that waits looks whether a stall has ended.
pub(crate) const STALL_CHECK: Duration = Duration::from_millis(50);
/// After so long, a stall may be a deadlock.
const UNHEALTHY_AFTER: Duration = Duration::from_secs(60);

/// It has no beats, and so shows no stall, unless it is being [watched](Self::watch).
#[derive(Debug, Default)]
pub(crate) struct StallDetector(Mutex<Option<Beats>>);

#[derive(Clone, Debug)]
struct Beats {
    last: Instant,
    last_stall: Option<Range<Instant>>,
}

impl Beats {
    /// The stall that lasts until `now`, or else the last that has ended.
    fn stall(&self, now: Instant) -> Option<Range<Instant>> {
        if now > self.last + LONGEST_GAP { Some(self.last..now) } else { self.last_stall.clone() }
    }
}

impl StallDetector {
    /// Pings the handlers again and again. That also wakes an idle worker, which then sees to the
    /// timers and sockets that a blocked one has left unattended.
    pub(crate) async fn watch(&self, ping: Ping) {
        scopeguard::defer!(*self.0.lock() = None);
        loop {
            self.beat(Instant::now());
            sleep(INTERVAL).await;
            let mut beat = ping();
            while timeout(UNHEALTHY_AFTER, &mut beat).await.is_err() {
                tracing::warn!(
                    "handlers hold all of the runtime's threads; use route_blocking, or in Python a plain def"
                );
            }
        }
    }

    /// Waits until there is no stall.
    pub(crate) async fn over(&self) {
        while self.is_stalled(Instant::now()) {
            Box::pin(sleep(STALL_CHECK)).await;
        }
    }

    fn beat(&self, now: Instant) {
        let mut beats = self.0.lock();
        *beats = Some(Beats { last: now, last_stall: beats.as_ref().and_then(|it| it.stall(now)) });
    }

    fn silence(&self, now: Instant) -> Duration {
        self.0.lock().as_ref().map_or(Duration::ZERO, |beats| now - beats.last)
    }

    pub(crate) fn is_stalled(&self, now: Instant) -> bool {
        self.silence(now) > LONGEST_GAP
    }

    pub(crate) fn is_unhealthy(&self, now: Instant) -> bool {
        self.silence(now) > UNHEALTHY_AFTER
    }

    /// The stall that lasts until `now`, or else the last that has ended.
    pub(crate) fn last_stall(&self, now: Instant) -> Option<Range<Instant>> {
        self.0.lock().as_ref()?.stall(now)
    }

    /// The earliest time at which the response to `poll` can have come. One that is read just after
    /// a stall may have lain in its socket all along, while its leases ran out.
    pub(crate) fn earliest_arrival(&self, poll: Range<Instant>) -> Instant {
        match self.last_stall(poll.end) {
            Some(stall) if poll.start < stall.end && poll.end < stall.end + LONGEST_GAP => {
                stall.start.clamp(poll.start, poll.end)
            }
            _ => poll.end,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_shows_at_once_and_in_health_after_a_minute_and_ages_what_was_on_its_way() {
        let (stalls, start) = (StallDetector::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        let shows = |millis| (stalls.is_stalled(at(millis)), stalls.is_unhealthy(at(millis)));
        assert_eq!(shows(100_000), (false, false));
        stalls.beat(at(1000));
        assert_eq!([1500, 2000, 61_001].map(shows), [(false, false), (true, false), (true, true)]);
        assert_eq!(stalls.earliest_arrival(at(0)..at(1500)), at(1500));
        assert_eq!(stalls.earliest_arrival(at(0)..at(9000)), at(1000));

        [9000, 9500, 10_000].map(at).into_iter().for_each(|now| stalls.beat(now));
        assert_eq!(shows(10_100), (false, false));
        assert_eq!(stalls.earliest_arrival(at(0)..at(9100)), at(1000));
        assert_eq!(stalls.earliest_arrival(at(9050)..at(9100)), at(9100));
        assert_eq!(stalls.earliest_arrival(at(0)..at(10_100)), at(10_100));
    }
}
