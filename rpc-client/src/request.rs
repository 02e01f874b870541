//! A request as its caller has put it together.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::internal::envelope::Reply;
use sqs_rpc_core::internal::limits::MAX_RETENTION;
use sqs_rpc_core::{Metadata, Scope};
use tokio::time::Instant;

use crate::connection::{Connection, DEFAULT_TIMEOUT};
use crate::destination::Destination;
use crate::error::Failure;
use crate::inflow::Inflow;
use crate::intercept::{Boxed, Outgoing};
use crate::job_record::NewJob;

pub(crate) type FakeHandler = Box<dyn Fn(Outgoing) -> Boxed<Result<Reply, Failure>> + Send + Sync>;

/// What carries a request out.
#[derive(Clone)]
pub(crate) enum Carrier {
    Client(Arc<Connection>),
    /// A test's closures, by method.
    Fake(Arc<BTreeMap<Box<str>, FakeHandler>>),
}

/// Where the result goes.
#[derive(Clone, Debug)]
pub(crate) enum ReplyTo {
    Nobody,
    Address(Arc<str>),
    /// The client's reply queue.
    Client,
    /// The client's reply queue, with the correlation id as the name of a virtual queue.
    ClientVirtual,
}

pub(crate) struct Request {
    pub(crate) carrier: Carrier,
    pub(crate) destination: Arc<Destination>,
    pub(crate) method: Arc<str>,
    body: Result<Mutex<Arc<str>>, serde_json::Error>,
    pub(crate) reply_to: ReplyTo,
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) scope: Option<Box<Scope>>,
    /// How long a request that nobody waits for is worth running.
    pub(crate) lifetime: Option<Duration>,
    pub(crate) metadata: Metadata,
    pub(crate) group: Option<String>,
    /// Whether it may go to a FIFO queue with no group.
    pub(crate) is_unordered: bool,
    pub(crate) is_idempotent: bool,
    pub(crate) traceparent: Option<String>,
    pub(crate) tracestate: Option<String>,
    /// Where the items go, if this asks for a stream.
    pub(crate) inflow: Option<Arc<Inflow>>,
    pub(crate) job: Option<Arc<NewJob>>,
}

impl Request {
    pub(crate) fn new(
        carrier: Carrier,
        destination: Arc<Destination>,
        method: &str,
        body: serde_json::Result<Arc<str>>,
    ) -> Self {
        let metadata = match &carrier {
            // Whoever gave us a mailbox's address is not owed our tokens.
            Carrier::Client(client) if destination.is_service() => client.metadata.clone(),
            _ => Metadata::new(),
        };
        Self {
            carrier,
            destination,
            method: method.into(),
            body: body.map(Mutex::new),
            reply_to: ReplyTo::Nobody,
            timeout: None,
            deadline: None,
            scope: None,
            lifetime: None,
            metadata,
            group: None,
            is_unordered: false,
            is_idempotent: false,
            traceparent: None,
            tracestate: None,
            inflow: None,
            job: None,
        }
    }

    pub(crate) fn awaits_reply(&self) -> bool {
        matches!(self.reply_to, ReplyTo::Client | ReplyTo::ClientVirtual)
    }

    /// When the request must end, all its attempts included.
    pub(crate) fn end(&self, started: Instant) -> Instant {
        let inherited = self.scope.as_ref().and_then(|scope| scope.deadline);
        let inherited = inherited.filter(|_| self.awaits_reply());
        let timeout = self.timeout.unwrap_or(match &self.carrier {
            _ if inherited.is_some() => MAX_RETENTION,
            Carrier::Client(client) => client.timeout,
            Carrier::Fake(_) => DEFAULT_TIMEOUT,
        });
        let own = started + timeout.min(MAX_RETENTION);
        [self.deadline, inherited].into_iter().flatten().fold(own, Instant::min)
    }

    pub(crate) fn body(&self) -> Result<Arc<str>, Failure> {
        self.body_to_send(true)
    }

    /// Unless it may be sent again, the body is given away, and so is freed once SQS has it.
    pub(crate) fn body_to_send(&self, may_repeat: bool) -> Result<Arc<str>, Failure> {
        let unwritable = |error| Failure::invalid(format!("the request has no JSON form: {error}"));
        let mut body = self.body.as_ref().map_err(unwritable)?.lock();
        Ok(if may_repeat { body.clone() } else { std::mem::take(&mut *body) })
    }

    pub(crate) fn outgoing(&self) -> Result<Outgoing, Failure> {
        Ok(Outgoing {
            queue_url: self.destination.address.clone(),
            method: self.method.clone(),
            body: self.body()?,
            metadata: self.metadata.clone(),
        })
    }
}

/// Without the body and the headers' values, which may be secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("destination", &self.destination.address)
            .field("method", &self.method)
            .field("timeout", &self.timeout)
            .field("metadata_keys", &self.metadata.keys())
            .finish_non_exhaustive()
    }
}
