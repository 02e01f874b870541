//! A service that is made of closures, for testing its callers.

mod no_queue;

use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use sqs_rpc_core::protocol::{Reply, Status};
use sqs_rpc_core::runtime::{SqsClient, StoreSettings};
use sqs_rpc_core::store::MemoryStore;
use sqs_rpc_core::{Method, StreamingMethod, to_json};

use self::no_queue::NoQueue;
use crate::call::{Backend, Fake, FakeHandler, ItemSender, Outgoing};
use crate::error::{CallError, Failure, FailureKind};
use crate::service::Service;

impl Service {
    /// Starts making a service that closures answer, with no client, server or broker.
    ///
    /// Requests and results still pass through JSON, and timeouts hold. A one-way request is over
    /// when its closure is, and fails if that gives a [`Failure`]. A job, and a request that is
    /// delayed, run in a task of their own when they are due on tokio's clock.
    ///
    /// ```
    /// use sqs_rpc_client::{Failure, Rejection, Service};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Quote(u32);
    /// # impl sqs_rpc_client::Method for Quote { const NAME: &'static str = "quote"; type Response = u32; type Error = (); }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let pricing = Service::fake()
    ///     .route(async |Quote(quantity), _| match quantity {
    ///         ..100 => Ok(450 * quantity),
    ///         _ => Err(Failure::from(Rejection::overloaded("too many")).into()),
    ///     })
    ///     .build();
    /// assert_eq!(pricing.call(Quote(2)).await.unwrap(), 900);
    /// assert!(pricing.call(Quote(100)).await.is_err());
    /// # }
    /// ```
    pub fn fake() -> FakeService {
        let sqs = SqsClient::new(Box::new(NoQueue::new()), None);
        let settings =
            StoreSettings { store: Some(Arc::new(MemoryStore::new())), ..Default::default() };
        let store = settings.open(&sqs).ok().flatten().expect("its settings are the defaults");
        let (handlers, propagated, delayed) = Default::default();
        FakeService(Fake { handlers, propagated, delayed, store })
    }
}

/// Sets up a [fake service](Service::fake).
#[derive(derive_more::Debug)]
#[must_use = "a builder does nothing until `build` is called"]
#[debug("FakeService({:?})", self.0.handlers.keys())]
pub struct FakeService(Fake);

impl FakeService {
    /// Answers the method `M`, in place of any earlier route for it.
    pub fn route<M, F>(self, handler: impl Fn(M, Outgoing) -> F + Send + Sync + 'static) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Response, CallError<M::Error>>> + Send + 'static,
    {
        self.route_typed(move |typed, request, _| Ok(handler(typed, request)))
    }

    /// Answers `M` with items before its result. If the request is a job, they are its progress.
    pub fn route_stream<M, F>(
        self,
        handler: impl Fn(M, FakeItems<M>, Outgoing) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: StreamingMethod,
        F: Future<Output = Result<M::Response, CallError<M::Error>>> + Send + 'static,
    {
        self.route_typed(move |typed, request, sender| {
            let unread = "the method sends items, so ask for it as a stream or a job";
            let sender = sender.ok_or_else(|| Failure::unsure(FailureKind::BadRequest, unread))?;
            Ok(handler(typed, FakeItems { sender, method: PhantomData }, request))
        })
    }

    /// Answers a method by name, with bodies as text. So it can play a newer or a faulty server.
    pub fn route_raw<F>(
        self,
        method: &str,
        handler: impl Fn(String, Outgoing) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, CallError<String>>> + Send + 'static,
    {
        self.route_text(method, move |request, _| handler(request.body().to_owned(), request))
    }

    /// As [`ClientBuilder::propagate`](crate::ClientBuilder::propagate).
    pub fn propagate(mut self, name: impl Into<String>) -> Self {
        self.0.propagated.push(name.into());
        self
    }

    /// A view of the delayed requests that the service will be sent.
    pub fn delayed(&self) -> Delayed {
        Delayed(self.0.delayed.clone())
    }

    /// The service. Its [`url`](Service::url) is `fake`.
    pub fn build(self) -> Service {
        Service::new(Backend::Fake(Arc::new(self.0)), "fake".into())
    }

    fn route_typed<M, F>(
        self,
        start: impl Fn(M, Outgoing, Option<ItemSender>) -> Result<F, Failure> + Send + Sync + 'static,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Response, CallError<M::Error>>> + Send + 'static,
    {
        let fail = |kind, error: serde_json::Error| Failure::unsure(kind, error.to_string());
        self.route_text(M::NAME, move |request, sender| {
            let typed = serde_json::from_str(request.body());
            let running = typed.map_err(|error| fail(FailureKind::BadRequest, error));
            let running = running.and_then(|typed| start(typed, request, sender));
            async move {
                let unwritable = |error| fail(FailureKind::Internal, error);
                match running?.await {
                    Ok(response) => Ok(to_json(&response).map_err(unwritable)?),
                    Err(CallError::Method(it)) => {
                        Err(CallError::Method(to_json(&it).map_err(unwritable)?))
                    }
                    Err(CallError::Failed(failure)) => Err(failure.into()),
                }
            }
        })
    }

    fn route_text<F>(
        mut self,
        method: &str,
        start: impl Fn(Outgoing, Option<ItemSender>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, CallError<String>>> + Send + 'static,
    {
        let erased: FakeHandler = Arc::new(move |request, sender| {
            let running = start(request, sender);
            Box::pin(async {
                match running.await {
                    Ok(body) => Ok(Reply::new(Status::Ok, body)),
                    Err(CallError::Method(body)) => Ok(Reply::new(Status::Error, body)),
                    Err(CallError::Failed(failure)) => Err(failure),
                }
            })
        });
        self.0.handlers.insert(method.into(), erased);
        self
    }
}

/// Takes the items of a [fake streaming route](FakeService::route_stream). Cheap to clone.
#[derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("FakeItems")]
pub struct FakeItems<M> {
    sender: ItemSender,
    method: PhantomData<fn(M)>,
}

impl<M: StreamingMethod> FakeItems<M> {
    /// Sends an item, and waits if the reader is behind. Gives false once nobody reads.
    pub async fn send(&self, item: M::Item) -> bool {
        self.sender.send(to_json(&item).and_then(RawValue::from_string)).await.is_ok()
    }
}

/// What a [fake service](FakeService::delayed) was sent with a delay. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Delayed(Arc<Mutex<Vec<Outgoing>>>);

impl Delayed {
    /// All such requests and jobs so far, in the order of sending, whether or not they have run.
    pub fn requests(&self) -> Vec<Outgoing> {
        self.0.lock().clone()
    }
}
