//! A request as its caller has put it together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::{MAX_RETENTION, Reply, is_fifo, queue_name, split_address};
use sqs_rpc_core::runtime::StoreClient;
use sqs_rpc_core::{Metadata, Scope};
use tokio::time::Instant;

use super::connection::Connection;
use super::groups::Group;
use super::intercept::{Boxed, Outgoing};
use super::meters::Meters;
use super::new_job::NewJob;
use super::settings::DEFAULT_TIMEOUT;
use crate::error::Failure;
use crate::replies::StreamInbox;

pub(crate) type FakeHandler = Box<dyn Fn(Outgoing) -> Boxed<Result<Reply, Failure>> + Send + Sync>;

/// A test's closures, by method.
pub(crate) type FakeHandlers = BTreeMap<Box<str>, FakeHandler>;

/// What carries a request out.
#[derive(Clone)]
pub(crate) enum Backend {
    Client(Arc<Connection>),
    Fake(Arc<FakeHandlers>),
}

impl Backend {
    pub(crate) fn with_store(&self) -> Result<(&Connection, &Arc<StoreClient>), Failure> {
        match self {
            Self::Client(client) if let Some(store) = &client.store => Ok((client, store)),
            _ => {
                Err(Failure::invalid("jobs need a store; give the client the same as its servers"))
            }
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

    /// Whoever gave us a mailbox's address is not owed our tokens.
    pub(super) fn gets_client_headers(&self) -> bool {
        self.meters.is_some()
    }
}

/// What its sender waits for.
pub(crate) enum Kind {
    Call,
    Stream(Arc<StreamInbox>),
    OneWay { reply_to: Option<Arc<str>>, lifetime: Option<Duration> },
    Job(Arc<NewJob>),
}

impl Kind {
    pub(super) fn awaits_reply(&self) -> bool {
        matches!(self, Self::Call | Self::Stream(_))
    }

    pub(super) fn inbox(&self) -> Option<&Arc<StreamInbox>> {
        if let Self::Stream(inbox) = self { Some(inbox) } else { None }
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
        let metadata = match &backend {
            Backend::Client(client) if destination.gets_client_headers() => {
                client.settings.metadata.clone()
            }
            _ => Metadata::new(),
        };
        Self {
            backend,
            destination,
            method: method.into(),
            body: body.map(Mutex::new),
            has_virtual_reply_address: false,
            timeout: None,
            deadline: None,
            scope: None,
            metadata,
            group: None,
            is_unordered: false,
            is_idempotent: false,
            traceparent: None,
            tracestate: None,
        }
    }

    /// When the request must end, all its attempts included.
    pub(crate) fn end(&self, kind: &Kind, started: Instant) -> Instant {
        let inherited = self.scope.as_ref().and_then(|scope| scope.deadline);
        let inherited = inherited.filter(|_| kind.awaits_reply());
        let timeout = self.timeout.unwrap_or(match &self.backend {
            _ if inherited.is_some() => MAX_RETENTION,
            Backend::Client(client) => client.settings.timeout,
            Backend::Fake(_) => DEFAULT_TIMEOUT,
        });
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

    pub(crate) fn outgoing(&self) -> Result<Outgoing, Failure> {
        Ok(Outgoing {
            queue_url: self.destination.address.clone(),
            method: self.method.clone(),
            body: self.body_to_send(true)?,
            metadata: self.metadata.clone(),
        })
    }
}
