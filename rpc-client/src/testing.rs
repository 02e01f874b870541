//! A service that is made of closures, for testing its callers.

use std::collections::BTreeMap;
use std::sync::Arc;

use sqs_rpc_core::protocol::{Reply, Status};
use sqs_rpc_core::{Method, to_json};

use crate::call::{Backend, FakeHandler, FakeHandlers, Outgoing};
use crate::error::{CallError, Failure, FailureKind};
use crate::service::Service;

impl Service {
    /// Starts making a service that closures answer, with no client, server or broker.
    ///
    /// Requests and results still pass through JSON, and timeouts hold. A one-way request is over
    /// when its closure is, and fails if that gives a [`Failure`].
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
        FakeService(BTreeMap::new())
    }
}

/// Sets up a [fake service](Service::fake).
#[derive(derive_more::Debug)]
#[must_use = "a builder does nothing until `build` is called"]
#[debug("FakeService({:?})", self.0.keys())]
pub struct FakeService(FakeHandlers);

impl FakeService {
    /// Answers the method `M`, in place of any earlier route for it.
    pub fn route<M, F>(self, handler: impl Fn(M, Outgoing) -> F + Send + Sync + 'static) -> Self
    where
        M: Method,
        F: Future<Output = Result<M::Response, CallError<M::Error>>> + Send + 'static,
    {
        let fail = |kind, error: serde_json::Error| Failure::unsure(kind, error.to_string());
        self.route_raw(M::NAME, move |body, request| {
            let running = serde_json::from_str(&body).map(|typed| handler(typed, request));
            async move {
                let unwritable = |error| fail(FailureKind::Internal, error);
                match running.map_err(|error| fail(FailureKind::BadRequest, error))?.await {
                    Ok(response) => Ok(to_json(&response).map_err(unwritable)?),
                    Err(CallError::Method(it)) => {
                        Err(CallError::Method(to_json(&it).map_err(unwritable)?))
                    }
                    Err(CallError::Failed(failure)) => Err(failure.into()),
                }
            }
        })
    }

    /// Answers a method by name, with bodies as text. So it can play a newer or a faulty server.
    pub fn route_raw<F>(
        mut self,
        method: &str,
        handler: impl Fn(String, Outgoing) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, CallError<String>>> + Send + 'static,
    {
        let erased: FakeHandler = Box::new(move |request| {
            let running = handler(request.body().to_owned(), request);
            Box::pin(async {
                match running.await {
                    Ok(body) => Ok(Reply::new(Status::Ok, body)),
                    Err(CallError::Method(body)) => Ok(Reply::new(Status::Error, body)),
                    Err(CallError::Failed(failure)) => Err(failure),
                }
            })
        });
        self.0.insert(method.into(), erased);
        self
    }

    /// The service. Its [`url`](Service::url) is `fake`.
    pub fn build(self) -> Service {
        Service::new(Backend::Fake(Arc::new(self.0)), "fake".into())
    }
}
