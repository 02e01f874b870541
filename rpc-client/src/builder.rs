//! The settings of a client.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::limits::MAX_POLL_WAIT;
use sqs_rpc_core::internal::own_queue::{OwnQueue, QueueSettings};
use sqs_rpc_core::internal::telemetry::describe_durations;
use sqs_rpc_core::internal::{Batcher, Link, StoreSettings, check_poll_wait, require};
use sqs_rpc_core::store::Store;
use sqs_rpc_core::{Metadata, SetupError, Transport};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::client::Client;
use crate::connection::{Connection, DEFAULT_TIMEOUT};
use crate::controls::Controls;
use crate::intercept::{Interceptor, Outgoing};
use crate::large_messages::LargeMessages;
use crate::mailbox::{Bounds, Budget};
use crate::retry::{Retries, Retry};
use crate::waiters::Waiters;

impl Client {
    /// Creates a reply queue and starts reading it, with the default settings.
    ///
    /// # Errors
    /// As [`ClientBuilder::connect`].
    pub async fn connect(transport: impl Transport) -> Result<Self, SetupError> {
        Self::builder(transport).connect().await
    }

    /// Starts setting up a client.
    pub fn builder(transport: impl Transport) -> ClientBuilder {
        ClientBuilder::new(Box::new(transport))
    }
}

/// Sets up a [`Client`].
#[must_use = "a builder does nothing until `connect` is awaited"]
pub struct ClientBuilder {
    transport: Box<dyn Transport>,
    queue_settings: QueueSettings,
    existing_queue: Option<String>,
    is_send_only: bool,
    metadata: Metadata,
    interceptors: Vec<Interceptor>,
    retry: Option<Retry>,
    store: StoreSettings,
    timeout: Duration,
    close_timeout: Duration,
    poll_wait: Duration,
    max_in_flight: usize,
    max_virtual_queues: usize,
    unread: Bounds,
    seed: Option<u64>,
}

impl ClientBuilder {
    fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            transport,
            queue_settings: QueueSettings::default(),
            existing_queue: None,
            is_send_only: false,
            metadata: Metadata::new(),
            interceptors: Vec::new(),
            retry: None,
            store: StoreSettings::default(),
            timeout: DEFAULT_TIMEOUT,
            close_timeout: Duration::from_secs(30),
            poll_wait: MAX_POLL_WAIT,
            max_in_flight: 10_000,
            max_virtual_queues: 1_000_000,
            unread: Bounds { bytes_each: 64 << 20, bytes_in_all: 256 << 20, assured_messages: 100 },
            seed: None,
        }
    }

    /// The timeout of a call that sets none. Default: 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Adds a header to every request for a service. A request's own of that name wins.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(name.into(), value.into());
        self
    }

    /// Passes every request for a service through an async function, which can change its headers.
    ///
    /// Interceptors run in the order of adding, for each attempt, within the call's timeout. An
    /// error ends the attempt as [`Intercepted`](crate::FailureKind::Intercepted), with nothing
    /// sent. The requests of one FIFO group pass through one at a time, to keep their order.
    ///
    /// ```
    /// # use sqs_rpc_client::{Client, Outgoing};
    /// # #[derive(Clone)] struct Tokens;
    /// # impl Tokens { async fn fresh(&self) -> std::io::Result<String> { Ok(String::new()) } }
    /// # let (sqs, tokens) = (sqs_broker::Broker::new().transport(), Tokens);
    /// let builder = Client::builder(sqs).intercept(move |mut request: Outgoing| {
    ///     let tokens = tokens.clone();
    ///     async move {
    ///         request.metadata_mut().insert("authorization".into(), tokens.fresh().await?);
    ///         Ok(request)
    ///     }
    /// });
    /// ```
    pub fn intercept<F>(
        mut self,
        interceptor: impl Fn(Outgoing) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Outgoing, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.interceptors.push(Box::new(move |request| Box::pin(interceptor(request))));
        self
    }

    /// Makes failed calls again as `policy` says. By default only their SQS requests are retried.
    pub fn retry(self, policy: Retry) -> Self {
        Self { retry: Some(policy), ..self }
    }

    /// Keeps bodies that fit in no message in `store`, and allows [jobs](crate::Service::start). Servers need
    /// the same store, so give it to them first.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store.store = Some(Arc::new(store));
        self
    }

    /// The largest body that goes through the store, either way. Default: 64 MiB.
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.store.max_payload_bytes = bytes;
        self
    }

    /// Follows the pointers of AWS's extended clients too. Whoever can send a reply can then have any
    /// object of the store read and deleted, but for records and other queues' payloads.
    pub fn accept_foreign_payloads(mut self) -> Self {
        self.store.accepts_foreign_payloads = true;
        self
    }

    /// How long [`Client::close`] waits for calls before it fails them. Default: 30 s.
    pub fn close_timeout(self, close_timeout: Duration) -> Self {
        Self { close_timeout, ..self }
    }

    /// How long an idle poll lasts, from 1 to 20 s. Default: 20 s, which costs the fewest requests.
    pub fn poll_wait(self, poll_wait: Duration) -> Self {
        Self { poll_wait, ..self }
    }

    /// How many calls and sends can be under way. More wait their turn, within their timeouts.
    /// Default: 10,000.
    pub fn max_in_flight(self, max_in_flight: usize) -> Self {
        Self { max_in_flight, ..self }
    }

    /// How many virtual queues can exist at once. Making another fails. Default: 1,000,000.
    pub fn max_virtual_queues(self, max_virtual_queues: usize) -> Self {
        Self { max_virtual_queues, ..self }
    }

    /// The memory for the unread messages of one virtual queue, each counted as its body and about
    /// 160 bytes. More are dropped, and the reader is told how many. Default: 64 MiB.
    pub fn virtual_queue_bytes(mut self, bytes: usize) -> Self {
        self.unread.bytes_each = bytes;
        self
    }

    /// The same for all virtual queues together. Default: 256 MiB.
    pub fn max_unread_bytes(mut self, bytes: usize) -> Self {
        self.unread.bytes_in_all = bytes;
        self
    }

    /// How many unread messages a virtual queue has room for even past the two bounds in bytes.
    /// Default: 100, so that others that nobody reads cannot shut it out.
    pub fn virtual_queue_capacity(mut self, virtual_queue_capacity: usize) -> Self {
        self.unread.assured_messages = virtual_queue_capacity;
        self
    }

    /// How the reply queue's name starts. Default: `rpc-reply-`.
    ///
    /// Servers refuse a prefix that does not start with the default, unless told to accept it.
    pub fn reply_queue_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.queue_settings.prefix = prefix.into();
        self
    }

    /// Sets an SQS attribute of the reply queue, such as `Policy` or `KmsMasterKeyId`.
    pub fn reply_queue_attribute(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.queue_settings.attributes.insert(name.into(), value.into());
        self
    }

    /// Adds a tag to the reply queue.
    pub fn reply_queue_tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.queue_settings.tags.insert(name.into(), value.into());
        self
    }

    /// How long after its last heartbeat another client may delete the reply queue.
    /// Default: 300 s. Three heartbeats are sent in that time, each an SQS request.
    pub fn idle_retention(mut self, retention: Duration) -> Self {
        self.queue_settings.idle_retention = retention;
        self
    }

    /// Takes replies from an existing queue, by name or URL, instead of making one.
    ///
    /// The client then needs no right to create, tag or delete queues, and never replaces or
    /// deletes this one. Nothing else may read it: a client deletes the replies it does not expect.
    /// Its name must start with `rpc-reply-`, unless the servers are told to accept it.
    pub fn existing_reply_queue(self, queue: impl Into<String>) -> Self {
        Self { existing_queue: Some(queue.into()), ..self }
    }

    /// Has no reply queue, for a program that only [sends](crate::Service::send). It then makes no
    /// SQS request but to find queues and to send, and its calls fail.
    pub fn send_only(self) -> Self {
        Self { is_send_only: true, ..self }
    }

    /// Makes ids and jitter repeatable, for tests. Give each client its own seed: two with the
    /// same one would share a reply queue.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Creates or finds the reply queue, waits until SQS shows it, and starts reading it.
    ///
    /// # Errors
    /// When a setting is invalid, SQS refuses, or SQS cannot be reached within a few seconds.
    ///
    /// # Cancel safety
    /// Dropping the future deletes the queue in the background. If the process ends first, that is
    /// left to a sweeper.
    pub async fn connect(self) -> Result<Client, SetupError> {
        self.check()?;
        describe_durations(&[(
            "rpc.client.call.duration",
            "How long a call took, with its retries",
        )]);
        let link = Link::new(self.transport, self.seed);
        let store = self.store.open(&link)?;
        let waiters = Waiters::new(Controls::new(&link), store.clone().map(LargeMessages::new));
        let replies = match &self.existing_queue {
            _ if self.is_send_only => OwnQueue::none(&link),
            Some(queue) => {
                OwnQueue::existing(&link, queue, self.poll_wait, waiters.clone()).await?
            }
            None => {
                OwnQueue::create(&link, self.queue_settings, self.poll_wait, waiters.clone())
                    .await?
            }
        };
        Ok(Client(Arc::new(Connection {
            outbox: Batcher::new(link.clone(), None),
            link,
            waiters,
            replies,
            store,
            is_send_only: self.is_send_only,
            metadata: self.metadata,
            interceptors: self.interceptors,
            group_turns: Default::default(),
            retries: self.retry.map(Retries::new),
            calls: TaskTracker::new(),
            call_permits: Arc::new(Semaphore::new(self.max_in_flight)),
            closed: Default::default(),
            virtual_queue_permits: Arc::new(Semaphore::new(self.max_virtual_queues)),
            unread: Budget::new(self.unread),
            timeout: self.timeout,
            close_timeout: self.close_timeout,
        })))
    }

    fn check(&self) -> Result<(), SetupError> {
        for (name, bound) in [
            ("max_in_flight", self.max_in_flight),
            ("max_virtual_queues", self.max_virtual_queues),
            ("virtual_queue_capacity", self.unread.assured_messages),
        ] {
            let most = Semaphore::MAX_PERMITS;
            require((1..=most).contains(&bound), format_args!("{name} must be from 1 to {most}"))?;
        }
        require(
            self.existing_queue.is_none() || self.queue_settings == QueueSettings::default(),
            "an existing reply queue keeps its own name, attributes and tags; do not set them too",
        )?;
        let sets_reply_queue =
            self.existing_queue.is_some() || self.queue_settings != QueueSettings::default();
        require(
            !(self.is_send_only && sets_reply_queue),
            "a send_only client has no reply queue to set up",
        )?;
        self.retry.as_ref().map_or(Ok(()), Retry::check)?;
        check_poll_wait(self.poll_wait)?;
        self.queue_settings.check()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}
