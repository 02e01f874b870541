//! A request queue, as its callers see it.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use sqs_rpc_core::{Method, StreamingMethod, to_json};

use crate::call::{Call, OneWay};
use crate::decode;
use crate::destination::Destination;
use crate::error::CallError;
use crate::request::{Carrier, ReplyTo, Request};
use crate::stream::StreamCall;

/// A request queue to call, from [`Client::service`](crate::Client::service). Cheap to clone.
///
/// It is also a `tower` service for every [`Method`], so ordinary layers can wrap it.
#[derive(Clone)]
pub struct Service {
    pub(crate) carrier: Carrier,
    queue: Arc<Destination>,
    reply_to: ReplyTo,
}

impl Service {
    pub(crate) fn new(carrier: Carrier, queue: Arc<str>) -> Self {
        Self { carrier, queue: Destination::service(queue), reply_to: ReplyTo::Client }
    }

    pub(crate) fn request<M: Method>(&self, typed: &M) -> Request {
        let body = to_json(typed).map(Arc::from);
        let mut request = Request::new(self.carrier.clone(), self.queue.clone(), M::NAME, body);
        (request.group, request.is_idempotent) = (typed.group(), M::IDEMPOTENT);
        request
    }

    pub(crate) fn raw_request(&self, method: &str, body: impl Into<Arc<str>>) -> Request {
        Request::new(self.carrier.clone(), self.queue.clone(), method, Ok(body.into()))
    }

    fn awaited(&self, mut request: Request) -> Request {
        request.reply_to = self.reply_to.clone();
        request
    }

    /// The URL of the request queue.
    pub fn url(&self) -> &str {
        &self.queue.address
    }

    /// Gives each call a virtual reply address of its own, for a server that does not echo the
    /// correlation id, such as the responder of AWS's Temporary Queue Client for Java.
    #[must_use]
    pub fn with_virtual_reply_addresses(self) -> Self {
        Self { reply_to: ReplyTo::ClientVirtual, ..self }
    }

    /// Calls a method. Nothing is sent until the call is awaited.
    pub fn call<M: Method>(&self, request: M) -> Call<M::Response, M::Error> {
        Call::new(self.awaited(self.request(&request)), decode::json)
    }

    /// Calls a method by name, passing the bodies of request, response and error through untouched.
    ///
    /// An empty `method` names none, which reaches the server's fallback handler.
    pub fn call_raw(&self, method: &str, body: impl Into<Arc<str>>) -> Call<String, String> {
        Call::new(self.awaited(self.raw_request(method, body)), decode::text)
    }

    /// Calls a method that sends items, such as rows or progress, before its result.
    pub fn stream<M: StreamingMethod>(
        &self,
        request: M,
    ) -> StreamCall<M::Item, M::Response, M::Error> {
        let request = self.awaited(self.request(&request));
        StreamCall::new(request, decode::item, decode::json)
    }

    /// Like [`stream`](Self::stream), by name and with all bodies as text. Each item is JSON.
    pub fn stream_raw(
        &self,
        method: &str,
        body: impl Into<Arc<str>>,
    ) -> StreamCall<String, String, String> {
        StreamCall::new(
            self.awaited(self.raw_request(method, body)),
            |json| Ok(json.to_owned()),
            decode::text,
        )
    }

    /// Sends a request without waiting for its result, for work that must outlive this client.
    pub fn send<M: Method>(&self, request: M) -> OneWay {
        OneWay::new(self.request(&request))
    }

    /// Like [`send`](Self::send), with a method's name and a body that is passed through untouched.
    pub fn send_raw(&self, method: &str, body: impl Into<Arc<str>>) -> OneWay {
        OneWay::new(self.raw_request(method, body))
    }
}

impl<M: Method> tower_service::Service<M> for Service {
    type Response = M::Response;
    type Error = CallError<M::Error>;
    type Future = <Call<M::Response, M::Error> as IntoFuture>::IntoFuture;

    /// Always ready: a call waits for its turn within its own timeout.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: M) -> Self::Future {
        Service::call(self, request).into_future()
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("queue", &self.url()).finish_non_exhaustive()
    }
}
