//! What a handler knows about its request.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use futures_util::future::{BoxFuture, Shared};
use http::Extensions;
use sqs_rpc_core::protocol::{Attribute, IDEMPOTENCY_KEY, accepts, read_metadata};
use sqs_rpc_core::{Metadata, ReceivedMessage, Rejection, Scope, Sender};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::delivery::{Answer, Delivery, Handled, Run, Senders};
use crate::execution::durable::{Name, Operation, Records, ResultSlot};

/// The circumstances of one request. Cheap to clone.
///
/// Its `Debug` form leaves out the body and the values of the metadata, which may be secret.
#[derive(Clone, derive_more::Debug)]
#[debug("Context {{ method: {:?}, correlation_id: {:?}, attempt: {:?}, deadline: {:?}, metadata_keys: {:?}, .. }}", self.method(), self.correlation_id(), self.attempt(), self.deadline, self.metadata().keys())]
pub struct Context {
    pub(super) message: Arc<ReceivedMessage>,
    metadata: Option<Arc<Metadata>>,
    extensions: Option<Arc<Extensions>>,
    deadline: Option<Instant>,
    sender: Option<Sender>,
    /// Whom a layer has found the caller to be.
    pub(super) caller: Option<Arc<str>>,
    pub(super) is_idempotent: bool,
    /// Takes what must be seen to its end even if a layer drops it.
    pub(super) past_layers: Option<UnboundedSender<Shared<BoxFuture<'static, Handled>>>>,
    /// In an `Arc` so that a request clones no token, which takes a lock that all would share.
    pub(super) server: Arc<ServerState>,
    pub(super) run: Arc<Run>,
}

/// What the requests of one server share.
#[derive(Debug, Default)]
pub(crate) struct ServerState {
    /// Tells handlers that shutdown has begun.
    pub(crate) stopping: CancellationToken,
    pub(crate) records: Option<Records>,
    pub(crate) senders: Arc<Senders>,
    /// The requests whose handlers have not returned or been dropped.
    pub(crate) at_work: TaskTracker,
}

// A handler may use `catch_unwind`, which the extensions alone would forbid.
impl UnwindSafe for Context {}
impl RefUnwindSafe for Context {}

impl Context {
    /// Fails if the request's metadata or timeout is malformed.
    pub(super) fn of(
        delivery: &Delivery,
        server: &Arc<ServerState>,
        run: &Arc<Run>,
    ) -> Result<Self, String> {
        let metadata = read_metadata(&delivery.message)?;
        Ok(Self {
            message: delivery.message.clone(),
            metadata: (!metadata.is_empty()).then(|| Arc::new(metadata)),
            extensions: None,
            deadline: delivery.deadline.clone()?,
            sender: server.senders.of(&delivery.message),
            caller: None,
            is_idempotent: false,
            past_layers: None,
            server: server.clone(),
            run: run.clone(),
        })
    }

    /// The same, as it is handed to the handler.
    pub(crate) fn started(self) -> Self {
        self.run.has_started.set(true);
        self
    }

    pub(super) fn is_one_way(&self) -> bool {
        self.attribute(Attribute::ResponseQueueUrl).is_none()
    }

    pub(crate) fn is_job(&self) -> bool {
        self.server.records.is_some()
            && self.is_one_way()
            && self.attribute(Attribute::JobId).is_some()
    }

    pub(super) fn takes_items(&self) -> bool {
        self.is_job() || !self.is_one_way() && accepts(&self.message, "stream")
    }

    /// Whether it has an idempotency key to be seen to. A job's record does that for a job.
    pub(super) fn has_key_to_keep(&self) -> bool {
        self.idempotency_key().is_some() && !self.is_job()
    }

    /// Runs `handler`, unless the store shows that another run has the request's key.
    pub(super) async fn once<F: Future<Output = Handled>>(
        self,
        handler: impl FnOnce(Self) -> F,
    ) -> Handled {
        let key = self.idempotency_key().filter(|_| self.has_key_to_keep());
        let (Some(records), Some(key)) = (&self.server.records, key) else {
            return handler(self).await;
        };
        // Boxed, so that a request with no key does not carry its state.
        Box::pin(records.once(self.operation(key), &self.run, || handler(self.clone()))).await
    }

    /// Runs `handler`, unless the request's operation has committed a result.
    pub(super) async fn commit_once<F: Future<Output = Answer>>(
        self,
        handler: impl FnOnce(ResultSlot, Self) -> F,
    ) -> Handled {
        let job = self.attribute(Attribute::JobId).filter(|_| self.is_job());
        let address = self.attribute(Attribute::ResponseQueueUrl).unwrap_or_default();
        let named = (job.map(|id| (Name::Job(id), "")))
            .or(self.idempotency_key().map(|key| (Name::Key, key)))
            .or(self.correlation_id().map(|id| (Name::Request(address), id)));
        let (Some(records), Some((name, key))) = (&self.server.records, named) else {
            // A message's own id would not do, since a redrive changes it.
            let problem =
                "the method runs once for each request, so give the request a CorrelationId";
            return Ok(Answer::rejected(Rejection::invalid_argument(problem)));
        };
        records
            .commit_once(self.operation(key), name, &self.run, |slot| handler(slot, self.clone()))
            .await
    }

    fn operation<'a>(&'a self, key: &'a str) -> Operation<'a> {
        Operation {
            method: self.method().unwrap_or_default(),
            caller: self.caller.as_deref(),
            principal: (self.sender.as_ref().or(self.server.senders.instead(&self.message)))
                .map(Sender::principal),
            key,
            body: &self.message.body,
            metadata: self.metadata(),
            sent_at: self.message.sent_at,
            is_one_way: self.is_one_way(),
            is_idempotent: self.is_idempotent,
        }
    }

    /// The method that the request names, if any.
    pub fn method(&self) -> Option<&str> {
        self.attribute(Attribute::Method)
    }

    /// The caller's id for this call, the same on each delivery. A caller's retry has a new one.
    pub fn correlation_id(&self) -> Option<&str> {
        self.attribute(Attribute::CorrelationId)
    }

    /// The caller's name for the operation, the same when the caller retries it.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.metadata().get(IDEMPOTENCY_KEY).map(String::as_str)
    }

    /// The caller's headers.
    pub fn metadata(&self) -> &Metadata {
        static NONE: Metadata = Metadata::new();
        self.metadata.as_deref().unwrap_or(&NONE)
    }

    /// Who SQS says sent the request. No caller can make this name another, so compare its
    /// [`principal`](Sender::principal) with those that may call.
    ///
    /// `None` for a copy that no [`own_principal`](crate::ServerBuilder::own_principal) has made.
    /// Treat that as a stranger.
    pub fn sender(&self) -> Option<&Sender> {
        self.server.senders.note_read(&self.message, self.sender.as_ref());
        self.sender.as_ref()
    }

    /// The value of type `T` that a [layer](crate::ServerBuilder::layer) has added, if one has.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.extensions.as_ref()?.get()
    }

    pub(super) fn extensions_mut(&mut self) -> &mut Extensions {
        Arc::make_mut(self.extensions.get_or_insert_default())
    }

    /// The caller's W3C trace context.
    pub fn traceparent(&self) -> Option<&str> {
        self.attribute(Attribute::Traceparent)
    }

    /// The caller's W3C trace state.
    pub fn tracestate(&self) -> Option<&str> {
        self.attribute(Attribute::Tracestate)
    }

    /// The FIFO group, or on a standard queue the tenant.
    pub fn group(&self) -> Option<&str> {
        self.message.group_id.as_deref()
    }

    /// Which delivery of the request this is, from 1. Not every earlier one need have run it.
    pub fn attempt(&self) -> u32 {
        self.message.receive_count
    }

    /// When the caller stops waiting. A nested call inherits it through `within(&context)`.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Whether the server is shutting down, so that the handler has only the grace period left.
    pub fn is_shutting_down(&self) -> bool {
        self.server.stopping.is_cancelled()
    }

    /// Waits until the server is shutting down. Cancel safe.
    pub async fn shutting_down(&self) {
        self.server.stopping.cancelled().await;
    }

    /// Waits until the handler is cancelled. Cancel safe.
    ///
    /// A handler that has called this or [`is_cancelled`](Self::is_cancelled) gets five seconds to
    /// clean up before it is dropped, and its result is ignored. It gets none when its lease or
    /// claim is lost, or the grace period is over.
    pub async fn cancelled(&self) {
        while !self.is_cancelled() {
            self.run.cancelled.cancelled().await;
        }
    }

    /// Whether the handler is [cancelled](Self::cancelled), for work that cannot be dropped.
    pub fn is_cancelled(&self) -> bool {
        self.run.tell_handler()
    }

    fn attribute(&self, attribute: Attribute) -> Option<&str> {
        attribute.get(&self.message).map(|value| &**value)
    }
}

/// For calling a handler directly, in a test.
impl Context {
    /// The context of a first delivery, with no headers, sender or deadline.
    ///
    /// ```
    /// let context = sqs_rpc_server::Context::for_test().with_idempotency_key("order-17");
    /// assert_eq!((context.idempotency_key(), context.attempt()), (Some("order-17"), 1));
    /// ```
    pub fn for_test() -> Self {
        let mut message = ReceivedMessage::default();
        message.receive_count = 1;
        let delivery = Delivery::new(message, Instant::now(), || None);
        Self::of(&delivery, &Arc::default(), &Arc::default()).expect("it has no attributes")
    }

    /// Adds a header.
    #[must_use]
    pub fn with_metadata(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(self.metadata.get_or_insert_default()).insert(name.into(), value.into());
        self
    }

    /// Sets the [`idempotency_key`](Self::idempotency_key).
    #[must_use]
    pub fn with_idempotency_key(self, key: impl Into<String>) -> Self {
        self.with_metadata(IDEMPOTENCY_KEY, key)
    }

    /// Adds an [`extension`](Self::extension), as a layer would.
    #[must_use]
    pub fn with_extension<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.extensions_mut().insert(value);
        self
    }

    /// Sets the [`sender`](Self::sender), from a `SenderId` such as `AROA…:session`.
    #[must_use]
    pub fn with_sender(self, id: &str) -> Self {
        Self { sender: Some(Sender::new(id)), ..self }
    }

    /// Sets the [`deadline`](Self::deadline).
    #[must_use]
    pub fn with_deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Sets the [`attempt`](Self::attempt).
    #[must_use]
    pub fn with_attempt(mut self, attempt: u32) -> Self {
        Arc::make_mut(&mut self.message).receive_count = attempt;
        self
    }

    /// Sets the [`group`](Self::group).
    #[must_use]
    pub fn with_group(mut self, group: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.message).group_id = Some(group.into());
        self
    }

    /// Makes it seem that the server [is shutting down](Self::is_shutting_down).
    #[must_use]
    pub fn with_shutdown(self) -> Self {
        let server = Arc::<ServerState>::default();
        server.stopping.cancel();
        Self { server, ..self }
    }

    /// Makes it seem that the handler [is cancelled](Self::is_cancelled).
    #[must_use]
    pub fn with_cancellation(self) -> Self {
        let run = Arc::<Run>::default();
        run.cancelled.cancel();
        Self { run, ..self }
    }
}

impl From<&Context> for Scope {
    fn from(context: &Context) -> Self {
        context.run.heeds_stop.set(true);
        let mut scope = Self::default();
        scope.deadline = context.deadline;
        scope.traceparent = Attribute::Traceparent.get(&context.message).cloned();
        scope.tracestate = Attribute::Tracestate.get(&context.message).cloned();
        scope.metadata = context.metadata.clone();
        scope.cancelled = Some(context.run.cancelled.clone());
        scope
    }
}
