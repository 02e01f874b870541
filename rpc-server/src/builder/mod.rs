//! Puts a server together.

mod routes;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use sqs_rpc_core::protocol::is_fifo;
use sqs_rpc_core::runtime::{SqsClient, require};
use sqs_rpc_core::store::Store;
use sqs_rpc_core::{Sender, SetupError, Transport};
use tokio_util::sync::CancellationToken;

use crate::admission::{
    Admission, Duplicates, Limits, ReplyAddress, ReplyPolicy, ReplyRule, Rooms,
};
use crate::execution::{
    ApplyLayer, ControlQueue, Dispatcher, Executor, Handler, Idempotent, Records, Route, RouteKind,
    Router, Schemas, ServerState, describe,
};
use crate::observe::Meters;
use crate::pipeline::Pipeline;
use crate::queue::open_queue;
use crate::replier::Replier;
use crate::server::Server;
use crate::settings::Settings;
use crate::settlement::{Replies, Settlement};

impl Server {
    /// Starts setting up a server for a queue, given by name or URL.
    pub fn builder(transport: impl Transport, queue: impl Into<String>) -> ServerBuilder {
        ServerBuilder {
            transport: Box::new(transport),
            queue: queue.into(),
            routes: Vec::new(),
            fallback: None,
            idempotent: Idempotent::default(),
            limits: Vec::new(),
            layers: Vec::new(),
            required: Vec::new(),
            schemas: None,
            reply_policy: Box::new(|address| address.is_accepted_by_default()),
            settings: Settings::default(),
        }
    }
}

/// Sets up a [`Server`].
#[derive(derive_more::Debug)]
#[must_use = "a builder does nothing until `build` is awaited"]
#[debug("ServerBuilder {{ queue: {:?}, .. }}", self.queue)]
pub struct ServerBuilder {
    transport: Box<dyn Transport>,
    queue: String,
    routes: Vec<Route>,
    fallback: Option<Handler>,
    idempotent: Idempotent,
    limits: Vec<(Arc<str>, Limits)>,
    layers: Vec<ApplyLayer>,
    /// The methods that must have a route.
    required: Vec<&'static str>,
    /// Some if the server describes itself.
    schemas: Option<Schemas>,
    reply_policy: ReplyPolicy,
    pub(crate) settings: Settings,
}

impl ServerBuilder {
    /// Sets an SQS attribute of the control queue, such as `Policy` or `KmsMasterKeyId`.
    pub fn control_queue_attribute(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.settings.control_queue_attributes.insert(name.into(), value.into());
        self
    }

    /// Uses `store` for bodies that fit in no message, for jobs, and to run each idempotency key once among all
    /// the servers that have it.
    pub fn store(mut self, store: impl Store) -> Self {
        self.settings.store.store = Some(Arc::new(store));
        self
    }

    /// The largest body that goes through the store, either way. Default: 64 MiB.
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.settings.store.max_payload_bytes = bytes;
        self
    }

    /// Follows the pointers of AWS's extended clients too. Whoever can send a request can then have
    /// any object of the store read and deleted, but for records and other queues' payloads.
    pub fn accept_foreign_payloads(mut self) -> Self {
        self.settings.store.accepts_foreign_payloads = true;
        self
    }

    /// Decides which reply addresses to accept, in place of
    /// [`ReplyAddress::is_accepted_by_default`]. A request with any other does not run.
    pub fn accept_replies_to(
        mut self,
        policy: impl Fn(&ReplyAddress<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.reply_policy = Box::new(policy);
        self
    }

    /// Names the IAM role or user that this queue's servers run as, by its unique id: the `UserId`
    /// of `aws sts get-caller-identity`. Call it again if they have several.
    ///
    /// SQS shows a server as the sender of each request that it copies, as it does with one that is
    /// delayed for over 15 minutes. With this, [`Context::sender`](crate::Context::sender) gives
    /// such a request's original sender. Without it, the request has none.
    pub fn own_principal(mut self, id: &str) -> Self {
        self.settings.own_principals.push(Sender::new(id));
        self
    }

    /// Finds or creates the queue, and logs a warning if its dead-lettering is unwise.
    ///
    /// # Errors
    /// When a setting or route is invalid, the queue does not exist, or SQS refuses or cannot be
    /// reached within a few seconds.
    ///
    /// # Cancel safety
    /// Failing or dropping the future can leave a dead-letter queue. The next attempt uses it, as
    /// another server may be doing already.
    pub async fn build(mut self) -> Result<Server, SetupError> {
        self.check()?;
        let settings = self.settings;
        if let Some(schemas) = self.schemas {
            self.routes.push(describe::route(&self.routes, schemas));
        }
        let router = Router::new(self.routes, self.fallback, self.idempotent)?;
        let rooms = Rooms::new(self.limits, settings.max_concurrency)?;
        let sqs = SqsClient::new(self.transport, settings.seed);
        let store = settings.store.clone().open(&sqs)?;
        let queue = open_queue(&sqs, &self.queue, &settings).await?;
        let renewal_sqs = sqs.on_own_thread().await?;
        let expiry = settings.idempotency_expiry;
        let records =
            store.clone().map(|it| Records::open(it, &renewal_sqs, queue.url.clone(), expiry));
        let records = OptionFuture::from(records).await;
        let replies = Replies::new(sqs.clone(), store, &queue.url, &settings);
        let pipeline = Pipeline {
            meters: Meters::new(&queue.url, router.names()),
            admission: Admission {
                reply_rule: ReplyRule { policy: self.reply_policy, account: queue.account.clone() },
                duplicates: Duplicates::new(settings.remembered_requests),
                hops: Duplicates::new(settings.remembered_requests),
                rooms,
            },
            executor: Executor {
                control: ControlQueue::open(&sqs, &settings, router.streams()).await?,
                dispatcher: Dispatcher::new(router, self.layers),
                server: Arc::new(ServerState {
                    records,
                    senders: replies.senders.clone(),
                    ..ServerState::default()
                }),
                budget: replies.budget.clone(),
                cancel_at_deadline: settings.cancel_at_deadline,
                grace_over: CancellationToken::new(),
                sqs,
            },
            settlement: Settlement::new(replies, &queue, &settings),
        };
        Ok(Server::new(queue, settings, pipeline, renewal_sqs))
    }

    /// Like [`build`](Self::build), for a function that AWS Lambda calls with the queue's messages.
    /// It needs the feature `lambda`.
    ///
    /// Lambda polls and keeps the leases, so `poll_wait`, `visibility_timeout`, `grace_period` and
    /// `max_held_bytes` play no part.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    #[cfg(feature = "lambda")]
    pub async fn build_lambda(self) -> Result<crate::Lambda, SetupError> {
        let is_stream = |route: &Route| route.kind == RouteKind::Stream;
        require(
            !self.settings.cancellable && !self.routes.iter().any(is_stream),
            "a Lambda function is frozen between invocations, so it can be neither cancellable nor serve streams",
        )?;
        Ok(crate::Lambda::new(self.build().await?))
    }

    /// Makes what sends [deferred replies](Self::route_deferred) for this queue, in any process. It
    /// needs no routes, and goes by [`accept_replies_to`](Self::accept_replies_to) and the store.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub async fn build_replier(self) -> Result<Replier, SetupError> {
        let sqs = SqsClient::new(self.transport, self.settings.seed);
        let store = self.settings.store.clone().open(&sqs)?;
        let queue = open_queue(&sqs, &self.queue, &self.settings).await?;
        let replies = Replies::new(sqs, store, &queue.url, &self.settings);
        Ok(Replier(Arc::new((
            ReplyRule { policy: self.reply_policy, account: queue.account },
            replies,
        ))))
    }

    fn check(&self) -> Result<(), SetupError> {
        self.settings.check()?;
        require(
            !(self.settings.run_through_outages && is_fifo(&self.queue)),
            "run_through_outages would break the order of a FIFO queue's groups",
        )?;
        require(
            self.settings.store.store.as_ref().is_some_and(|store| store.takes_completions())
                || !self.routes.iter().any(|route| route.kind == RouteKind::Once),
            "route_once needs a PostgresStore on the database that its handler writes to",
        )?;
        let limited = self.limits.iter().map(|(method, _)| &**method);
        let mut missing: Vec<_> = self.required.iter().copied().chain(limited).collect();
        missing.retain(|method| !self.routes.iter().any(|route| *route.name == **method));
        missing.sort_unstable();
        missing.dedup();
        require(
            missing.is_empty(),
            format_args!(
                "the server has no route for {missing:?}, which its contract, limits or schemas name"
            ),
        )
    }
}
