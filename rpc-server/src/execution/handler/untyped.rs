//! Routes for handlers that are written in another language. The Python package is built on this,
//! and any release may change it.

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqs_rpc_core::protocol::Status;
use sqs_rpc_core::{Method, Rejection, StreamingMethod};

use super::context::Context;
use super::erase::{self, Handler};
use super::items::Items;
use super::router::RouteKind;
use crate::delivery::{Answer, Cancellation};
use crate::execution::durable::Once;

/// Any JSON, as the request, response, error or item of a method.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(pub Box<RawValue>);

impl Method for Json {
    const NAME: &'static str = "";
    type Response = Self;
    type Error = Self;
}

impl StreamingMethod for Json {
    type Item = Self;
}

/// Which of the typed routes it is like.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// `route`, or `route_blocking`.
    Plain,
    /// `route_once`.
    Once,
    /// `route_stream`.
    Stream,
}

/// A request whose handler has yet to [begin](Self::begin).
#[derive(Debug)]
pub struct Work {
    /// The body.
    pub request: Json,
    /// Its circumstances.
    pub context: Context,
    /// For a stream.
    pub items: Option<Items<Json>>,
    /// For an effect that happens once.
    pub once: Option<Once<Json>>,
}

impl Work {
    /// Says that the handler starts now. If this gives false, the request was given up, and it must not.
    ///
    /// Nothing here can stop it, so it is waited for until this is dropped, as in `route_blocking`.
    pub fn begin(&self) -> bool {
        let run = &self.context.run;
        // First, so that a stop either sees the thread or is seen here.
        run.has_thread.set(true);
        let is_wanted = !run.cancelled.is_cancelled();
        if is_wanted {
            run.has_started.set(true);
        }
        is_wanted
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.context.run.has_thread_ended.set(true);
    }
}

/// Waits until a request is stopped. Unlike [`Context::cancelled`], this does not count as its handler
/// having heard of that, so a result that comes all the same is recorded.
pub async fn stopped(context: &Context) {
    context.run.cancelled.cancelled().await;
}

/// Gives a request back to its queue, as the end of the grace period would.
pub fn interrupt(context: &Context) {
    context.run.stop(Cancellation::GraceOver);
}

/// How a handler has ended.
#[derive(Debug)]
pub enum Ending {
    /// With its response.
    Response(Json),
    /// With the method's error, and whether that is retryable.
    Error(Json, bool),
    /// It could not read the request, for this reason.
    BadRequest(String),
    /// It has refused the request.
    Rejected(Rejection),
    /// It has failed, for a cause that only the log may see.
    Internal(String),
}

impl From<Ending> for Answer {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Response(json) => Self::typed::<Json>(Ok(json)),
            Ending::Error(json, is_retryable) => {
                let mut answer = Self::typed::<Json>(Err(json));
                answer.retryable = is_retryable;
                answer
            }
            Ending::BadRequest(reason) => Self::failure(Status::BadRequest, reason),
            Ending::Rejected(rejection) => Self::rejected(rejection),
            Ending::Internal(cause) => Self::internal("the handler failed", cause),
        }
    }
}

pub(crate) fn handler<F: Future<Output = Ending> + Send + 'static>(
    kind: Kind,
    handle: impl Fn(Work) -> F + Send + Sync + 'static,
) -> (RouteKind, Handler) {
    let run = move |request, items, once, context| {
        handle(Work { request, context, items, once }).map(Answer::from)
    };
    match kind {
        Kind::Plain => (
            RouteKind::Plain,
            erase::plain(move |request, context| run(request, None, None, context)),
        ),
        Kind::Once => (
            RouteKind::Once,
            erase::committing(move |request, once, context| {
                run(request, None, Some(once), context)
            }),
        ),
        Kind::Stream => {
            let stream =
                move |request, context| Ok(run(request, Some(Items::of(&context)?), None, context));
            (RouteKind::Stream, erase::unrecorded(stream))
        }
    }
}
