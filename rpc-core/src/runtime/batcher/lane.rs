//! The entries bound for one queue, and when they may leave. Pure: time is an argument.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use derive_where::derive_where;
use tokio::time::Instant;

use super::entry::BatchEntry;
use crate::protocol::{MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, pack};

const MAX_REQUESTS_IN_FLIGHT: usize = 64;
/// The SDK holds several copies of each.
const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// The longest that a partial batch waits behind requests in flight, which may be hanging.
const MAX_WAIT_BEHIND_OTHERS: Duration = Duration::from_millis(10);
/// A pack that holds a batch's worth waits only while more keep coming.
const LULL: Duration = Duration::from_millis(1);

/// Between requests to a FIFO queue that has throttled. Its quota is 300 a second, and entries that
/// go on meeting it back off for longer than they need to.
const SPACING: Duration = Duration::from_millis(4);
const SPACED_FOR: Duration = Duration::from_secs(10);

/// How long a partial batch waits to fill.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Always(Duration),
    /// With nothing in flight to its queue. Otherwise it waits behind that.
    IfFirst(Duration),
}

pub(super) struct Queued<E> {
    pub(super) entry: E,
    pub(super) attempts: u32,
    since: Instant,
    bytes: usize,
    is_packed: bool,
}

/// Entries that leave together.
pub(super) struct Batch<E> {
    pub(super) entries: Vec<Queued<E>>,
    pub(super) bytes: usize,
}

/// How full a batch is.
#[derive(Clone, Copy, Default)]
struct Load {
    entries: usize,
    unpacked: usize,
    bytes: usize,
    packed_bytes: usize,
}

impl Load {
    fn with<E>(mut self, queued: &Queued<E>) -> Self {
        self.entries += 1;
        self.bytes += queued.bytes;
        match queued.is_packed {
            true => self.packed_bytes += queued.bytes,
            false => self.unpacked += 1,
        }
        self
    }

    fn fits(self) -> bool {
        let packs = usize::from(self.packed_bytes > 0);
        self.unpacked + packs <= MAX_BATCH_ENTRIES
            && self.bytes + packs * pack::WRAPPING_BYTES <= MAX_MESSAGE_BYTES
            && self.packed_bytes <= pack::ROOM_BYTES
    }
}

#[derive_where(Default)]
pub(super) struct Lane<E> {
    ready: VecDeque<Queued<E>>,
    /// For each group with an entry under way, the entries behind it.
    held: BTreeMap<String, VecDeque<Queued<E>>>,
    requests_in_flight: usize,
    bytes_in_flight: usize,
    /// While requests are spaced: from when the next may leave, until when that lasts.
    spaced: Option<Range<Instant>>,
}

impl<E: BatchEntry> Lane<E> {
    pub(super) fn push(&mut self, entry: E, now: Instant) {
        let size_in_pack = entry.size_in_pack();
        let (bytes, is_packed) =
            (size_in_pack.unwrap_or_else(|| entry.size()), size_in_pack.is_some());
        let queued = Queued { entry, attempts: 0, since: now, bytes, is_packed };
        if let Some(group) = queued.entry.group() {
            if let Some(behind) = self.held.get_mut(group) {
                return behind.push_back(queued);
            }
            self.held.insert(group.to_owned(), VecDeque::new());
        }
        self.ready.push_back(queued);
    }

    /// Takes back an entry for another attempt. It is still the head of its group.
    pub(super) fn retry(&mut self, queued: Queued<E>) {
        self.ready.push_front(queued);
    }

    /// Notes the end of a request of so many bytes, and of the entries that headed `finished_groups`.
    pub(super) fn request_ended(&mut self, bytes: usize, finished_groups: Vec<String>) {
        self.requests_in_flight -= 1;
        self.bytes_in_flight -= bytes;
        for group in finished_groups {
            match self.held.get_mut(&group).and_then(VecDeque::pop_front) {
                Some(next) => self.ready.push_back(next),
                None => drop(self.held.remove(&group)),
            }
        }
    }

    pub(super) fn slow_down(&mut self, now: Instant) {
        self.spaced = Some(self.spaced.as_ref().map_or(now, |it| it.start)..now + SPACED_FOR);
    }

    /// When what is ready should leave even as a partial batch; `None` if nothing can leave.
    pub(super) fn due_at(&self, wait: Wait) -> Option<Instant> {
        let oldest = self.ready.front().filter(|_| self.has_room())?.since;
        let (newest, latest) = (self.ready.back()?.since, oldest + MAX_WAIT_BEHIND_OTHERS);
        let due = match wait {
            _ if self.spaced.is_some() && self.ready.len() >= MAX_BATCH_ENTRIES => oldest,
            Wait::Always(wait) => oldest + wait,
            Wait::IfFirst(wait) if self.requests_in_flight == 0 => oldest + wait,
            // Only a pack can hold this many, and not be full.
            _ if self.ready.len() >= MAX_BATCH_ENTRIES => latest.min(newest + LULL),
            _ => latest,
        };
        Some(self.spaced.as_ref().map_or(due, |spaced| due.max(spaced.start)))
    }

    /// Takes the next batch if it is full, or in any case if it `is_due`.
    pub(super) fn take_batch(&mut self, is_due: bool) -> Option<Batch<E>> {
        if self.ready.is_empty() || !self.has_room() || self.spaced.is_some() && !is_due {
            return None;
        }
        let mut load = Load::default();
        for queued in &self.ready {
            let fuller = load.with(queued);
            // An entry that is too large even alone goes alone, for SQS to refuse.
            if load.entries > 0 && !fuller.fits() {
                break;
            }
            load = fuller;
        }
        let full = load.unpacked == MAX_BATCH_ENTRIES || load.entries < self.ready.len();
        (full || is_due).then(|| {
            self.requests_in_flight += 1;
            self.bytes_in_flight += load.bytes;
            Batch { entries: self.ready.drain(..load.entries).collect(), bytes: load.bytes }
        })
    }

    /// Notes that a batch has left.
    pub(super) fn left(&mut self, now: Instant) {
        // Timers are a little late, which must not add up.
        let next = |spaced: Range<Instant>| (spaced.start + SPACING).max(now)..spaced.end;
        self.spaced = self.spaced.take().map(next).filter(|spaced| !spaced.is_empty());
    }

    pub(super) fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.held.is_empty() && self.requests_in_flight == 0
    }

    fn has_room(&self) -> bool {
        self.requests_in_flight < MAX_REQUESTS_IN_FLIGHT
            && self.bytes_in_flight < MAX_BYTES_IN_FLIGHT
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::{AfterAttempt, Attempt};
    use super::*;
    use crate::runtime::SqsClient;
    use crate::transport::{BatchResult, TransportError};

    const AT_ONCE: Wait = Wait::IfFirst(Duration::ZERO);
    /// Items of this size go in packs.
    const PACKED: usize = 1000;

    /// A lane looks at no more than an entry's size and group.
    struct Item {
        number: usize,
        size: usize,
        group: Option<&'static str>,
    }

    impl BatchEntry for Item {
        type Wire = ();

        async fn request(_: &SqsClient, _: &str, _: &[()]) -> BatchResult {
            unreachable!("a lane makes no request")
        }

        fn size(&self) -> usize {
            self.size
        }

        fn size_in_pack(&self) -> Option<usize> {
            (self.size == PACKED).then_some(PACKED)
        }

        fn group(&self) -> Option<&str> {
            self.group
        }

        fn begin(&mut self) -> Option<()> {
            unreachable!("a lane starts no attempt")
        }

        fn finish(&mut self, _: Result<(), TransportError>, _: Attempt) -> AfterAttempt {
            unreachable!("a lane ends no attempt")
        }
    }

    fn lane(items: &[(usize, Option<&'static str>)], now: Instant) -> Lane<Item> {
        let mut lane = Lane::default();
        for (number, &(size, group)) in items.iter().enumerate() {
            lane.push(Item { number, size, group }, now);
        }
        lane
    }

    fn take(lane: &mut Lane<Item>, partial: bool) -> Vec<usize> {
        lane.take_batch(partial)
            .into_iter()
            .flat_map(|it| it.entries)
            .map(|queued| queued.entry.number)
            .collect()
    }

    #[test]
    fn a_full_batch_leaves_at_once_and_the_rest_waits_behind_it_for_ten_milliseconds() {
        let now = Instant::now();
        let mut lane = lane(&[(1, None); 12], now);
        assert_eq!(take(&mut lane, false), Vec::from_iter(0..10));
        assert_eq!(take(&mut lane, false), [0; 0]);
        assert_eq!(lane.due_at(AT_ONCE), Some(now + Duration::from_millis(10)));

        lane.request_ended(0, Vec::new());
        assert_eq!(lane.due_at(AT_ONCE), Some(now));
        assert_eq!(
            lane.due_at(Wait::Always(Duration::from_secs(1))),
            Some(now + Duration::from_secs(1))
        );
        assert_eq!(take(&mut lane, true), [10, 11]);
        assert!(!lane.is_idle() && lane.due_at(AT_ONCE).is_none());
        lane.request_ended(0, Vec::new());
        assert!(lane.is_idle());
    }

    #[test]
    fn after_it_has_slowed_down_even_full_batches_are_spaced_for_a_while() {
        let now = Instant::now();
        let mut lane = lane(&[(1, None); 40], now);
        lane.slow_down(now);
        assert_eq!((take(&mut lane, false).len(), take(&mut lane, true).len()), (0, 10));
        lane.left(now);
        assert_eq!(lane.due_at(AT_ONCE), Some(now + SPACING));
        lane.left(now + SPACED_FOR);
        assert_eq!(take(&mut lane, false).len(), 10);
    }

    #[test]
    fn a_batch_is_full_at_a_mebibyte_and_an_oversized_entry_goes_alone() {
        let sizes = [MAX_MESSAGE_BYTES - 1, 1, 1, MAX_MESSAGE_BYTES + 1, 1];
        let mut lane = lane(&sizes.map(|size| (size, None)), Instant::now());
        let batches = [(); 4].map(|()| take(&mut lane, false));
        assert_eq!(batches, [vec![0, 1], vec![2], vec![3], vec![]]);
    }

    #[test]
    fn a_pack_takes_one_place_and_is_full_at_64_kib() {
        let now = Instant::now();
        let mut packed = lane(&[(PACKED, None); 100], now);
        assert_eq!([(); 2].map(|()| take(&mut packed, false).len()), [65, 0]);
        assert_eq!(packed.due_at(AT_ONCE), Some(now + LULL));
        let mut mixed = lane(&[(PACKED, None), (1, None)].repeat(12), Instant::now());
        assert_eq!(take(&mut mixed, false).len(), 19);
    }

    #[test]
    fn a_packs_wrapping_counts_towards_the_mebibyte() {
        let sizes = [MAX_MESSAGE_BYTES - 2 * PACKED, PACKED, PACKED];
        let mut lane = lane(&sizes.map(|size| (size, None)), Instant::now());
        assert_eq!(take(&mut lane, false), [0, 1]);
    }

    #[test]
    fn nothing_leaves_while_the_most_bytes_are_in_flight() {
        let mut lane = lane(&[(MAX_MESSAGE_BYTES, None); 20], Instant::now());
        assert_eq!(std::iter::from_fn(|| lane.take_batch(true)).count(), 16);
        lane.request_ended(MAX_MESSAGE_BYTES, Vec::new());
        assert_eq!(take(&mut lane, false), [16]);
    }

    #[test]
    fn a_group_has_one_entry_under_way_even_through_a_retry() {
        let groups = [Some("a"), Some("a"), Some("b"), None];
        let mut lane = lane(&groups.map(|group| (1, group)), Instant::now());
        let mut batch = lane.take_batch(true).unwrap().entries;
        assert!(batch.iter().map(|queued| queued.entry.number).eq([0, 2, 3]));

        lane.request_ended(0, vec!["b".to_owned()]);
        assert!(take(&mut lane, true).is_empty() && !lane.is_idle());
        lane.retry(batch.remove(0));
        assert_eq!(take(&mut lane, true), [0]);
        lane.request_ended(0, vec!["a".to_owned()]);
        assert_eq!(take(&mut lane, true), [1]);
        lane.request_ended(0, vec!["a".to_owned()]);
        assert!(lane.is_idle());
    }

    #[test]
    fn nothing_leaves_while_the_most_requests_are_in_flight() {
        let mut lane = lane(&[(1, None); 650], Instant::now());
        assert_eq!(std::iter::from_fn(|| lane.take_batch(true)).count(), 64);
        assert_eq!(lane.due_at(AT_ONCE), None);
        lane.request_ended(0, Vec::new());
        assert_eq!(take(&mut lane, false), Vec::from_iter(640..650));
    }
}
