//! What a server serves: its routes, their limits and layers, and their description.

use std::sync::Arc;

use futures_util::FutureExt;
use sqs_rpc_core::runtime::BoxError;
use sqs_rpc_core::{Contract, Method, Methods, StreamingMethod};
use tower_layer::Layer;
use tower_service::Service;

use super::ServerBuilder;
use crate::admission::Limits;
use crate::delivery::Answer;
use crate::execution::{
    Completed, Context, Handler, HandlerService, Items, Next, Once, ReplyHandle, Request, Response,
    Route, RouteKind, erase, route_layer, untyped,
};

/// Routes and layers.
impl ServerBuilder {
    /// Serves the method `M` with an async function or a closure.
    ///
    /// A handler is cancelled, by being dropped, at its deadline, when its lease is lost, and at the
    /// end of the grace period. Work that holds its thread belongs in [`route_blocking`](Self::route_blocking),
    /// where it keeps no other request waiting.
    pub fn route<M, F>(self, handler: impl Fn(M, Context) -> F + Send + Sync + 'static) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Response, M::Error>> + Send + 'static,
    {
        let answer = move |request, context: Context| {
            handler(request, context.started()).map(Answer::typed::<M>)
        };
        self.add::<M>(RouteKind::Plain, erase::plain(answer))
    }

    /// Serves the method `M` with a plain function, on one of tokio's threads for blocking work.
    ///
    /// Nothing can stop a thread. So the request keeps its slot, lease and claim until the function
    /// returns, also past its deadline, and a server that shuts down waits for it. Its response is
    /// then recorded, unless it has seen [`Context::is_cancelled`] give true.
    pub fn route_blocking<M: Method>(
        self,
        handler: impl Fn(M, Context) -> Result<M::Response, M::Error> + Send + Sync + 'static,
    ) -> Self {
        let answer = move |request, context| Answer::typed::<M>(handler(request, context));
        self.add::<M>(RouteKind::Blocking, erase::blocking(answer))
    }

    /// Serves a method whose effect in PostgreSQL happens once, however often its handler runs.
    ///
    /// The handler writes its response with [`Once::complete`], in the transaction that has the effect.
    /// The [`store`](Self::store) must be a `PostgresStore` on the same database. The manual's
    /// `docs/once.md` has a whole program.
    pub fn route_once<M, F>(
        self,
        handler: impl Fn(M, Once<M>, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Result<Completed<M>, M::Error>> + Send + 'static,
    {
        let conclude = |result: Result<Completed<M>, M::Error>| match result {
            Ok(_) => Answer::raw(Ok(String::new())),
            Err(error) => Answer::typed::<M>(Err(error)),
        };
        let answer = move |request, once, context: Context| {
            handler(request, once, context.started()).map(conclude)
        };
        self.add::<M>(RouteKind::Once, erase::committing(answer))
    }

    /// Serves a method whose handler sends items before it returns.
    ///
    /// It serves `stream` and jobs, and is cancelled when its reader leaves. For that the server
    /// makes a [control queue](Self::cancellable).
    pub fn route_stream<M, F>(
        self,
        handler: impl Fn(M, Items<M>, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: StreamingMethod,
        F: Future<Output = Result<M::Response, M::Error>> + Send + 'static,
    {
        let answer = move |request, context: Context| {
            let items = Items::of(&context)?;
            Ok(handler(request, items, context.started()).map(Answer::typed::<M>))
        };
        self.add::<M>(RouteKind::Stream, erase::unrecorded(answer))
    }

    /// Serves a method whose handler does not answer, but hands the [`ReplyHandle`] to whoever will.
    ///
    /// The request is deleted when the handler returns `Ok`, so save the handle before that. An
    /// error goes to the caller as usual.
    pub fn route_deferred<M, F>(
        self,
        handler: impl Fn(M, ReplyHandle<M>, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Result<(), M::Error>> + Send + 'static,
    {
        let conclude = |result: Result<(), M::Error>| {
            result.map_or_else(|error| Answer::typed::<M>(Err(error)), |()| Answer::deferred())
        };
        let answer = move |request, context: Context| match context.is_job() {
            false => {
                Ok(handler(request, ReplyHandle::of(&context), context.started()).map(conclude))
            }
            true => Err("defers its reply, so it cannot be a job"),
        };
        self.add::<M>(RouteKind::Deferred, erase::unrecorded(answer))
    }

    fn add<M: Method>(mut self, kind: RouteKind, handler: Handler) -> Self {
        self.routes.push(Route { name: M::NAME.into(), kind, handler });
        if M::IDEMPOTENT { self.idempotent(M::NAME) } else { self }
    }

    /// Like [`route`](Self::route), with a [`limit`](Self::limit).
    pub fn route_with<M, F>(
        self,
        handler: impl Fn(M, Context) -> F + Send + Sync + 'static,
        limits: Limits,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Response, M::Error>> + Send + 'static,
    {
        self.route(handler).limit(M::NAME, limits)
    }

    /// Like [`route`](Self::route), with a `tower` layer around the handler. It sees the typed
    /// request. Its [`Rejection`](crate::Rejection) reaches the caller, and any other error is logged.
    pub fn route_layered<M, F, L, S>(
        self,
        layer: L,
        handler: impl Fn(M, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Response, M::Error>> + Send + 'static,
        L: Layer<HandlerService<M>, Service = S>,
        S: Service<(M, Context), Response = F::Output> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
    {
        let service = layer.layer(HandlerService::new(handler));
        let answer =
            move |request: M, context| route_layer::handle(service.clone(), request, context);
        self.add::<M>(RouteKind::Plain, erase::typed(answer))
    }

    /// Serves a method by name, passing the bodies of request, response and error through untouched.
    ///
    /// An empty `method` serves the requests that name none, as those of AWS's Temporary Queue
    /// Client for Java do.
    pub fn route_raw<F>(
        mut self,
        method: &str,
        handler: impl Fn(String, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        let (name, handler) = (method.into(), erase::raw(handler));
        self.routes.push(Route { name, kind: RouteKind::Plain, handler });
        self
    }

    /// Serves, as a raw route does, each request that no route takes.
    pub fn fallback<F>(self, handler: impl Fn(String, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        Self { fallback: Some(erase::raw(handler)), ..self }
    }

    /// Says of a raw route what [`Method::IDEMPOTENT`] says of a typed one.
    pub fn idempotent(mut self, method: &str) -> Self {
        self.idempotent.methods.insert(method.into());
        self
    }

    /// Says the same of every method that the [`fallback`](Self::fallback) serves.
    pub fn idempotent_fallback(mut self) -> Self {
        self.idempotent.fallback = true;
        self
    }

    /// Limits the route of this name, of any kind. Its requests wait before they reach the layers.
    pub fn limit(mut self, method: &str, limits: Limits) -> Self {
        self.limits.push((method.into(), limits));
        self
    }

    /// Puts a `tower` layer, such as one from [`from_fn`](crate::from_fn), around all routes and the
    /// fallback, whenever they are added. The first layer is the outermost.
    ///
    /// An error that is a [`Rejection`](crate::Rejection) reaches the caller, and so does that of
    /// tower's load shedder, as `overloaded`. Any other is logged, and the caller learns only
    /// `internal`. A request that waits in a layer keeps its slot.
    pub fn layer<L, S>(mut self, layer: L) -> Self
    where
        L: Layer<Next, Service = S> + Send + Sync + 'static,
        S: Service<Request, Response = Response> + Send + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send + 'static,
    {
        self.layers.push(Box::new(move |next| Next::new(layer.layer(next))));
        self
    }

    /// Makes [`build`](Self::build) fail unless each method of the contract `C` has a route.
    pub fn implements<C: Contract>(mut self) -> Self {
        self.required.extend(C::Methods::NAMES);
        self
    }

    /// Serves the method `rpc.describe`, which lists the others, as `sqs-rpc describe` prints them.
    pub fn describe(mut self) -> Self {
        self.schemas.get_or_insert_default();
        self
    }

    /// Like [`describe`](Self::describe), with the JSON Schemas of the method `M`. It needs the
    /// feature `schemars`.
    #[cfg(feature = "schemars")]
    pub fn schema<M>(mut self) -> Self
    where
        M: Method<Response: schemars::JsonSchema, Error: schemars::JsonSchema>,
        M: schemars::JsonSchema,
    {
        let schemas = crate::execution::describe::schemas_of::<M>();
        self.schemas.get_or_insert_default().insert(M::NAME.into(), schemas);
        self.required.push(M::NAME);
        self
    }
}

/// For the Python package. Any release may change these.
#[doc(hidden)]
impl ServerBuilder {
    /// With `schemas`, the server describes itself.
    pub fn route_untyped<F: Future<Output = untyped::Ending> + Send + 'static>(
        mut self,
        method: &str,
        kind: untyped::Kind,
        schemas: Option<serde_json::Value>,
        handler: impl Fn(untyped::Work) -> F + Send + Sync + 'static,
    ) -> Self {
        let (kind, handler) = untyped::handler(kind, handler);
        self.routes.push(Route { name: method.into(), kind, handler });
        if let Some(schemas) = schemas {
            self.schemas.get_or_insert_default().insert(method.into(), schemas);
        }
        self
    }

    /// For handlers that run outside tokio. They count as stalled until what `ping` gives has ended.
    pub fn ping_handlers<F: Future<Output = ()> + Send + 'static>(
        mut self,
        ping: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        self.settings.ping = Some(Arc::new(move || ping().boxed()));
        self
    }
}
