//! The setters of a server's settings.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::store::Store;

use super::ServerBuilder;
use crate::admission::ReplyAddress;

/// Settings.
impl ServerBuilder {
    /// How many requests run at once. The rest stay in the queue for other servers. Default: 64.
    pub fn max_concurrency(mut self, max_concurrency: usize) -> Self {
        self.settings.max_concurrency = max_concurrency;
        self
    }

    /// No poll starts while requests and unsent replies of over 16 KiB take this much memory, so
    /// fewer handlers run at once when bodies are large. A body in the store counts at its stated
    /// size. Requests in a [waiting room](crate::Limits::waiting) do not count. Default: 256 MiB.
    pub fn max_held_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_held_bytes = bytes;
        self
    }

    /// After how many runs a [`retryable`](crate::Method::retryable) error is sent to the caller after all.
    /// Default: 3.
    ///
    /// A server counts the runs that it saw fail, so a request that goes from server to server can
    /// run more often. The error is sent sooner if the deadline or the dead-letter queue is next.
    /// A server that may not read the queue's attributes cannot tell that, and counts deliveries.
    pub fn max_attempts(mut self, max_attempts: u32) -> Self {
        self.settings.max_attempts = max_attempts;
        self
    }

    /// How soon another server gets a request if this one crashes, in whole seconds. Default: 10 s.
    ///
    /// It does not limit a handler: the lease is renewed at half time, for up to 12 hours.
    pub fn visibility_timeout(mut self, timeout: Duration) -> Self {
        self.settings.visibility_timeout = timeout;
        self
    }

    /// How long an idle poll lasts, from 1 to 20 s. Default: 20 s, which costs the fewest requests;
    /// a shorter one makes for a quicker shutdown.
    pub fn poll_wait(mut self, wait: Duration) -> Self {
        self.settings.poll_wait = wait;
        self
    }

    /// How long running handlers get to finish at shutdown. Default: 20 s.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.settings.grace_period = period;
        self
    }

    /// Whether a running handler is cancelled when its caller stops waiting. Default: true.
    pub fn cancel_at_deadline(mut self, cancel: bool) -> Self {
        self.settings.cancel_at_deadline = cancel;
        self
    }

    /// Cancels a handler, and its nested calls, when its call is dropped or its client is closed.
    ///
    /// The server then makes a queue `rpc-control-…` for as long as it runs. A handler that has run
    /// for a second tells its caller where that is, and again every ten seconds.
    pub fn cancellable(mut self) -> Self {
        self.settings.cancellable = true;
        self
    }

    /// Sets an SQS attribute of the control queue, such as `Policy` or `KmsMasterKeyId`.
    pub fn control_queue_attribute(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.settings.control_queue_attributes.insert(name.into(), value.into());
        self
    }

    /// Lets a running handler go on when its lease cannot be renewed, and answers once SQS is back.
    ///
    /// Another server may then run the request at the same time. So a FIFO queue cannot have this.
    pub fn run_through_outages(mut self) -> Self {
        self.settings.run_through_outages = true;
        self
    }

    /// Uses `store` for bodies that fit in no message, for jobs, and to run each idempotency key once among all
    /// the servers that have it.
    pub fn store(mut self, store: impl Store) -> Self {
        self.settings.store.store = Some(Arc::new(store));
        self
    }

    /// The largest body that goes through the store, either way. Default: 64 MiB.
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.settings.store.max_payload_bytes = bytes;
        self
    }

    /// Follows the pointers of AWS's extended clients too. Whoever can send a request can then have
    /// any object of the store read and deleted, but for records and other queues' payloads.
    pub fn accept_foreign_payloads(mut self) -> Self {
        self.settings.store.accepts_foreign_payloads = true;
        self
    }

    /// How long the result of an idempotency key is kept. After that it can run again.
    /// Default: 24 hours.
    pub fn idempotency_expiry(mut self, expiry: Duration) -> Self {
        self.settings.idempotency_expiry = expiry;
        self
    }

    /// How many ended requests are remembered so that their duplicates do not run; the oldest is
    /// forgotten first. Default: 100,000, which takes about 12 MB when full.
    pub fn remembered_requests(mut self, count: usize) -> Self {
        self.settings.remembered_requests = count;
        self
    }

    /// Decides which reply addresses to accept, in place of
    /// [`ReplyAddress::is_accepted_by_default`]. A request with any other does not run.
    pub fn accept_replies_to(
        mut self,
        policy: impl Fn(&ReplyAddress<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.reply_policy = Box::new(policy);
        self
    }

    /// Creates a queue that is given by name and does not exist, with a dead-letter queue `<name>-dlq`.
    /// A name that ends in `.fifo` makes both FIFO queues. If it vanishes, it is created again.
    pub fn create_queue(mut self) -> Self {
        self.settings.create_queue = true;
        self
    }

    /// Moves a one-way request to the dead-letter queue as soon as it has failed for good: at once,
    /// or after [`max_attempts`](Self::max_attempts) if its error is retryable. By default it runs
    /// again until the queue's `maxReceiveCount` is spent, as one for an unknown method still does.
    ///
    /// The server sends a copy, of the body and the text attributes, and then deletes the request.
    /// That needs `sqs:SendMessage` on the dead-letter queue. SQS does not know where a copy came
    /// from, so a redrive must name its destination.
    pub fn dead_letter_failures(mut self) -> Self {
        self.settings.dead_letter_failures = true;
        self
    }

    /// Makes jitter repeatable, for tests.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }
}
