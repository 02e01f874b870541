//! Turns each kind of the user's function into a handler with no types.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use sqs_rpc_core::Method;
use sqs_rpc_core::protocol::Status;
use tokio::task::{JoinError, spawn_blocking};
use tracing::Span;

use super::context::Context;
use crate::delivery::{Answer, Handled};
use crate::execution::durable::Once;

/// The one kind of handler that a server runs: text in, and an [`Answer`] out.
pub(crate) type Handler = Box<dyn Fn(Context) -> BoxFuture<'static, Handled> + Send + Sync>;

/// Gives `handler` the request, decoded.
pub(crate) fn typed<M: Method, F: Future<Output = Handled> + Send + 'static>(
    handler: impl Fn(M, Context) -> F + Send + Sync + 'static,
) -> Handler {
    Box::new(move |context| match serde_json::from_str(&context.message.body) {
        Ok(request) => handler(request, context).boxed(),
        Err(error) => {
            let method = context.method().unwrap_or_default();
            let explanation = format!("the body is not a request for {method}: {error}");
            ready(Ok(Answer::failure(Status::BadRequest, explanation))).boxed()
        }
    })
}

/// Runs `handler` once for each idempotency key.
pub(crate) fn plain<M: Method, F: Future<Output = Answer> + Send + 'static>(
    handler: impl Fn(M, Context) -> F + Send + Sync + 'static,
) -> Handler {
    let handler = Arc::new(handler);
    typed(move |request, context: Context| {
        let handler = handler.clone();
        context.once(move |context| handler(request, context).map(Ok))
    })
}

/// For a handler that commits its own result. Its key's claim only saves wasted work.
pub(crate) fn committing<M: Method, F: Future<Output = Answer> + Send + 'static>(
    handler: impl Fn(M, Once<M>, Context) -> F + Send + Sync + 'static,
) -> Handler {
    let handler = Arc::new(handler);
    typed(move |request, context: Context| {
        let handler = handler.clone();
        // A panic may follow the commit.
        let run = move |slot, context: Context| {
            let running = async move { handler(request, Once::new(slot), context).await };
            let panicked = |panic: Box<_>| Answer::panicked("the handler panicked", &*panic);
            AssertUnwindSafe(running)
                .catch_unwind()
                .map(move |ended| ended.unwrap_or_else(panicked))
        };
        context.once(move |context| context.commit_once(run))
    })
}

/// For a handler whose result no record could keep, and that may say why it cannot serve a request.
pub(crate) fn unrecorded<M: Method, F: Future<Output = Answer> + Send + 'static>(
    handler: impl Fn(M, Context) -> Result<F, &'static str> + Send + Sync + 'static,
) -> Handler {
    typed(move |request, context: Context| match handler(request, context.clone()) {
        Ok(running) => running.map(Ok).left_future(),
        Err(problem) => {
            let explanation =
                format!("the method {} {problem}", context.method().unwrap_or_default());
            ready(Ok(Answer::failure(Status::BadRequest, explanation))).right_future()
        }
    })
}

pub(crate) fn raw<F: Future<Output = Result<String, String>> + Send + 'static>(
    handler: impl Fn(String, Context) -> F + Send + Sync + 'static,
) -> Handler {
    let handler = Arc::new(handler);
    Box::new(move |context| {
        let (handler, body) = (handler.clone(), context.message.body.to_string());
        context
            .once(move |context| handler(body, context.started()).map(Answer::raw).map(Ok))
            .boxed()
    })
}

/// Runs `handler` on a thread. Its claim is kept until that returns, even if a layer gives up.
pub(crate) fn blocking<M: Method>(
    handler: impl Fn(M, Context) -> Answer + Send + Sync + 'static,
) -> Handler {
    let handler = Arc::new(handler);
    let on_thread = plain(move |request: M, context: Context| {
        let (handler, span) = (handler.clone(), Span::current());
        let context = context.started();
        context.run.has_thread.set(true);
        let work = move || {
            let run = context.run.clone();
            let ended =
                catch_unwind(AssertUnwindSafe(|| span.in_scope(|| handler(request, context))));
            run.has_thread_ended.set(true);
            ended.unwrap_or_else(|panic| Answer::panicked("the handler panicked", &*panic))
        };
        let dropped =
            |error: JoinError| Answer::internal("the runtime is shutting down", error.to_string());
        spawn_blocking(work).map(move |ended| ended.unwrap_or_else(dropped))
    });
    Box::new(move |mut context| {
        let past_layers = context.past_layers.take();
        let handling = on_thread(context).shared();
        past_layers.inspect(|past_layers| drop(past_layers.send(handling.clone())));
        handling.boxed()
    })
}
