//! Batches from a FIFO queue, which can hold several requests of one group.
//!
//! If the first of those fails, its followers go back unrun, and each has spent a receive. SQS gives
//! out a group only up to its first hidden message. So followers are kept hidden while the one that
//! failed is delivered again, and it reaches the dead-letter queue long before they could.

use std::time::Duration;

use sqs_rpc_core::protocol::MAX_BATCH_ENTRIES;
use sqs_rpc_core::runtime::{AfterDelete, Backoff};
use tokio::time::Instant;

use super::arrival::Arrival;
use crate::delivery::{Disposal, Outcome, RELEASE_DELAYS};
use crate::queue::RequestQueue;

/// With fewer, a follower has no receives to spare.
const FEWEST_RECEIVES: u32 = 10;
/// About as long as a request that keeps failing takes to be dead-lettered.
const LONGEST_HIDING: Duration = Duration::from_mins(30);
/// Long enough for a whole batch of those.
const CAUTION: Duration = Duration::from_hours(6);

pub(super) struct Fifo {
    max_receives: u32,
    singly_until: Instant,
}

impl Fifo {
    pub(super) fn new(queue: &RequestQueue) -> Self {
        let is_known = queue.dead_letters.is_some() || queue.max_receives == u32::MAX;
        let max_receives = if is_known { queue.max_receives } else { 0 };
        Self { max_receives, singly_until: Instant::now() }
    }

    /// How many requests to ask for. More than one only pays while handlers are quick.
    pub(super) fn batch(&self, ahead: usize) -> usize {
        let is_safe = self.max_receives >= FEWEST_RECEIVES && Instant::now() >= self.singly_until;
        if is_safe && ahead > 0 { MAX_BATCH_ENTRIES } else { 1 }
    }

    /// Gives the first of each group, with the others as its followers.
    pub(super) fn line_up(&mut self, arrivals: impl Iterator<Item = Arrival>) -> Vec<Arrival> {
        let mut firsts = Vec::<Arrival>::new();
        for arrival in arrivals {
            let message = &arrival.delivery.message;
            match firsts.iter_mut().find(|it| it.delivery.message.group_id == message.group_id) {
                None => firsts.push(arrival),
                Some(first) => {
                    // Hiding has not been enough: several before it have failed, or the queue is slow.
                    if message.receive_count > self.max_receives / 2 {
                        self.singly_until = Instant::now() + CAUTION;
                    }
                    first.followers.push(arrival);
                }
            }
        }
        firsts
    }
}

/// For the followers of a request that is still in the queue, and hidden for `delay`. The more receives
/// they have spent, the more of its deliveries they miss.
pub(crate) fn put_back(
    followers: impl Iterator<Item = Arrival>,
    delay: Duration,
    max_receives: u32,
) {
    let hidings = Backoff(2 * delay.max(RELEASE_DELAYS.0), delay + LONGEST_HIDING);
    for (place, Arrival { delivery, lease, .. }) in (0..).zip(followers) {
        let receives = delivery.message.receive_count;
        // With none to spare, each must come back alone, whatever becomes of those before it.
        let turns = if receives.saturating_add(2) >= max_receives { place } else { 0 };
        let hiding = hidings.after(receives) + LONGEST_HIDING * turns;
        lease.settle(Outcome::Interrupted, Disposal::Release(hiding), AfterDelete::default());
    }
}
