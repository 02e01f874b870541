//! A request and its response, as the layers around all methods see them.

use std::fmt;

use http::Extensions;
use sqs_rpc_core::protocol::Status;
use sqs_rpc_core::{Metadata, Sender};

use super::context::Context;
use crate::delivery::{Answer, Handled};

/// A request on its way through the [layers](crate::ServerBuilder::layer). Cheap to clone.
#[derive(Clone, Debug)]
pub struct Request(pub(super) Context);

impl Request {
    /// The method that it names, if any. The server need not have a route for it.
    pub fn method(&self) -> Option<&str> {
        self.0.method()
    }

    /// The caller's headers.
    pub fn metadata(&self) -> &Metadata {
        self.0.metadata()
    }

    /// Who SQS says sent it, as [`Context::sender`] has it.
    pub fn sender(&self) -> Option<&Sender> {
        self.0.sender()
    }

    /// The body, not yet decoded.
    pub fn body(&self) -> &str {
        &self.0.message.body
    }

    /// All that its handler will be told, with the extensions of the layers so far.
    pub fn context(&self) -> &Context {
        &self.0
    }

    /// Values for inner layers and the handler, one of each type, read with [`Context::extension`].
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        self.0.extensions_mut()
    }

    /// Says who the caller is, so that its idempotency keys are its own, whatever its headers are.
    ///
    /// Otherwise callers share their keys, and a repeat with other headers or from another sender is a `conflict`.
    pub fn set_caller(&mut self, identity: &str) {
        self.0.caller = (!identity.is_empty()).then(|| identity.into());
    }
}

/// What came of a request, on its way back through the layers.
#[derive(Clone, derive_more::Debug)]
// Without the body, which may be secret.
#[debug("Response {{ status: {:?}, .. }}", self.status())]
pub struct Response(pub(super) Handled);

impl Response {
    /// A layer's own failure. `cause` is logged, and the caller learns only `internal`.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self(Ok(Answer::internal("a layer failed", cause.to_string())))
    }

    /// Whether the handler gave its response, as opposed to any error.
    pub fn is_ok(&self) -> bool {
        self.0.as_ref().is_ok_and(|answer| answer.reply.status == Status::Ok)
    }

    /// The status on the wire: `ok`, `error`, `bad_request`, `unknown_method` or `internal`.
    ///
    /// Or `waiting`, with no body, if another run or the store is in the way of the request's
    /// idempotency key. The request then passes the layers again when it can run.
    pub fn status(&self) -> &'static str {
        self.0.as_ref().map_or("waiting", |answer| answer.reply.status.name())
    }

    /// The body of the reply.
    pub fn body(&self) -> &str {
        self.0.as_ref().map_or("", |answer| &answer.reply.body)
    }
}
