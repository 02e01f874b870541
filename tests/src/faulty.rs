//! A transport that misbehaves on request.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sqs_rpc_client::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage,
    Transport, TransportError, TransportErrorKind, async_trait,
};

/// The requests that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    /// `SendMessageBatch`.
    Send,
    /// `ReceiveMessage`.
    Receive,
    /// `DeleteMessageBatch`.
    Delete,
    /// `ChangeMessageVisibilityBatch`.
    ChangeVisibility,
    /// `TagQueue`.
    Tag,
    /// `DeleteQueue`.
    DeleteQueue,
    /// `CreateQueue`.
    CreateQueue,
    /// `GetQueueUrl`.
    FindQueue,
    /// `GetQueueAttributes`.
    ReadAttributes,
    /// `ListQueueTags`.
    ReadTags,
    /// `ListQueues`.
    ListQueues,
}

/// What happens to one request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It fails without taking effect.
    Fail(TransportErrorKind),
    /// It takes effect, but its response is lost.
    LoseResponse,
    /// It takes effect only after this long.
    Delay(Duration),
    /// It never ends.
    Hang,
}

/// A batch request that was passed on.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// How many entries it had.
    pub entries: usize,
    /// How many of them succeeded.
    pub accepted: usize,
}

/// What a [`Faulty::watch`]er is shown.
#[derive(Clone, Copy, Debug)]
pub enum Seen<'a> {
    /// A message that a receive gave.
    Received(&'a ReceivedMessage),
    /// A message of a send, with its queue, and the kind of its error if it had one.
    Sent(&'a OutgoingMessage, &'a str, Option<TransportErrorKind>),
    /// A receipt handle that is about to be deleted.
    Deleting(&'a str),
}

type Watcher = Box<dyn Fn(Seen<'_>) + Send>;
type Guard = Box<dyn FnMut(Operation, &str) -> Result<(), TransportError> + Send>;
type EntryFault = Box<dyn FnMut(&OutgoingMessage) -> Option<TransportErrorKind> + Send>;

/// Passes requests on to another transport, except as told. Clones share their faults.
#[derive(Clone)]
pub struct Faulty {
    inner: Arc<dyn Transport>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    faults: BTreeMap<Operation, VecDeque<Fault>>,
    guard: Option<Guard>,
    entry_fault: Option<EntryFault>,
    watcher: Option<Watcher>,
    deliver_twice: bool,
    latency: Duration,
    batches: BTreeMap<Operation, Vec<Batch>>,
}

impl Faulty {
    /// Wraps `inner`, with no faults yet.
    pub fn new(inner: Arc<dyn Transport>) -> Self {
        Self { inner, state: Arc::default() }
    }

    /// Makes `fault` happen to the next `times` requests for `operation`.
    pub fn inject(&self, operation: Operation, times: usize, fault: Fault) {
        self.state.lock().faults.entry(operation).or_default().extend(vec![fault; times]);
    }

    /// Calls off the faults that have not happened yet.
    pub fn mend(&self) {
        self.state.lock().faults.clear();
    }

    /// Asks `guard` about each request, with its queue's name. An error is the request's answer.
    pub fn guard(
        &self,
        guard: impl FnMut(Operation, &str) -> Result<(), TransportError> + Send + 'static,
    ) {
        self.state.lock().guard = Some(Box::new(guard));
    }

    /// Fails each entry of a send for which `fault` gives an error, and passes on the rest.
    pub fn fail_entries(
        &self,
        fault: impl FnMut(&OutgoingMessage) -> Option<TransportErrorKind> + Send + 'static,
    ) {
        self.state.lock().entry_fault = Some(Box::new(fault));
    }

    /// Shows `watcher` the messages that pass.
    pub fn watch(&self, watcher: impl Fn(Seen<'_>) + Send + 'static) {
        self.state.lock().watcher = Some(Box::new(watcher));
    }

    fn show<'a>(&self, seen: impl Iterator<Item = Seen<'a>>) {
        if let Some(watcher) = &self.state.lock().watcher {
            seen.for_each(watcher);
        }
    }

    /// Makes each receive show each of its messages twice.
    pub fn deliver_twice(&self) {
        self.state.lock().deliver_twice = true;
    }

    /// Delays every request on its way to the queue.
    pub fn add_latency(&self, latency: Duration) {
        self.state.lock().latency = latency;
    }

    /// The batches of `operation` that were passed on and answered.
    pub fn batches(&self, operation: Operation) -> Vec<Batch> {
        self.state.lock().batches.get(&operation).cloned().unwrap_or_default()
    }

    async fn pass<T>(
        &self,
        operation: Operation,
        queue: &str,
        request: impl Future<Output = Result<T, TransportError>>,
    ) -> Result<T, TransportError> {
        let latency = self.state.lock().latency;
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        if let Some(guard) = &mut self.state.lock().guard {
            guard(operation, queue.rsplit('/').next().unwrap_or(queue))?;
        }
        let fault = self.state.lock().faults.get_mut(&operation).and_then(VecDeque::pop_front);
        match fault {
            None => request.await,
            Some(Fault::Fail(kind)) => Err(injected(kind)),
            Some(Fault::LoseResponse) => {
                request.await.and(Err(injected(TransportErrorKind::Uncertain)))
            }
            Some(Fault::Delay(delay)) => {
                tokio::time::sleep(delay).await;
                request.await
            }
            Some(Fault::Hang) => std::future::pending().await,
        }
    }

    async fn pass_batch(
        &self,
        operation: Operation,
        queue: &str,
        request: impl Future<Output = BatchResult>,
    ) -> BatchResult {
        let results = self.pass(operation, queue, request).await?;
        let batch = Batch { entries: results.len(), accepted: results.iter().flatten().count() };
        self.state.lock().batches.entry(operation).or_default().push(batch);
        Ok(results)
    }

    async fn send_all_but_faulty(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        let fault_of = |message| self.state.lock().entry_fault.as_mut()?(message);
        let faults: Vec<_> = messages.iter().map(fault_of).collect();
        let sound = messages.iter().zip(&faults).filter(|(_, fault)| fault.is_none());
        let sound: Vec<_> = sound.map(|(message, _)| message.clone()).collect();
        let sent =
            if sound.is_empty() { Vec::new() } else { self.inner.send(queue, &sound).await? };
        let mut sent = sent.into_iter();
        let result =
            |fault: Option<_>| fault.map(|kind| Err(injected(kind))).or_else(|| sent.next());
        Ok(faults.into_iter().filter_map(result).collect())
    }
}

fn injected(kind: TransportErrorKind) -> TransportError {
    TransportError::new(kind, format_args!("injected {kind:?}"))
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the transport's own")]
impl Transport for Faulty {
    async fn queue_url(&self, name: &str) -> Result<String, TransportError> {
        self.pass(Operation::FindQueue, name, self.inner.queue_url(name)).await
    }

    async fn create_queue(
        &self,
        name: &str,
        attributes: &Properties,
        tags: &Properties,
    ) -> Result<String, TransportError> {
        self.pass(Operation::CreateQueue, name, self.inner.create_queue(name, attributes, tags))
            .await
    }

    async fn delete_queue(&self, queue: &str) -> Result<(), TransportError> {
        self.pass(Operation::DeleteQueue, queue, self.inner.delete_queue(queue)).await
    }

    async fn list_queues(
        &self,
        prefix: &str,
        next_token: Option<&str>,
    ) -> Result<QueuePage, TransportError> {
        self.pass(Operation::ListQueues, "", self.inner.list_queues(prefix, next_token)).await
    }

    async fn queue_attributes(&self, queue: &str) -> Result<Properties, TransportError> {
        self.pass(Operation::ReadAttributes, queue, self.inner.queue_attributes(queue)).await
    }

    async fn queue_tags(&self, queue: &str) -> Result<Properties, TransportError> {
        self.pass(Operation::ReadTags, queue, self.inner.queue_tags(queue)).await
    }

    async fn tag_queue(&self, queue: &str, tags: &Properties) -> Result<(), TransportError> {
        self.pass(Operation::Tag, queue, self.inner.tag_queue(queue, tags)).await
    }

    async fn send(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        let results = self
            .pass_batch(Operation::Send, queue, self.send_all_but_faulty(queue, messages))
            .await;
        self.show(messages.iter().enumerate().map(|(place, message)| {
            let error = results.as_ref().map_or_else(Some, |results| results[place].as_ref().err());
            Seen::Sent(message, queue, error.map(TransportError::kind))
        }));
        results
    }

    async fn receive(
        &self,
        queue: &str,
        options: ReceiveOptions,
    ) -> Result<Vec<ReceivedMessage>, TransportError> {
        let mut messages =
            self.pass(Operation::Receive, queue, self.inner.receive(queue, options)).await?;
        self.show(messages.iter().map(Seen::Received));
        if self.state.lock().deliver_twice {
            messages.extend_from_within(..);
        }
        Ok(messages)
    }

    async fn delete(&self, queue: &str, receipt_handles: &[String]) -> BatchResult {
        self.show(receipt_handles.iter().map(|handle| Seen::Deleting(handle)));
        self.pass_batch(Operation::Delete, queue, self.inner.delete(queue, receipt_handles)).await
    }

    async fn change_visibility(&self, queue: &str, changes: &[(String, Duration)]) -> BatchResult {
        let request = self.inner.change_visibility(queue, changes);
        self.pass_batch(Operation::ChangeVisibility, queue, request).await
    }

    fn now(&self) -> Option<SystemTime> {
        self.inner.now()
    }

    fn receive_is_cancel_safe(&self) -> bool {
        self.inner.receive_is_cancel_safe()
    }

    fn with_own_connections(&self) -> Option<Box<dyn Transport>> {
        let inner = self.inner.with_own_connections()?.into();
        Some(Box::new(Self { inner, state: self.state.clone() }))
    }
}

impl fmt::Debug for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Faulty").finish_non_exhaustive()
    }
}
