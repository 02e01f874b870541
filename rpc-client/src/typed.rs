//! A service whose methods the compiler knows.

use std::marker::PhantomData;

use derive_where::derive_where;
use sqs_rpc_core::{Contract, Method, Offers, StreamingMethod};

use crate::call::{Call, OneWay};
use crate::job::StartJob;
use crate::service::Service;
use crate::stream::StreamCall;

impl Service {
    /// Takes this for a service with the contract `C`, so that only its methods can be called.
    ///
    /// ```
    /// # use sqs_rpc_client::{Contract, Method, Service};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Quote;
    /// # impl Method for Quote { const NAME: &'static str = "quote"; type Response = u32; type Error = (); }
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Ship;
    /// # impl Method for Ship { const NAME: &'static str = "ship"; type Response = u32; type Error = (); }
    /// struct Pricing;
    /// impl Contract for Pricing { type Methods = (Quote,); }
    ///
    /// # let service = Service::fake().build();
    /// let call = service.typed::<Pricing>().call(Quote);
    /// ```
    ///
    /// ```compile_fail,E0277
    /// # use sqs_rpc_client::{Contract, Method, Service};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Quote;
    /// # impl Method for Quote { const NAME: &'static str = "quote"; type Response = u32; type Error = (); }
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Ship;
    /// # impl Method for Ship { const NAME: &'static str = "ship"; type Response = u32; type Error = (); }
    /// # struct Pricing;
    /// # impl Contract for Pricing { type Methods = (Quote,); }
    /// # let service = Service::fake().build();
    /// let call = service.typed::<Pricing>().call(Ship); // the service `Pricing` has no method `Ship`
    /// ```
    pub fn typed<C: Contract>(self) -> Typed<C> {
        Typed { service: self, contract: PhantomData }
    }
}

/// A [`Service`] that takes only the methods of the contract `C`. Cheap to clone.
#[derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("Typed({:?})", self.service)]
pub struct Typed<C> {
    service: Service,
    contract: PhantomData<fn() -> C>,
}

impl<C> Typed<C> {
    /// As [`Service::call`].
    pub fn call<M: Method, Place>(&self, request: M) -> Call<M::Response, M::Error>
    where
        C: Offers<M, Place>,
    {
        self.service.call(request)
    }

    /// As [`Service::send`].
    pub fn send<M: Method, Place>(&self, request: M) -> OneWay
    where
        C: Offers<M, Place>,
    {
        self.service.send(request)
    }

    /// As [`Service::stream`].
    pub fn stream<M: StreamingMethod, Place>(
        &self,
        request: M,
    ) -> StreamCall<M::Item, M::Response, M::Error>
    where
        C: Offers<M, Place>,
    {
        self.service.stream(request)
    }

    /// As [`Service::start`].
    pub fn start<M: Method, Place>(&self, request: M) -> StartJob
    where
        C: Offers<M, Place>,
    {
        self.service.start(request)
    }

    /// The same service, for any method, for raw calls and for following jobs.
    pub fn untyped(&self) -> &Service {
        &self.service
    }
}
