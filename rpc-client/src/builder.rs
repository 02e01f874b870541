//! Puts a client together.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::runtime::BoxError;
use sqs_rpc_core::store::Store;
use sqs_rpc_core::{SetupError, Transport};

use crate::call::{Connection, Outgoing, Settings};
use crate::client::Client;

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
        ClientBuilder { transport: Box::new(transport), settings: Settings::default() }
    }
}

/// Sets up a [`Client`].
#[derive(derive_more::Debug)]
#[must_use = "a builder does nothing until `connect` is awaited"]
#[debug("ClientBuilder")]
pub struct ClientBuilder {
    transport: Box<dyn Transport>,
    pub(crate) settings: Settings,
}

impl ClientBuilder {
    /// Adds a header to every request for a service. A request's own of that name wins.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.metadata.insert(name.into(), value.into());
        self
    }

    /// Has each request that is made [`within`](crate::Call::within) a handler's context take the header
    /// `name` from there. By default none is passed on.
    ///
    /// A request's own header wins. If the context lacks the header, the request does too, whatever the
    /// client's [`metadata`](Self::metadata) has. No interceptor can change it on such a request.
    pub fn propagate(mut self, name: impl Into<String>) -> Self {
        self.settings.propagated.push(name.into());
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
        F: Future<Output = Result<Outgoing, BoxError>> + Send + 'static,
    {
        self.settings.interceptors.push(Box::new(move |request| Box::pin(interceptor(request))));
        self
    }

    /// Keeps bodies that fit in no message in `store`, and allows [jobs](crate::Service::start). Servers need
    /// the same store, so give it to them first.
    pub fn store(mut self, store: impl Store) -> Self {
        self.settings.store.store = Some(Arc::new(store));
        self
    }

    /// The largest body that goes through the store, either way. Default: 64 MiB.
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.settings.store.max_payload_bytes = bytes;
        self
    }

    /// Follows the pointers of AWS's extended clients too. Whoever can send a reply can then have any
    /// object of the store read and deleted, but for records and other queues' payloads.
    pub fn accept_foreign_payloads(mut self) -> Self {
        self.settings.store.accepts_foreign_payloads = true;
        self
    }

    /// How the reply queue's name starts. Default: `rpc-reply-`.
    ///
    /// Servers refuse a prefix that does not start with the default, unless told to accept it.
    pub fn reply_queue_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.reply_queue.prefix = prefix.into();
        self
    }

    /// Sets an SQS attribute of the reply queue, such as `Policy` or `KmsMasterKeyId`.
    pub fn reply_queue_attribute(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.settings.reply_queue.attributes.insert(name.into(), value.into());
        self
    }

    /// Adds a tag to the reply queue.
    pub fn reply_queue_tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.reply_queue.tags.insert(name.into(), value.into());
        self
    }

    /// How long after its last heartbeat another client may delete the reply queue.
    /// Default: 300 s. Three heartbeats are sent in that time, each an SQS request.
    pub fn idle_retention(mut self, retention: Duration) -> Self {
        self.settings.reply_queue.idle_retention = retention;
        self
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
        Connection::open(self.transport, self.settings).await.map(|it| Client(Arc::new(it)))
    }
}
