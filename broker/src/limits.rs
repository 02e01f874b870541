//! The bounds that keep a broker within its means, and the counting of bytes against them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::{Code, Result};

/// The bounds of a broker. These are its own; SQS's limits apply as well.
///
/// ```
/// # use serde_json::json;
/// # use sqs_broker::{Broker, Limits};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let broker = Broker::builder().limits(Limits::new().max_queues(1)).build();
/// assert!(broker.request("CreateQueue", json!({"QueueName": "first"})).await.is_ok());
/// assert!(broker.request("CreateQueue", json!({"QueueName": "second"})).await.is_err());
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Limits {
    pub(crate) max_stored_bytes: usize,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_buffered_bytes: usize,
    pub(crate) max_connections: usize,
    pub(crate) max_queues: usize,
    pub(crate) max_database_connections: usize,
    pub(crate) request_timeout: Duration,
    pub(crate) is_relaxed: bool,
}

impl Limits {
    /// The storage format numbers its queues with 19 bits.
    const MOST_QUEUES: usize = 500_000;
    const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

    /// The defaults.
    pub fn new() -> Self {
        Self {
            max_stored_bytes: 2 << 30,
            max_request_bytes: 8 << 20,
            max_buffered_bytes: 512 << 20,
            max_connections: 20_000,
            max_queues: 100_000,
            max_database_connections: 10,
            request_timeout: Duration::from_secs(30),
            is_relaxed: false,
        }
    }

    /// The memory for queues, messages and all that is remembered about them; 2 GiB by default.
    /// At the limit, sends and new queues get a retryable 503 while receives and deletes go on.
    pub fn max_stored_bytes(self, bytes: usize) -> Self {
        Self { max_stored_bytes: bytes, ..self }
    }

    /// The largest request body; 8 MiB by default, which holds a fully escaped 1 MiB message.
    pub fn max_request_bytes(self, bytes: usize) -> Self {
        Self { max_request_bytes: bytes, ..self }
    }

    /// The memory for large requests and responses on their way; 512 MiB by default.
    pub fn max_buffered_bytes(self, bytes: usize) -> Self {
        Self { max_buffered_bytes: bytes, ..self }
    }

    /// The open connections of each listener; 20,000 by default. The process must be allowed that
    /// many open files, and 128 more for refusing others.
    pub fn max_connections(self, connections: usize) -> Self {
        Self { max_connections: connections, ..self }
    }

    /// The number of queues; 100,000 by default, and never more than 500,000.
    pub fn max_queues(self, queues: usize) -> Self {
        Self { max_queues: queues.min(Self::MOST_QUEUES), ..self }
    }

    /// The connections that a node uses for requests to its database; 10 by default, and from 1 to
    /// 1,000. It has one more, to listen on.
    pub fn max_database_connections(self, connections: usize) -> Self {
        Self { max_database_connections: connections.clamp(1, 1000), ..self }
    }

    /// The time to send a request's body, and the time from one response to the next request's
    /// head; 30 seconds by default, and never more than a day. A long poll's wait does not count.
    pub fn request_timeout(self, timeout: Duration) -> Self {
        Self { request_timeout: timeout.min(Self::LONGEST_TIMEOUT), ..self }
    }

    /// Whether to take what SQS would refuse: a message of any size or with over ten attributes,
    /// and a receive that asks for over ten messages or 20 seconds, which gets just so many.
    pub fn relaxed(self, is_relaxed: bool) -> Self {
        Self { is_relaxed, ..self }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

/// Bytes in use, against one limit.
#[derive(Debug)]
pub(crate) struct Budget {
    name: &'static str,
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub(crate) fn new(name: &'static str, limit: usize) -> Self {
        Self { name, limit, used: AtomicUsize::new(0) }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    /// Whether so many more bytes fit. Requests that run at once can each be told that they do.
    pub(crate) fn has_room_for(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.limit
    }

    pub(crate) fn check_room(&self, bytes: usize) -> Result<()> {
        if self.has_room_for(bytes) {
            return Ok(());
        }
        Err(Code::ServiceUnavailable.error(format!(
            "The broker has reached its memory limit ({} = {}). Try again later, or raise the limit.",
            self.name, self.limit
        )))
    }

    /// Refuses once the count has passed the limit, as responses that nobody reads can make it.
    pub(crate) fn check_not_full(&self) -> Result<()> {
        self.check_room(0)
    }

    /// Notes that something which took `before` bytes now takes `after`.
    pub(crate) fn resize(&self, before: usize, after: usize) {
        if before != after {
            self.used.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
        }
    }
}
