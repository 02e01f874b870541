//! A server whose handlers and middleware are Python's. It tells Python what to do through events.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use pyo3::prelude::*;
use scopeguard::ScopeGuard;
use serde::Deserialize;
use sqs_rpc_core::protocol::REPLY_QUEUE_PREFIX;
use sqs_rpc_server::untyped::{self, Ending, Kind};
use sqs_rpc_server::{
    Limits, Monitor, Next, Properties, Rejection, Request, Response, ServerBuilder, from_fn,
};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::aws::{Keys, Place};
use crate::errors::setup;
use crate::runtime::{Owned, Runtime, lock};
use crate::task::Task;
use crate::values::{Seconds, read, set, set_each};
use crate::work::{Context, Work};

#[derive(Deserialize)]
struct Settings {
    queue: String,
    routes: Vec<Route>,
    has_middleware: bool,
    #[serde(flatten)]
    place: Place,
    max_concurrency: Option<usize>,
    max_attempts: Option<u32>,
    max_payload_bytes: Option<usize>,
    visibility_timeout: Option<Seconds>,
    poll_wait: Option<Seconds>,
    grace_period: Option<Seconds>,
    idempotency_expiry: Option<Seconds>,
    cancel_at_deadline: Option<bool>,
    own_principal: Option<String>,
    #[serde(default)]
    accept_replies_to_accounts: Vec<String>,
    #[serde(default)]
    control_queue_attributes: Properties,
    #[serde(default)]
    create_queue: bool,
    #[serde(default)]
    cancellable: bool,
    #[serde(default)]
    dead_letter_failures: bool,
}

#[derive(Deserialize)]
struct Route {
    name: String,
    kind: Kind,
    idempotent: bool,
    concurrency: Option<usize>,
    waiting: Option<usize>,
    schemas: Option<serde_json::Value>,
}

/// What Python is to do about a request. It tells them apart by their types.
#[derive(IntoPyObject)]
enum Event {
    /// Pass it through the middleware.
    Enter(Entry),
    /// Run its handler.
    Run(Work),
    /// What lies inside the middleware has given this status.
    Answered(&'static str),
    /// Cancel its task.
    Cancel(Option<()>),
}

/// They are bounded by the server's slots.
#[derive(Default)]
struct Events {
    waiting: Mutex<Vec<(u64, Event)>>,
    /// Each is dropped once Python has looked.
    pings: Mutex<Vec<oneshot::Sender<()>>>,
    added: Notify,
    requests: AtomicU64,
}

/// The number of a request that has come through the middleware.
#[derive(Clone, Copy)]
struct Number(u64);

impl Events {
    fn push(&self, request: u64, event: Event) {
        lock(&self.waiting).push((request, event));
        self.added.notify_one();
    }

    fn number(&self) -> u64 {
        self.requests.fetch_add(1, Ordering::Relaxed)
    }

    /// Waits for `work`, and has Python cancel its task if the request is stopped or dropped first.
    async fn watch<T>(
        &self,
        request: u64,
        context: &sqs_rpc_server::Context,
        work: impl Future<Output = T>,
    ) -> T {
        let cancel = scopeguard::guard((), |()| self.push(request, Event::Cancel(None)));
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            output = &mut work => {
                ScopeGuard::into_inner(cancel);
                output
            }
            () = untyped::stopped(context) => {
                drop(cancel);
                work.await
            }
        }
    }

    async fn ping(self: Arc<Self>) {
        let (ping, pong) = oneshot::channel();
        lock(&self.pings).push(ping);
        self.added.notify_one();
        let _dropped = pong.await;
    }

    async fn handle(self: Arc<Self>, work: untyped::Work) -> Ending {
        let (context, (tell, told)) = (work.context.clone(), oneshot::channel());
        let request = context.extension().map_or_else(|| self.number(), |&Number(it)| it);
        self.push(request, Event::Run(Work::new(work, tell)));
        let ending = self.watch(request, &context, told).await;
        ending.unwrap_or_else(|_| Ending::Internal("it was dropped before it began".to_owned()))
    }

    async fn pass_through(
        self: Arc<Self>,
        mut request: Request,
        next: Next,
    ) -> Result<Response, Rejection> {
        let (number, (tell, mut steps)) = (self.number(), mpsc::unbounded_channel());
        let context = request.context().clone();
        self.push(
            number,
            Event::Enter(Entry(Owned::new((context.clone(), tell), Handle::current()))),
        );
        request.extensions_mut().insert(Number(number));
        let mut answer = Ok(Response::internal("a middleware returned without awaiting call_next"));
        let follow = async {
            loop {
                match steps.recv().await {
                    Some(Step::Proceed(caller)) => {
                        caller.inspect(|caller| request.set_caller(caller));
                        answer = next.clone().run(request.clone()).await;
                        self.push(
                            number,
                            Event::Answered(answer.as_ref().map_or("rejected", Response::status)),
                        );
                    }
                    Some(Step::End(own)) => break own.unwrap_or(answer),
                    None => {
                        break Ok(Response::internal("the middleware was dropped before it began"));
                    }
                }
            }
        };
        self.watch(number, &context, follow).await
    }
}

enum Step {
    /// With the caller's name, if it has been given one.
    Proceed(Option<String>),
    /// With an answer in place of the handler's.
    End(Option<Result<Response, Rejection>>),
}

/// A request at the door of the middleware.
#[pyclass(frozen)]
pub(crate) struct Entry(Owned<(sqs_rpc_server::Context, mpsc::UnboundedSender<Step>)>);

#[pymethods]
impl Entry {
    fn context(&self) -> PyResult<Context> {
        Ok(Context::of(&self.0.get()?.0, self.0.runtime.clone()))
    }

    fn proceed(&self, caller: Option<String>) -> PyResult<()> {
        let _unless_dropped = self.0.get()?.1.send(Step::Proceed(caller));
        Ok(())
    }

    fn end(&self, kind: &str, text: &str) -> PyResult<()> {
        let own = match kind {
            "passed" => None,
            "rejected" => Some(Err(read(text)?)),
            _ => Some(Ok(Response::internal(text))),
        };
        let _unless_dropped = self.0.get()?.1.send(Step::End(own));
        Ok(())
    }
}

#[derive(Default)]
struct Shared {
    events: Arc<Events>,
    monitor: OnceLock<Monitor>,
    shutdown: CancellationToken,
    /// Ends the wait for open polls.
    cutoff: CancellationToken,
}

#[pyclass(frozen)]
pub(crate) struct Server(Owned<Arc<Shared>>);

#[pymethods]
impl Server {
    #[new]
    fn new(runtime: &Runtime) -> Self {
        Self(runtime.own(Arc::default()))
    }

    /// Gives the URL of its queue, and the task that serves it. That gives whether SQS has confirmed
    /// all of its work.
    fn start(&self, settings: &str, keys: Option<Keys>) -> PyResult<Task> {
        let (shared, settings): (_, Settings) = (self.0.get()?.clone(), read(settings)?);
        Ok(Task::spawn(&self.0.runtime, async move {
            let (aws, store) = settings.place.reach(keys).await?;
            // A broker on this machine ends a poll with its connection.
            if aws.is_local {
                shared.cutoff.cancel();
            }
            let mut builder = sqs_rpc_server::Server::builder(aws.sqs, &settings.queue);
            set_each!(builder: store(store) in store.into_iter());
            let server = settings.apply(builder, &shared.events).build().await.map_err(setup)?;
            let url = server.queue_url().to_owned();
            shared.monitor.get_or_init(|| server.monitor());
            let running = Task::spawn(&Handle::current(), async move {
                let (shutdown, cutoff) = (shared.shutdown.cancelled(), shared.cutoff.cancelled());
                Ok(server.run_with_cutoff(shutdown, cutoff).await.is_ok())
            });
            // So that it is healthy by the time that Python hears of it.
            tokio::task::yield_now().await;
            Ok((url, running))
        }))
    }

    fn stop(&self, abandons_polls: bool) -> PyResult<()> {
        let shared = self.0.get()?;
        shared.shutdown.cancel();
        if abandons_polls {
            shared.cutoff.cancel();
        }
        Ok(())
    }

    fn until_events(&self) -> PyResult<Task> {
        let events = self.0.get()?.events.clone();
        Ok(Task::spawn(&self.0.runtime, async move {
            events.added.notified().await;
            Ok(())
        }))
    }

    fn take_events(&self) -> PyResult<Vec<(u64, Event)>> {
        let events = &self.0.get()?.events;
        lock(&events.pings).clear();
        Ok(std::mem::take(&mut lock(&events.waiting)))
    }

    fn is_healthy(&self) -> PyResult<bool> {
        Ok(self.0.get()?.monitor.get().is_some_and(|it| it.health().is_healthy()))
    }
}

impl Settings {
    fn apply(self, mut server: ServerBuilder, events: &Arc<Events>) -> ServerBuilder {
        set!(server, self: max_concurrency, max_attempts, max_payload_bytes, visibility_timeout);
        set!(server, self: poll_wait, grace_period, idempotency_expiry, cancel_at_deadline);
        set_each!(server:
            own_principal(id) in self.own_principal.iter(),
            control_queue_attribute(name, value) in &self.control_queue_attributes
        );
        let switches: [(_, fn(_) -> _); _] = [
            (self.create_queue, ServerBuilder::create_queue),
            (self.cancellable, ServerBuilder::cancellable),
            (self.dead_letter_failures, ServerBuilder::dead_letter_failures),
        ];
        server = switches
            .into_iter()
            .filter(|it| it.0)
            .fold(server, |server, (_, turn_on)| turn_on(server));
        let accounts = self.accept_replies_to_accounts;
        server = server.accept_replies_to(move |to| {
            to.is_accepted_by_default()
                || accounts.iter().any(|it| it == to.account())
                    && to.queue_name().starts_with(REPLY_QUEUE_PREFIX)
        });
        if self.has_middleware {
            let events = events.clone();
            server = server
                .layer(from_fn(move |request, next| events.clone().pass_through(request, next)));
        }
        let pinged = events.clone();
        let server = server.ping_handlers(move || pinged.clone().ping());
        self.routes.into_iter().fold(server, |server, route| route.add(server, events.clone()))
    }
}

impl Route {
    fn add(self, server: ServerBuilder, events: Arc<Events>) -> ServerBuilder {
        let Self { name, kind, idempotent, concurrency, waiting, schemas } = self;
        let mut server =
            server.route_untyped(&name, kind, schemas, move |work| events.clone().handle(work));
        if let Some(limits) = concurrency.map(Limits::concurrency) {
            server = server.limit(&name, waiting.into_iter().fold(limits, Limits::waiting));
        }
        if idempotent { server.idempotent(&name) } else { server }
    }
}
