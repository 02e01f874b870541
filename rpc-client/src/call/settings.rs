//! The settings of a client. Its builder's plain setters are derived from the fields.

use std::time::Duration;

use derive_setters::Setters;
use sqs_rpc_core::protocol::{IDEMPOTENCY_KEY, MAX_POLL_WAIT};
use sqs_rpc_core::runtime::{QueueSettings, StoreSettings, check_poll_wait, require};
use sqs_rpc_core::{Metadata, SetupError};
use tokio::sync::Semaphore;

use super::intercept::Interceptor;
use super::retry::Retry;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Setters)]
#[setters(generate_delegates(ty = "crate::ClientBuilder", field = "settings"))]
pub(crate) struct Settings {
    /// The timeout of a call that sets none. Default: 30 s.
    pub(crate) timeout: Duration,
    /// Makes failed calls again as `policy` says. By default only their SQS requests are retried.
    #[setters(strip_option)]
    pub(crate) retry: Option<Retry>,
    /// How long [`Client::close`](crate::Client::close) waits for calls before it fails them. Default: 30 s.
    pub(crate) close_timeout: Duration,
    /// How long an idle poll lasts, from 1 to 20 s. Default: 20 s, which costs the fewest requests.
    pub(crate) poll_wait: Duration,
    /// How many calls and sends can be under way. More wait their turn, within their timeouts.
    /// Default: 10,000.
    pub(crate) max_in_flight: usize,
    /// How many virtual queues can exist at once. Making another fails. Default: 1,000,000.
    pub(crate) max_virtual_queues: usize,
    /// The memory for the unread messages of one virtual queue, each counted as its body and about
    /// 160 bytes. More are dropped, and the reader is told how many. Default: 64 MiB.
    pub(crate) virtual_queue_bytes: usize,
    /// The same for all virtual queues together. An empty one takes a message of any size while the
    /// total is within twice this. Default: 256 MiB.
    pub(crate) max_unread_bytes: usize,
    /// Takes replies from an existing queue, by name or URL, instead of making one.
    ///
    /// The client then needs no right to create, tag or delete queues, and never replaces or
    /// deletes this one. Nothing else may read it: a client deletes the replies it does not expect.
    /// Its name must start with `rpc-reply-`, unless the servers are told to accept it.
    #[setters(strip_option, into)]
    pub(crate) existing_reply_queue: Option<String>,
    /// Has no reply queue, for a program that only [sends](crate::Service::send). It then makes no
    /// SQS request but to find queues and to send, and its calls fail.
    #[setters(bool)]
    pub(crate) send_only: bool,
    /// Makes ids and jitter repeatable, for tests. Give each client its own seed: two with the
    /// same one would share a reply queue.
    #[setters(strip_option)]
    pub(crate) seed: Option<u64>,
    #[setters(skip)]
    pub(crate) metadata: Metadata,
    #[setters(skip)]
    pub(crate) propagated: Vec<String>,
    #[setters(skip)]
    pub(crate) interceptors: Vec<Interceptor>,
    #[setters(skip)]
    pub(crate) reply_queue: QueueSettings,
    #[setters(skip)]
    pub(crate) store: StoreSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: DEFAULT_TIMEOUT,
            retry: None,
            close_timeout: Duration::from_secs(30),
            poll_wait: MAX_POLL_WAIT,
            max_in_flight: 10_000,
            max_virtual_queues: 1_000_000,
            virtual_queue_bytes: 64 << 20,
            max_unread_bytes: 256 << 20,
            existing_reply_queue: None,
            send_only: false,
            seed: None,
            metadata: Metadata::new(),
            propagated: Vec::new(),
            interceptors: Vec::new(),
            reply_queue: QueueSettings::default(),
            store: StoreSettings::default(),
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), SetupError> {
        for (name, bound) in
            [("max_in_flight", self.max_in_flight), ("max_virtual_queues", self.max_virtual_queues)]
        {
            let most = Semaphore::MAX_PERMITS;
            require((1..=most).contains(&bound), format_args!("{name} must be from 1 to {most}"))?;
        }
        require(
            self.existing_reply_queue.is_none() || self.reply_queue == QueueSettings::default(),
            "an existing reply queue keeps its own name, attributes and tags; do not set them too",
        )?;
        let sets_reply_queue =
            self.existing_reply_queue.is_some() || self.reply_queue != QueueSettings::default();
        require(
            !(self.send_only && sets_reply_queue),
            "a send_only client has no reply queue to set up",
        )?;
        require(
            !self.propagated.iter().any(|name| name == IDEMPOTENCY_KEY),
            "an idempotency key cannot be propagated, since a handler's calls would all share it; \
             give each a key made from context.idempotency_key()",
        )?;
        self.retry.as_ref().map_or(Ok(()), Retry::check)?;
        check_poll_wait(self.poll_wait)?;
        self.reply_queue.check()
    }
}
