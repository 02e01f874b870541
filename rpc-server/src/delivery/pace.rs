//! How many requests a server can take beyond its slots, and still start them soon.
//!
//! A slot stands empty while its poll travels. So while handlers are quick, the server takes as many
//! more requests as it has just finished. That ends by itself when they turn slow.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const TICK: Duration = Duration::from_millis(25);
/// A request is quick if its handler has ended within so many ticks of its arrival.
const TICKS: usize = 4;
/// How long after the last quick request a poll that asked for more than the slots can still bring them.
const AFTERMATH: Duration = Duration::from_secs(2);
/// For each slot that no slow request holds, the most requests that are taken ahead.
const AHEAD_PER_SLOT: usize = 4;
/// For each slot, the most replies that are on their way without one.
const REPLIES_PER_SLOT: usize = 4;

pub(crate) struct Pace {
    slots: usize,
    most_ahead: usize,
    began: Instant,
    counts: Mutex<Counts>,
    /// Each reply without a slot holds a copy.
    replies: Arc<()>,
}

#[derive(Default)]
struct Counts {
    tick: u64,
    /// The latest first.
    recent: [Tick; TICKS],
    /// The requests in slots that came before those.
    slow: usize,
    /// When the server last took ahead.
    ahead_at: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct Tick {
    /// The requests that came in this tick, and are still in their slots.
    staying: usize,
    /// The quick ones that ended in it.
    ended: usize,
}

/// A request's time in its slot.
pub(super) struct Stay {
    pace: Arc<Pace>,
    since: u64,
    pub(super) may_be_ahead: bool,
    has_ended: bool,
}

impl Pace {
    pub(crate) fn new(slots: usize, most_ahead: usize) -> Arc<Self> {
        Arc::new(Self {
            slots,
            most_ahead,
            began: Instant::now(),
            counts: Mutex::default(),
            replies: Arc::default(),
        })
    }

    pub(crate) fn ahead(&self) -> usize {
        let now = Instant::now();
        self.at(now, |counts| {
            let ended: usize = counts.recent.iter().map(|tick| tick.ended).sum();
            let most = self.most_ahead.min(AHEAD_PER_SLOT * self.slots.saturating_sub(counts.slow));
            counts.ahead_at = (ended.min(most) > 0).then_some(now).or(counts.ahead_at);
            ended.min(most)
        })
    }

    pub(super) fn arrive(self: &Arc<Self>, now: Instant) -> Stay {
        let (since, ahead_at) = self.at(now, |counts| {
            counts.recent[0].staying += 1;
            (counts.tick, counts.ahead_at)
        });
        let may_be_ahead = ahead_at.is_some_and(|at| now < at + AFTERMATH);
        Stay { pace: self.clone(), since, may_be_ahead, has_ended: false }
    }

    fn at<T>(&self, now: Instant, work: impl FnOnce(&mut Counts) -> T) -> T {
        let millis = u64::try_from(now.duration_since(self.began).as_millis()).unwrap_or(u64::MAX);
        let (tick, counts) = (millis / u64::from(TICK.subsec_millis()), &mut *self.counts.lock());
        for _ in (counts.tick..tick).take(TICKS) {
            counts.recent.rotate_right(1);
            counts.slow += std::mem::take(&mut counts.recent[0]).staying;
        }
        counts.tick = counts.tick.max(tick);
        work(counts)
    }
}

impl Stay {
    /// For a request whose handler has ended. Gives a place for its reply, if there is one.
    pub(super) fn end(mut self) -> Option<Arc<()>> {
        self.has_ended = true;
        let Pace { replies, slots, .. } = &*self.pace;
        (Arc::strong_count(replies) <= REPLIES_PER_SLOT * slots).then(|| replies.clone())
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.pace.at(Instant::now(), |counts| {
            let age = usize::try_from(counts.tick - self.since).unwrap_or(usize::MAX);
            let Some(arrival) = counts.recent.get_mut(age) else { return counts.slow -= 1 };
            arrival.staying -= 1;
            counts.recent[0].ended += usize::from(self.has_ended);
        });
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_quick_requests_that_have_just_ended_count_and_slow_ones_count_against() {
        let pace = Pace::new(3, usize::MAX);
        let arrive = |count| Vec::from_iter((0..count).map(|_| pace.arrive(Instant::now())));
        let end = |stays: Vec<Stay>| stays.into_iter().for_each(|stay| drop(stay.end()));
        drop(arrive(5));
        assert_eq!(pace.ahead(), 0, "those have only moved to a room");
        end(arrive(5));
        assert_eq!(pace.ahead(), 5);
        end(arrive(50));
        assert_eq!(pace.ahead(), 12);

        let slow = arrive(2);
        advance(Duration::from_millis(100)).await;
        assert_eq!(pace.ahead(), 0);
        end(arrive(6));
        assert_eq!(pace.ahead(), 4);
        end(slow);
        assert_eq!(pace.ahead(), 6);
    }
}
