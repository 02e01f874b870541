//! The layers around the router.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use sqs_rpc_core::protocol::Status;
use tokio::sync::mpsc::unbounded_channel;

use super::context::{Context, ServerState};
use super::next::Next;
use super::request::{Request, Response};
use super::router::{RouteKind, Router};
use crate::delivery::{Answer, Delivery, Handled, Run};

/// Applies a layer.
pub(crate) type ApplyLayer = Box<dyn FnOnce(Next) -> Next + Send + Sync>;

pub(crate) struct Dispatcher {
    router: Arc<Router>,
    /// With no layer, a request takes no lock.
    layers: Option<Next>,
}

impl Dispatcher {
    /// The first of `layers` is the outermost.
    pub(crate) fn new(router: Router, layers: Vec<ApplyLayer>) -> Self {
        let router = Arc::new(router);
        let innermost = (!layers.is_empty()).then(|| routing(router.clone()));
        let layers = innermost.map(|next| layers.into_iter().rfold(next, |next, wrap| wrap(next)));
        Self { router, layers }
    }

    /// Whether the request is for a handler that commits its own result.
    pub(crate) fn is_once(&self, delivery: &Delivery) -> bool {
        self.router.kind(delivery.method()) == Some(RouteKind::Once)
    }

    /// Runs the layers and the handler. A panic goes no further than here.
    pub(crate) async fn handle(
        &self,
        delivery: &Delivery,
        server: &Arc<ServerState>,
        run: &Arc<Run>,
    ) -> Handled {
        let context = match Context::of(delivery, server, run) {
            Ok(context) => context,
            Err(problem) => return Ok(Answer::failure(Status::BadRequest, problem)),
        };
        let answer = match &self.layers {
            None => self.router.handle(context).await?,
            Some(layers) => Box::pin(self.through(layers, context)).await?,
        };
        // `overloaded` invites another run, so it must mean that there was none.
        Ok(match answer.overload().filter(|_| run.has_started.get()) {
            Some(it) => {
                Answer::internal("a layer gave up after the handler had started", it.to_string())
            }
            None => answer,
        })
    }

    async fn through(&self, layers: &Next, mut context: Context) -> Handled {
        let (run, has_caller) = (context.run.clone(), !context.is_one_way());
        let blocks =
            self.router.kind(context.method().unwrap_or_default()) == Some(RouteKind::Blocking);
        let (past_layers, mut threads) = blocks.then(unbounded_channel).unzip();
        context.past_layers = past_layers;
        let running = async { layers.clone().run(Request(context)).await };
        let mut handled = match AssertUnwindSafe(running).catch_unwind().await {
            Ok(Ok(Response(handled))) => handled,
            Ok(Err(rejection)) => Ok(Answer::rejected(rejection)),
            Err(panic) => Ok(Answer::panicked("a layer panicked", &*panic)),
        };
        // A layer such as a timeout may have let go of a thread, which runs on.
        while let Some(thread) = threads.as_mut().and_then(|threads| threads.try_recv().ok()) {
            if run.has_thread.get() && thread.peek().is_none() {
                let late = thread.await;
                handled = if has_caller { handled } else { late };
            }
        }
        handled
    }
}

/// What the innermost layer wraps.
fn routing(router: Arc<Router>) -> Next {
    Next::new(tower::service_fn(move |Request(context)| {
        let router = router.clone();
        async move {
            let handled = router.handle(context).await;
            // A route's own layer can reject too.
            let rejection = handled.as_ref().ok().and_then(|answer| answer.reply.rejection());
            rejection.map_or(Ok(Response(handled)), Err)
        }
    }))
}
