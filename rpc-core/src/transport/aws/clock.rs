//! The queue's time, read from the `Date` header of its responses.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The latest `Date`.
#[derive(Clone, Debug, Default)]
pub(super) struct QueueClock(Arc<Mutex<Option<Reading>>>);

/// A `Date`, and when it was seen by each of the host's clocks.
#[derive(Clone, Copy, Debug)]
struct Reading {
    date: SystemTime,
    steady: Instant,
    wall: SystemTime,
}

impl Reading {
    /// The steady clock stands still while a machine sleeps or a Lambda function is frozen, and the
    /// wall clock can be set back. So the one that has moved further counts.
    fn at(self, steady: Instant, wall: SystemTime) -> Option<SystemTime> {
        let by_wall = wall.duration_since(self.wall).unwrap_or_default();
        self.date.checked_add(by_wall.max(steady - self.steady))
    }
}

impl QueueClock {
    /// Errs early: a `Date` is rounded down, and written before the response travels.
    pub(super) fn now(&self) -> Option<SystemTime> {
        (*self.0.lock())?.at(Instant::now(), SystemTime::now())
    }

    /// Takes note of a response's `Date` header.
    pub(super) fn set(&self, date: &str) {
        if let Ok(date) = httpdate::parse_http_date(date) {
            let reading = Reading { date, steady: Instant::now(), wall: SystemTime::now() };
            *self.0.lock() = Some(reading);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_time_is_right_after_a_freeze_and_after_the_wall_clock_is_set_back() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let reading = Reading { date: at(9000), steady: Instant::now(), wall: at(100) };
        let a_second_later = reading.steady + Duration::from_secs(1);
        assert_eq!(reading.at(a_second_later, at(700)), Some(at(9600)));
        assert_eq!(reading.at(a_second_later, at(50)), Some(at(9001)));
    }
}
