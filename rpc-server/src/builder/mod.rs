//! Puts a server together.

mod routes;
mod settings;

use std::fmt;
use std::sync::Arc;

use sqs_rpc_core::internal::{Link, is_fifo, require};
use sqs_rpc_core::{SetupError, Transport};

use crate::admission::{Admission, Limits, ReplyPolicy, Rooms};
use crate::control::ControlQueue;
use crate::dispatch::describe::{self, Schemas};
use crate::dispatch::{Dispatcher, Handler, Idempotent, Kind, Route, Router, Surroundings, Wrap};
use crate::meters::Meters;
use crate::pipeline::Pipeline;
use crate::provision::{self, RequestQueue};
use crate::records::Records;
use crate::replier::Replier;
use crate::server::Server;
use crate::settings::Settings;
use crate::settlement::Settlement;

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
#[must_use = "a builder does nothing until `build` is awaited"]
pub struct ServerBuilder {
    transport: Box<dyn Transport>,
    queue: String,
    routes: Vec<Route>,
    fallback: Option<Handler>,
    idempotent: Idempotent,
    limits: Vec<(Arc<str>, Limits)>,
    layers: Vec<Wrap>,
    /// The methods that must have a route.
    required: Vec<&'static str>,
    /// Some if the server describes itself.
    schemas: Option<Schemas>,
    reply_policy: ReplyPolicy,
    settings: Settings,
}

impl ServerBuilder {
    /// Finds or creates the queue, and logs a warning if its dead-lettering is unwise.
    ///
    /// # Errors
    /// When a setting or route is invalid, the queue does not exist, or SQS refuses or cannot be
    /// reached within a few seconds.
    ///
    /// # Cancel safety
    /// Failing or dropping the future can leave a dead-letter queue. The next attempt uses it, as
    /// another server may be doing already.
    pub async fn build(self) -> Result<Server, SetupError> {
        let (queue, settings, pipeline) = self.assemble().await?;
        Ok(Server::new(queue, settings, pipeline))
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
        require(
            !self.settings.cancellable
                && self.routes.iter().all(|route| route.kind != Kind::Stream),
            "a Lambda function is frozen between invocations, so it can be neither cancellable nor serve streams",
        )?;
        let (queue, settings, pipeline) = self.assemble().await?;
        Ok(crate::Lambda::new(queue.url, &settings, pipeline))
    }

    /// Makes what sends [deferred replies](Self::route_deferred) for this queue, in any process. It
    /// needs no routes, and goes by [`accept_replies_to`](Self::accept_replies_to) and the store.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub async fn build_replier(self) -> Result<Replier, SetupError> {
        let link = Link::new(self.transport, self.settings.seed);
        let store = self.settings.store.clone().open(&link)?;
        let queue = provision::open(&link, &self.queue, &self.settings).await?;
        let replies = Settlement::new(link, store, &queue, &self.settings).replies;
        Ok(Replier::new(Admission::new(queue.account, self.reply_policy, 0), replies))
    }

    async fn assemble(mut self) -> Result<(RequestQueue, Settings, Pipeline), SetupError> {
        self.check()?;
        let settings = self.settings;
        if let Some(schemas) = self.schemas {
            self.routes.push(describe::route(&self.routes, schemas));
        }
        let streams = self
            .routes
            .iter()
            .filter(|it| it.kind == Kind::Stream)
            .map(|it| it.name.clone())
            .collect();
        let router = Router::new(self.routes, self.fallback, self.idempotent)?;
        let link = Link::new(self.transport, settings.seed);
        let store = settings.store.clone().open(&link)?;
        let rooms = Rooms::new(self.limits, settings.max_concurrency)?;
        let queue = provision::open(&link, &self.queue, &settings).await?;
        let account = queue.account.clone();
        let apart = link.apart().await?;
        let records = match store.clone() {
            Some(store) => Some(
                Records::open(store, &apart, queue.url.clone(), settings.idempotency_expiry).await,
            ),
            None => None,
        };
        let pipeline = Pipeline {
            admission: Admission::new(account, self.reply_policy, settings.remembered_requests),
            rooms,
            control: ControlQueue::open(&link, &settings, streams).await?,
            meters: Meters::new(&queue.url, router.names()),
            dispatcher: Dispatcher::new(router, self.layers),
            settlement: Settlement::new(link.clone(), store, &queue, &settings),
            link,
            apart,
            surroundings: Arc::new(Surroundings { records, ..Surroundings::default() }),
            cancel_at_deadline: settings.cancel_at_deadline,
            grace_over: Default::default(),
        };
        Ok((queue, settings, pipeline))
    }

    fn check(&self) -> Result<(), SetupError> {
        self.settings.check()?;
        require(
            !(self.settings.run_through_outages && is_fifo(&self.queue)),
            "run_through_outages would break the order of a FIFO queue's groups",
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

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("queue", &self.queue).finish_non_exhaustive()
    }
}
