//! A transport that keeps a test's queues apart from all others at an endpoint.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sqs_rpc_server::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage,
    SqsTransport, Transport, TransportError, async_trait,
};

/// Puts a prefix before each queue's name on the way out, and takes it off on the way back.
#[derive(Clone)]
pub struct Prefixed {
    inner: Arc<dyn Transport>,
    prefix: String,
    created: Arc<Mutex<BTreeSet<String>>>,
}

impl Prefixed {
    /// Wraps `inner`.
    pub fn new(inner: SqsTransport, prefix: String) -> Self {
        Self { inner: Arc::new(inner), prefix, created: Arc::default() }
    }

    /// The real names of the queues that it was asked to create. A listing on AWS can lag.
    pub fn created(&self) -> BTreeSet<String> {
        self.created.lock().clone()
    }

    /// A name that was read from an ARN has the prefix already.
    fn real(&self, queue: &str) -> String {
        let (start, name) = queue.split_at(queue.rfind('/').map_or(0, |slash| slash + 1));
        format!("{start}{}{}", self.prefix, name.trim_start_matches(&self.prefix))
    }

    fn shown(&self, url: String) -> String {
        url.replace(&self.prefix, "")
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the transport's own")]
impl Transport for Prefixed {
    async fn queue_url(&self, name: &str) -> Result<String, TransportError> {
        Ok(self.shown(self.inner.queue_url(&self.real(name)).await?))
    }

    async fn create_queue(
        &self,
        name: &str,
        attributes: &Properties,
        tags: &Properties,
    ) -> Result<String, TransportError> {
        self.created.lock().insert(self.real(name));
        Ok(self.shown(self.inner.create_queue(&self.real(name), attributes, tags).await?))
    }

    async fn delete_queue(&self, queue: &str) -> Result<(), TransportError> {
        self.inner.delete_queue(&self.real(queue)).await
    }

    async fn list_queues(
        &self,
        prefix: &str,
        next_token: Option<&str>,
    ) -> Result<QueuePage, TransportError> {
        let mut page = self.inner.list_queues(&self.real(prefix), next_token).await?;
        page.urls = page.urls.into_iter().map(|url| self.shown(url)).collect();
        Ok(page)
    }

    async fn queue_attributes(&self, queue: &str) -> Result<Properties, TransportError> {
        self.inner.queue_attributes(&self.real(queue)).await
    }

    async fn queue_tags(&self, queue: &str) -> Result<Properties, TransportError> {
        self.inner.queue_tags(&self.real(queue)).await
    }

    async fn tag_queue(&self, queue: &str, tags: &Properties) -> Result<(), TransportError> {
        self.inner.tag_queue(&self.real(queue), tags).await
    }

    async fn send(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        self.inner.send(&self.real(queue), messages).await
    }

    async fn receive(
        &self,
        queue: &str,
        options: ReceiveOptions,
    ) -> Result<Vec<ReceivedMessage>, TransportError> {
        self.inner.receive(&self.real(queue), options).await
    }

    async fn delete(&self, queue: &str, receipt_handles: &[String]) -> BatchResult {
        self.inner.delete(&self.real(queue), receipt_handles).await
    }

    async fn change_visibility(&self, queue: &str, changes: &[(String, Duration)]) -> BatchResult {
        self.inner.change_visibility(&self.real(queue), changes).await
    }

    fn now(&self) -> Option<SystemTime> {
        self.inner.now()
    }

    fn receive_is_cancel_safe(&self) -> bool {
        self.inner.receive_is_cancel_safe()
    }

    fn with_own_connections(&self) -> Option<Box<dyn Transport>> {
        let inner = self.inner.with_own_connections()?.into();
        Some(Box::new(Self { inner, ..self.clone() }))
    }
}

impl fmt::Debug for Prefixed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prefixed").field(&self.prefix).finish()
    }
}
