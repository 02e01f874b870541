//! Lets a `tower` layer wrap one typed handler.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use derive_where::derive_where;
use futures_util::FutureExt;
use sqs_rpc_core::Method;
use sqs_rpc_core::runtime::BoxError;
use tokio::sync::mpsc;
use tower_service::Service;

use super::context::Context;
use crate::delivery::{Answer, Handled};

pub(crate) type MethodResult<M> = Result<<M as Method>::Response, <M as Method>::Error>;
type Running<M> = Pin<Box<dyn Future<Output = Result<MethodResult<M>, Infallible>> + Send>>;

/// A handler as the `tower` service that
/// [`route_layered`](crate::ServerBuilder::route_layered) gives to a layer.
///
/// The method's own error is part of the response, so it passes through layers with its type.
#[derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("HandlerService({:?})", M::NAME)]
pub struct HandlerService<M: Method>(Arc<dyn Fn(M, Context) -> Running<M> + Send + Sync>);

impl<M: Method> HandlerService<M> {
    pub(crate) fn new<F: Future<Output = MethodResult<M>> + Send + 'static>(
        handler: impl Fn(M, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let handler = Arc::new(handler);
        Self(Arc::new(move |request, context| {
            once(handler.clone(), request, context).map(Ok).boxed()
        }))
    }
}

/// Takes what is no result of the method, for which the layer's types have no place.
#[derive(Clone)]
struct Exit(mpsc::Sender<Handled>);

/// A stored result passes back through the layer as the handler's own would.
async fn once<M: Method, F: Future<Output = MethodResult<M>>>(
    handler: Arc<impl Fn(M, Context) -> F>,
    request: M,
    context: Context,
) -> MethodResult<M> {
    let Some(Exit(exit)) = context.extension().cloned() else {
        return handler(request, context.started()).await;
    };
    let run =
        |context: Context| handler(request, context.started()).map(Answer::typed::<M>).map(Ok);
    let other = match context.once(run).await {
        Ok(answer) if answer.reply.status.is_result() => match answer.result::<M>() {
            Some(result) => return result,
            None => Ok(Answer::internal(
                "a stored result no longer has the method's type",
                String::new(),
            )),
        },
        other => other,
    };
    let _ = exit.try_send(other);
    pending().await
}

impl<M: Method> Service<(M, Context)> for HandlerService<M> {
    type Response = MethodResult<M>;
    type Error = Infallible;
    type Future = Running<M>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (request, context): (M, Context)) -> Self::Future {
        (self.0)(request, context)
    }
}

/// Runs one request through a layered handler.
pub(crate) async fn handle<M, S>(mut service: S, request: M, mut context: Context) -> Handled
where
    M: Method,
    S: Service<(M, Context), Response = MethodResult<M>>,
    S::Error: Into<BoxError>,
{
    let mut exited = context.has_key_to_keep().then(|| {
        let (exit, exited) = mpsc::channel(1);
        context.extensions_mut().insert(Exit(exit));
        exited
    });
    let result = async {
        poll_fn(|task| service.poll_ready(task)).await.map_err(Into::into)?;
        service.call((request, context)).await.map_err(Into::into)
    };
    let failed = |error| Answer::of_layer(error).unwrap_or_else(Answer::rejected);
    tokio::select! {
        biased;
        result = result => Ok(result.map_or_else(failed, Answer::typed::<M>)),
        Some(handled) = async { exited.as_mut()?.recv().await } => handled,
    }
}
