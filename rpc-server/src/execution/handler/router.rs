//! Finds a request's handler, and turns whatever it does into a reply.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use sqs_rpc_core::protocol::{LATER, Status};
use sqs_rpc_core::runtime::require;
use sqs_rpc_core::{Rejection, SetupError};

use super::context::Context;
use super::erase::Handler;
use crate::delivery::{Answer, Handled};

/// The built-in method that lists the others.
pub(super) const DESCRIBE: &str = "rpc.describe";

pub(crate) struct Route {
    pub(crate) name: Arc<str>,
    pub(crate) kind: RouteKind,
    pub(crate) handler: Handler,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RouteKind {
    Plain,
    Blocking,
    /// Its handler commits its own result.
    Once,
    Stream,
    Deferred,
}

/// The methods for which a repeat is harmless.
#[derive(Default)]
pub(crate) struct Idempotent {
    pub(crate) methods: BTreeSet<Arc<str>>,
    pub(crate) fallback: bool,
}

pub(crate) struct Router {
    routes: BTreeMap<Arc<str>, (RouteKind, Handler)>,
    fallback: Option<Handler>,
    idempotent: Idempotent,
}

impl Router {
    pub(crate) fn new(
        handlers: Vec<Route>,
        fallback: Option<Handler>,
        mut idempotent: Idempotent,
    ) -> Result<Self, SetupError> {
        require(
            !handlers.is_empty() || fallback.is_some(),
            "the server has no handler; add a route or a fallback",
        )?;
        let mut routes = BTreeMap::new();
        for Route { name, kind, handler } in handlers {
            require(*name != *LATER, format_args!("the method name {LATER} is taken, for delays"))?;
            let is_new = routes.insert(name.clone(), (kind, handler)).is_none();
            require(is_new, format_args!("the method {name:?} has two routes"))?;
        }
        idempotent.methods.insert(DESCRIBE.into());
        Ok(Self { routes, fallback, idempotent })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.routes.keys()
    }

    pub(crate) fn streams(&self) -> BTreeSet<Arc<str>> {
        let streams = self.routes.iter().filter(|(_, (kind, _))| *kind == RouteKind::Stream);
        streams.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn kind(&self, method: &str) -> Option<RouteKind> {
        self.routes.get(method).map(|(kind, _)| *kind)
    }

    /// Runs the request's handler. Its panic becomes an answer, which the layers see.
    pub(super) async fn handle(&self, mut context: Context) -> Handled {
        let method = context.method().unwrap_or_default();
        let (kind, handler, is_fallback) = match (self.routes.get(method), &self.fallback) {
            (Some((kind, handler)), _) => (*kind, handler, false),
            (None, Some(handler)) => (RouteKind::Plain, handler, true),
            (None, None) => {
                let explanation = self.explain_unknown(context.method());
                return Ok(Answer::failure(Status::UnknownMethod, explanation));
            }
        };
        if context.idempotency_key().is_some() {
            context.is_idempotent =
                self.idempotent.methods.contains(method) || is_fallback && self.idempotent.fallback;
            if let Some(problem) = problem_with_key(&context, kind) {
                return Ok(Answer::rejected(Rejection::invalid_argument(problem)));
            }
        }
        // The handler is called inside the block, as it can panic before it returns a future.
        let caught = AssertUnwindSafe(async { handler(context).await }).catch_unwind().await;
        caught.unwrap_or_else(|panic| Ok(Answer::panicked("the handler panicked", &*panic)))
    }

    fn explain_unknown(&self, method: Option<&str>) -> String {
        let names =
            self.routes.keys().map(|name| &**name).filter(|name| !["", DESCRIBE].contains(name));
        let known = names.collect::<Vec<_>>().join(", ");
        match method {
            Some(method) => format!("there is no method {method:?}; there are: {known}"),
            None => format!("the request has no attribute Method; set it to one of: {known}"),
        }
    }
}

/// An idempotency key is a promise, which is kept or refused and never ignored.
fn problem_with_key(context: &Context, kind: RouteKind) -> Option<String> {
    let remedy = match kind {
        _ if context.idempotency_key() == Some("") => {
            return Some("the idempotency key is empty".to_owned());
        }
        _ if context.is_idempotent || !context.has_key_to_keep() => return None,
        RouteKind::Stream => "a stream has no stored result, so start it as a job",
        RouteKind::Deferred => "a deferred reply has no stored result, so send no key",
        RouteKind::Plain | RouteKind::Blocking | RouteKind::Once
            if context.server.records.is_some() =>
        {
            return None;
        }
        RouteKind::Plain | RouteKind::Blocking | RouteKind::Once => "give the server a store",
    };
    Some(format!(
        "the server cannot keep the idempotency key from running twice: {remedy}. Or, if a repeat is \
         harmless or the handler uses the key itself, set Method::IDEMPOTENT (for a raw route, \
         ServerBuilder::idempotent)"
    ))
}
