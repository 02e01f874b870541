//! What lies inside a layer, as a service that any number of requests can share.
//!
//! Some services cannot be cloned (a rate limit), and some layers clone what they wrap. So each
//! layer's service exists once, behind a lock that is held only to poll it or to start a call.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker, ready};

use futures_util::future::ready;
use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use sqs_rpc_core::Rejection;
use sqs_rpc_core::runtime::BoxError;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::task::coop::unconstrained;
use tower::ServiceExt;
use tower::load_shed::error::Overloaded;
use tower::util::BoxService;
use tower_service::Service;

use super::request::{Request, Response};
use crate::delivery::Answer;

pub(super) type Responding = Pin<Box<dyn Future<Output = Result<Response, Rejection>> + Send>>;

type Inner = BoxService<Request, Response, BoxError>;

/// The rest of the way from a layer: the layers that were added after it, and the handler.
///
/// Its error is always a [`Rejection`]. Any other error of an inner layer has already become a
/// [`Response`] with the status `internal`.
#[derive(derive_more::Debug)]
#[debug("Next")]
pub struct Next {
    shared: Arc<SharedService>,
    /// It holds up nobody if it is never polled again, which is how a load shedder leaves it.
    waiting: Option<Pin<Box<OwnedNotified>>>,
}

struct SharedService {
    service: Mutex<Inner>,
    /// Lets requests start in the order of their coming.
    line: tokio::sync::Mutex<()>,
    /// A service remembers one waker, so it gets this one, which wakes all who wait.
    waker: Waker,
    may_be_ready: Arc<Notify>,
}

struct WakeAll(Arc<Notify>);

impl Wake for WakeAll {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

impl Next {
    pub(crate) fn new<S>(service: S) -> Self
    where
        S: Service<Request, Response = Response, Error: Into<BoxError>, Future: Send + 'static>,
        S: Send + 'static,
    {
        let may_be_ready = Arc::new(Notify::new());
        let waker = Arc::new(WakeAll(may_be_ready.clone())).into();
        let (service, line) =
            (Mutex::new(Inner::new(service.map_err(Into::into))), Default::default());
        Self {
            shared: Arc::new(SharedService { service, line, waker, may_be_ready }),
            waiting: None,
        }
    }

    /// Once the service is ready, does `then` to it before anyone else can.
    fn poll_then<T>(
        &mut self,
        task: &mut task::Context<'_>,
        then: impl FnOnce(&mut Inner) -> T,
    ) -> Poll<Result<T, BoxError>> {
        let SharedService { service, waker, may_be_ready, .. } = &*self.shared;
        let changed = may_be_ready.clone().notified_owned();
        let mut service = service.lock();
        self.waiting = None;
        if let Poll::Ready(result) = service.poll_ready(&mut task::Context::from_waker(waker)) {
            return Poll::Ready(result.map(|()| then(&mut service)));
        }
        if self.waiting.insert(Box::pin(changed)).poll_unpin(task).is_ready() {
            task.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Passes the request on, and gives what comes of it.
    ///
    /// # Errors
    /// When an inner layer rejects it.
    pub fn run(
        mut self,
        request: Request,
    ) -> impl Future<Output = Result<Response, Rejection>> + Send {
        let starting = async move {
            let shared = self.shared.clone();
            let _first_in_line = shared.line.lock().await;
            poll_fn(|task| self.poll_then(task, |service| service.call(request.clone()))).await
        };
        // Unconstrained, since a load shedder would take a forced yield for an overload.
        let mut starting = unconstrained(starting).boxed();
        // Started at once if it can be, so that the readiness which a load shedder has just seen
        // is spent before it looks again.
        let started = (&mut starting).now_or_never();
        let starting = started.map_or(starting.right_future(), |it| ready(it).left_future());
        starting.try_flatten().map(|result| result.or_else(outcome_of))
    }
}

fn outcome_of(error: BoxError) -> Result<Response, Rejection> {
    if error.is::<Overloaded>() {
        return Err(Rejection::overloaded("the server is shedding load"));
    }
    Answer::of_layer(error).map(|answer| Response(Ok(answer)))
}

impl Service<Request> for Next {
    type Response = Response;
    type Error = Rejection;
    type Future = Responding;

    /// This reserves nothing, so that a layer which waits between this and `call` holds up no other
    /// request. `call` asks again, and is what reports an error.
    fn poll_ready(&mut self, task: &mut task::Context<'_>) -> Poll<Result<(), Rejection>> {
        let _ = ready!(self.poll_then(task, |_| ()));
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Responding {
        self.clone().run(request).boxed()
    }
}

impl Clone for Next {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), waiting: None }
    }
}
