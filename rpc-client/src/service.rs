//! A request queue, as its callers see it.

use std::sync::Arc;
use std::task::{Context, Poll};

use sqs_rpc_core::{Method, StreamingMethod, to_json};

use crate::call::{Backend, Call, Destination, OneWay, Request};
use crate::error::CallError;
use crate::replies::decode;
use crate::stream::StreamCall;

/// A request queue to call, from [`Client::service`](crate::Client::service). Cheap to clone.
///
/// It is also a `tower` service for every [`Method`], so ordinary layers can wrap it.
#[derive(Clone, derive_more::Debug)]
#[debug("Service {{ queue: {:?}, .. }}", self.url())]
pub struct Service {
    pub(crate) backend: Backend,
    queue: Arc<Destination>,
    has_virtual_reply_addresses: bool,
}

impl Service {
    pub(crate) fn new(backend: Backend, queue: Arc<str>) -> Self {
        Self { backend, queue: Destination::service(queue), has_virtual_reply_addresses: false }
    }

    pub(crate) fn request<M: Method>(&self, typed: &M) -> Request {
        let mut request = self.request_with(M::NAME, to_json(typed).map(Arc::from));
        (request.group, request.is_idempotent) = (typed.group(), M::IDEMPOTENT);
        request
    }

    pub(crate) fn raw_request(&self, method: &str, body: impl Into<Arc<str>>) -> Request {
        self.request_with(method, Ok(body.into()))
    }

    fn request_with(&self, method: &str, body: serde_json::Result<Arc<str>>) -> Request {
        let mut request = Request::new(self.backend.clone(), self.queue.clone(), method, body);
        request.has_virtual_reply_address = self.has_virtual_reply_addresses;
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
        Self { has_virtual_reply_addresses: true, ..self }
    }

    /// Calls a method. Nothing is sent until the call is awaited.
    pub fn call<M: Method>(&self, request: M) -> Call<M::Response, M::Error> {
        Call::new(self.request(&request), decode::json)
    }

    /// Calls a method by name, passing the bodies of request, response and error through untouched.
    ///
    /// An empty `method` names none, which reaches the server's fallback handler.
    pub fn call_raw(&self, method: &str, body: impl Into<Arc<str>>) -> Call<String, String> {
        Call::new(self.raw_request(method, body), decode::text)
    }

    /// Calls a method that sends items, such as rows or progress, before its result.
    pub fn stream<M: StreamingMethod>(
        &self,
        request: M,
    ) -> StreamCall<M::Item, M::Response, M::Error> {
        StreamCall::new(self.request(&request), decode::item, decode::json)
    }

    /// Like [`stream`](Self::stream), by name and with all bodies as text. Each item is JSON.
    pub fn stream_raw(
        &self,
        method: &str,
        body: impl Into<Arc<str>>,
    ) -> StreamCall<String, String, String> {
        StreamCall::new(self.raw_request(method, body), |json| Ok(json.to_owned()), decode::text)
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
