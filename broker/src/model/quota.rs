//! The limits of SQS that more than one rule needs.

use std::time::Duration;

pub(crate) const MAX_MESSAGE_BYTES: u32 = 1_048_576;
pub(crate) const MAX_BATCH_ENTRIES: u32 = 10;
pub(crate) const MAX_DELAY_SECONDS: u32 = 900;
pub(crate) const MAX_WAIT_SECONDS: u32 = 20;
pub(crate) const MAX_VISIBILITY_SECONDS: u32 = 43_200;
pub(crate) const MAX_IN_FLIGHT: usize = 120_000;

/// How long a deleted queue's name stays taken, and the least time between two purges.
pub(crate) const COOLDOWN: Duration = Duration::from_secs(60);

/// How long a FIFO queue remembers deduplication ids and receive attempts.
pub(crate) const FIFO_MEMORY: Duration = Duration::from_secs(300);

pub(crate) fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
/// As many as `ListMessageMoveTasks` can show.
pub(crate) const TASKS_KEPT: usize = 10;
pub(crate) const LONGEST_TASK: Duration = Duration::from_secs(36 * 3600);
/// On a standard queue that allows more, a message received this often goes to the back.
pub(crate) const RECEIVES_BEFORE_GOING_BACK: u32 = 3;
/// Below these a tenant is never noisy, so that a queue with little traffic keeps its order.
pub(crate) const NOISY_IN_FLIGHT: usize = 30;
pub(crate) const NOISY_BUSY_TIME: Duration = Duration::from_secs(30);
/// How long processing time counts against a tenant, at most.
pub(crate) const BUSY_WINDOW: Duration = Duration::from_secs(300);
