//! A request as its caller has put it together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::{MAX_RETENTION, is_fifo, queue_name, split_address};
use sqs_rpc_core::runtime::{SqsClient, StoreClient};
use sqs_rpc_core::{Metadata, Scope};
use tokio::time::Instant;

use super::connection::Connection;
use super::delay::{Due, When};
use super::fake::Fake;
use super::groups::Group;
use super::intercept::Outgoing;
use super::kind::Kind;
use super::meters::Meters;
use super::settings::DEFAULT_TIMEOUT;
use crate::error::Failure;

/// What carries a request out.
#[derive(Clone)]
pub(crate) enum Backend {
    Client(Arc<Connection>),
    Fake(Arc<Fake>),
}

impl Backend {
    pub(crate) fn job_store(&self) -> Result<&Arc<StoreClient>, Failure> {
        match self {
            Self::Client(client) => client.store.as_ref().ok_or_else(|| {
                Failure::invalid("jobs need a store; give the client the same as its servers")
            }),
            Self::Fake(fake) => Ok(&fake.store),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        match self {
            Self::Client(client) => client.settings.timeout,
            Self::Fake(_) => DEFAULT_TIMEOUT,
        }
    }

    fn sqs(&self) -> &SqsClient {
        match self {
            Self::Client(client) => &client.sqs,
            Self::Fake(fake) => &fake.store.sqs,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Destination {
    /// A queue URL or a virtual queue's address.
    pub(crate) address: Arc<str>,
    /// None for a mailbox, since reply queues come and go.
    pub(super) meters: Option<Meters>,
    /// The smallest message that its queue has refused for its size.
    pub(super) refused_bytes: AtomicUsize,
}

impl Destination {
    pub(crate) fn service(address: Arc<str>) -> Arc<Self> {
        let meters = Some(Meters::new(queue_name(&address)));
        Arc::new(Self { address, meters, refused_bytes: usize::MAX.into() })
    }

    pub(crate) fn mailbox(address: &str) -> Arc<Self> {
        Arc::new(Self { address: address.into(), meters: None, refused_bytes: usize::MAX.into() })
    }

    /// If not, no server reads it, and whoever gave us its address is not owed our tokens.
    pub(super) fn is_service(&self) -> bool {
        self.meters.is_some()
    }
}

/// What all kinds of request have.
#[derive(derive_more::Debug)]
// Without the body and the headers' values, which may be secret.
#[debug("Request {{ destination: {:?}, method: {:?}, timeout: {:?}, metadata_keys: {:?}, .. }}", self.destination.address, self.method, self.timeout, self.metadata.keys())]
pub(crate) struct Request {
    pub(crate) backend: Backend,
    pub(crate) destination: Arc<Destination>,
    pub(crate) method: Arc<str>,
    body: Result<Mutex<Arc<str>>, serde_json::Error>,
    /// Whether its reply address has its correlation id as the name of a virtual queue.
    pub(crate) has_virtual_reply_address: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) when: Option<When>,
    pub(crate) scope: Option<Box<Scope>>,
    pub(crate) metadata: Metadata,
    pub(crate) group: Option<String>,
    /// Whether it may go to a FIFO queue with no group.
    pub(crate) is_unordered: bool,
    pub(crate) is_idempotent: bool,
    pub(crate) traceparent: Option<String>,
    pub(crate) tracestate: Option<String>,
}

impl Request {
    pub(crate) fn new(
        backend: Backend,
        destination: Arc<Destination>,
        method: &str,
        body: serde_json::Result<Arc<str>>,
    ) -> Self {
        Self {
            backend,
            destination,
            method: method.into(),
            body: body.map(Mutex::new),
            has_virtual_reply_address: false,
            timeout: None,
            deadline: None,
            when: None,
            scope: None,
            metadata: Metadata::new(),
            group: None,
            is_unordered: false,
            is_idempotent: false,
            traceparent: None,
            tracestate: None,
        }
    }

    /// Adds the headers of its handler's request and of its client, unless it has its own.
    pub(super) fn inherit_headers(&mut self) {
        let (usual, propagated) = match &self.backend {
            _ if !self.destination.is_service() => return,
            Backend::Client(client) => {
                (Some(&client.settings.metadata), &client.settings.propagated)
            }
            Backend::Fake(fake) => (None, &fake.propagated),
        };
        let is_propagated = |name| self.scope.is_some() && propagated.contains(name);
        let handlers = self.scope.iter().flat_map(|scope| &scope.metadata).flat_map(|it| it.iter());
        let handlers = handlers.filter(|(name, _)| is_propagated(*name));
        // A caller who has sent no token must not be lent the client's.
        let clients = usual.into_iter().flatten().filter(|(name, _)| !is_propagated(*name));
        for (name, value) in handlers.chain(clients) {
            self.metadata.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// When it is to run, if it is delayed and can be.
    pub(super) async fn due(&self, deadline: Instant) -> Result<Option<Box<Due>>, Failure> {
        let Some(when) = self.when else { return Ok(None) };
        let (queue, _) = split_address(&self.destination.address);
        if is_fifo(queue) {
            return Err(Failure::invalid(
                "a FIFO queue cannot delay single messages; use a standard queue",
            ));
        }
        let due = Box::pin(when.resolve(self.backend.sqs(), queue, deadline)).await?;
        if due.takes_hops() && !self.destination.is_service() {
            return Err(Failure::invalid(
                "a delay of over 15 minutes needs a server; send it to a service",
            ));
        }
        Ok(Some(Box::new(due)))
    }

    /// When the request must end, all its attempts included.
    pub(crate) fn end(&self, kind: &Kind, started: Instant) -> Instant {
        let inherited = self.scope.as_ref().and_then(|scope| scope.deadline);
        let inherited = inherited.filter(|_| kind.awaits_reply());
        let usual = if inherited.is_some() { MAX_RETENTION } else { self.backend.timeout() };
        let timeout = self.timeout.unwrap_or(usual);
        let own = started + timeout.min(MAX_RETENTION);
        [self.deadline, inherited].into_iter().flatten().fold(own, Instant::min)
    }

    /// Unless it may be sent again, the body is given away, and so is freed once SQS has it.
    pub(crate) fn body_to_send(&self, may_repeat: bool) -> Result<Arc<str>, Failure> {
        let unwritable = |error| Failure::invalid(format!("the request has no JSON form: {error}"));
        let mut body = self.body.as_ref().map_err(unwritable)?.lock();
        Ok(if may_repeat { body.clone() } else { std::mem::take(&mut *body) })
    }

    /// Its group, if that keeps it in order.
    pub(super) fn fifo_group(&self) -> Option<Group> {
        let (address, group) = (&self.destination.address, self.group.as_ref()?);
        is_fifo(split_address(address).0).then(|| (address.clone(), group.clone()))
    }

    pub(crate) fn outgoing(&self, due: Option<&Due>) -> Result<Outgoing, Failure> {
        Ok(Outgoing {
            queue_url: self.destination.address.clone(),
            method: self.method.clone(),
            body: self.body_to_send(true)?,
            metadata: self.metadata.clone(),
            due: due.copied(),
        })
    }
}
