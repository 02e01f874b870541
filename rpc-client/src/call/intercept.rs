//! Lets the user's code see each request, and change its headers, before it leaves.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sqs_rpc_core::Metadata;
use sqs_rpc_core::protocol::IDEMPOTENCY_KEY;
use sqs_rpc_core::runtime::BoxError;

use super::delay::Due;

pub(crate) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
pub(crate) type Interceptor =
    Box<dyn Fn(Outgoing) -> Boxed<Result<Outgoing, BoxError>> + Send + Sync>;

/// A request that is about to leave, as an [interceptor](crate::ClientBuilder::intercept) or a
/// [fake service](crate::Service::fake) sees it.
#[derive(Clone, derive_more::Debug)]
// Without the body and the headers' values, which may be secret.
#[debug("Outgoing {{ queue_url: {:?}, method: {:?}, metadata_keys: {:?}, .. }}", self.queue_url, self.method, self.metadata.keys())]
pub struct Outgoing {
    pub(crate) queue_url: Arc<str>,
    pub(crate) method: Arc<str>,
    pub(crate) body: Arc<str>,
    pub(crate) metadata: Metadata,
    pub(super) due: Option<Due>,
}

impl Outgoing {
    /// The URL of the service's queue.
    pub fn queue_url(&self) -> &str {
        &self.queue_url
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The body as it will be sent.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The caller's name for the operation, if it gave one.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.metadata.get(IDEMPOTENCY_KEY).map(String::as_str)
    }

    /// How long a delayed request waits, from when it was sent.
    pub fn delay(&self) -> Option<Duration> {
        self.due.map(|due| due.delay)
    }

    /// When a delayed request is to run, on the queue's clock.
    pub fn due(&self) -> Option<SystemTime> {
        self.due.map(|due| due.time)
    }

    /// The headers: the client's or the handler's, then the call's, then those of earlier interceptors.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The headers, to change.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        &mut self.metadata
    }
}
