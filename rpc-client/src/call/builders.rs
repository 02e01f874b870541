//! Requests that are being put together. Awaiting one sends it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::Scope;

use super::kind::Kind;
use super::perform::perform;
use super::request::Request;
use crate::error::{CallError, Failure};
use crate::replies::Decode;

/// A call that gives a `T` or the method's error `E` when awaited.
///
/// It borrows nothing, so `tokio::spawn(call.into_future())` runs it in the background.
///
/// # Cancel safety
/// Dropping the future frees its place and discards a late reply. A request that has not left is
/// not sent. One that has may still run, unless its server is `cancellable`.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<T, E> {
    request: Request,
    decode: Decode<T, E>,
}

/// A request whose result is not waited for. Awaiting it gives its correlation id once SQS has it.
///
/// # Cancel safety
/// Dropping the future keeps a request that has not left from being sent.
#[derive(Debug)]
#[must_use = "nothing is sent until this is awaited"]
pub struct OneWay {
    request: Request,
    reply_to: Option<Arc<str>>,
    lifetime: Option<Duration>,
}

/// The setters that every kind of request has.
macro_rules! request_setters {
    () => {
        /// Adds a header for the handler to read.
        pub fn metadata(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.request.metadata.insert(name.into(), value.into());
            self
        }

        /// Names the operation, so that a repeat of it is not run again. A server that has no way to
        /// see to that rejects the request, unless its method is [idempotent](crate::Method::IDEMPOTENT).
        pub fn idempotency_key(self, key: impl Into<String>) -> Self {
            self.metadata(sqs_rpc_core::protocol::IDEMPOTENCY_KEY, key)
        }

        /// On a FIFO queue, requests of one group run one at a time, in the order in which they
        /// were first polled. On a standard queue this names the tenant, for fair queueing.
        /// Default: the method's [`group`](crate::Method::group).
        pub fn group(mut self, group: impl Into<String>) -> Self {
            self.request.group = Some(group.into());
            self
        }

        /// Says that the request's order does not matter, so that a FIFO queue takes it with no group.
        pub fn unordered(mut self) -> Self {
            (self.request.group, self.request.is_unordered) = (None, true);
            self
        }

        /// Sets the W3C trace context, which the feature `opentelemetry` otherwise fills in.
        pub fn traceparent(mut self, traceparent: impl Into<String>) -> Self {
            self.request.traceparent = Some(traceparent.into());
            self
        }

        /// Sets the W3C trace state in the same way. It is sent only beside a trace context.
        pub fn tracestate(mut self, tracestate: impl Into<String>) -> Self {
            self.request.tracestate = Some(tracestate.into());
            self
        }
    };
}

/// The setters that calls and streams share.
macro_rules! call_setters {
    () => {
        /// How long to wait in all. The server drops the request once this has passed.
        /// Default: the client's [`timeout`](crate::ClientBuilder::timeout).
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.request.timeout = Some(timeout);
            self
        }

        /// Ends the call at `deadline`, if that comes before its timeout.
        pub fn deadline(mut self, deadline: impl Into<Option<tokio::time::Instant>>) -> Self {
            self.request.deadline = deadline.into();
            self
        }

        /// Says of a raw call what [`Method::IDEMPOTENT`](crate::Method::IDEMPOTENT) says of a typed one.
        pub fn idempotent(mut self) -> Self {
            self.request.is_idempotent = true;
            self
        }

        /// Makes this a nested call of a handler, given its `&context`: the call joins the request's
        /// trace, and has all the time that the request has left, in place of the client's timeout.
        /// It is cancelled with the handler, even from a task of its own.
        ///
        /// A [`timeout`](Self::timeout) can still end it sooner. Of its headers, only those that the
        /// client [propagates](crate::ClientBuilder::propagate) are passed on.
        pub fn within(mut self, context: impl Into<sqs_rpc_core::Scope>) -> Self {
            self.request.scope = Some(Box::new(context.into()));
            self
        }
    };
}

/// The setters that one-way requests and jobs share.
macro_rules! delay_setters {
    () => {
        /// Has it run after `delay`, which can be up to 366 days. It never runs early.
        ///
        /// Past 15 minutes, the servers must be allowed to send to their own queue, and the body must
        /// fit in a message. A FIFO queue takes no delay.
        pub fn delay(mut self, delay: std::time::Duration) -> Self {
            self.request.when = Some($crate::call::When::After(delay));
            self
        }

        /// Like [`delay`](Self::delay), until `time` on the queue's clock. If that has passed, it runs
        /// at once.
        pub fn at(mut self, time: impl Into<std::time::SystemTime>) -> Self {
            self.request.when = Some($crate::call::When::At(time.into()));
            self
        }
    };
}

pub(crate) use {call_setters, delay_setters, request_setters};

impl<T, E> Call<T, E> {
    pub(crate) fn new(request: Request, decode: Decode<T, E>) -> Self {
        Self { request, decode }
    }

    call_setters!();
    request_setters!();
}

impl<T: 'static, E: 'static> IntoFuture for Call<T, E> {
    type Output = Result<T, CallError<E>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(perform(
            self.request,
            Kind::Call,
            move |_, reply| (self.decode)(reply),
            CallError::failure,
        ))
    }
}

impl OneWay {
    pub(crate) fn new(request: Request) -> Self {
        Self { request, reply_to: None, lifetime: None }
    }

    /// How long to keep trying to hand the request to SQS.
    /// Default: the client's [`timeout`](crate::ClientBuilder::timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = Some(timeout);
        self
    }

    /// Has the server drop the request unless it is done within `lifetime`, which counts from the
    /// end of its [`delay`](Self::delay). Default: never.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Joins the trace of a handler's request, given its `&context`, and takes the headers that the
    /// client [propagates](crate::ClientBuilder::propagate). The deadline is not passed on,
    /// since one-way work outlives its sender.
    pub fn within(mut self, context: impl Into<Scope>) -> Self {
        self.request.scope = Some(Box::new(context.into()));
        self
    }

    /// Has the result sent to a queue URL or virtual queue address, which the server must accept.
    pub fn reply_to(self, address: impl Into<Arc<str>>) -> Self {
        Self { reply_to: Some(address.into()), ..self }
    }

    delay_setters!();
    request_setters!();
}

impl IntoFuture for OneWay {
    type Output = Result<String, Failure>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let kind = Kind::OneWay { reply_to: self.reply_to, lifetime: self.lifetime };
        Box::pin(perform(self.request, kind, |id, _| Ok(id.to_owned()), |failure| Some(failure)))
    }
}
