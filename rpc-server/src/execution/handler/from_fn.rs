//! A layer that is written as an async function.

use std::sync::Arc;

use futures_util::FutureExt;
use sqs_rpc_core::Rejection;
use sqs_rpc_core::runtime::BoxError;
use tower_layer::Layer;
use tower_service::Service;

use super::next::{Next, Responding};
use super::request::{Request, Response};

/// Makes a [layer](crate::ServerBuilder::layer) of an async function or a closure.
///
/// ```
/// use sqs_rpc_server::{Next, Rejection, Request, Response, from_fn};
///
/// #[derive(Clone)]
/// struct User(String);
///
/// async fn authenticate(mut request: Request, next: Next) -> Result<Response, Rejection> {
///     let user = match request.metadata().get("authorization").map(String::as_str) {
///         Some("ada's token") => User("ada".into()),
///         _ => return Err(Rejection::unauthenticated("the token is missing or wrong")),
///     };
///     request.set_caller(&user.0); // so that its idempotency keys are its own
///     request.extensions_mut().insert(user); // the handler reads context.extension::<User>()
///     next.run(request).await
/// }
/// # let server = sqs_rpc_server::Server::builder(sqs_broker::Broker::new().transport(), "orders");
/// let server = server.layer(from_fn(authenticate));
/// ```
pub fn from_fn<F>(layer: impl Fn(Request, Next) -> F + Send + Sync + 'static) -> FromFn
where
    F: Future<Output = Result<Response, Rejection>> + Send + 'static,
{
    FromFn(Arc::new(move |request, next| layer(request, next).boxed()))
}

/// The layer that [`from_fn`] makes. It is always ready, whatever it wraps.
#[derive(Clone, derive_more::Debug)]
#[debug("FromFn")]
pub struct FromFn(Arc<dyn Fn(Request, Next) -> Responding + Send + Sync>);

impl<S> Layer<S> for FromFn
where
    S: Service<Request, Response = Response, Future: Send + 'static> + Send + 'static,
    S::Error: Into<BoxError>,
{
    type Service = Next;

    fn layer(&self, inner: S) -> Next {
        let (Self(layer), next) = (self.clone(), Next::new(inner));
        Next::new(tower::service_fn(move |request| {
            // None of the user's code runs until the future does, by when our lock is free.
            let (layer, next) = (layer.clone(), next.clone());
            async move { layer(request, next).await }
        }))
    }
}
