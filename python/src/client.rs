//! A client that connects when it is first used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use pyo3::prelude::*;
use serde::Deserialize;
use sqs_rpc_client::{
    CallError, Execution, Failure, FailureKind, JobStatus, Metadata, Properties, Retry, Service,
    StreamEvent, Streaming,
};
use tokio::sync::{Mutex as AsyncMutex, OnceCell};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::aws::{Keys, Place};
use crate::errors::{failure, reply, setup, unsent};
use crate::request::{Options, Request};
use crate::runtime::{Owned, Runtime, lock};
use crate::task::Task;
use crate::values::{Seconds, read, set, set_each};
use crate::work::Context;

/// The most queues whose URLs are remembered. Past that, all are looked up anew.
const MAX_SERVICES: usize = 10_000;
/// The most items of a stream that cross at once.
const ITEMS_AT_ONCE: usize = 256;

#[derive(Deserialize)]
struct Settings {
    #[serde(flatten)]
    place: Place,
    timeout: Seconds,
    close_timeout: Option<Seconds>,
    idle_retention: Option<Seconds>,
    max_in_flight: Option<usize>,
    max_payload_bytes: Option<usize>,
    max_attempts: Option<u32>,
    reply_queue_prefix: Option<String>,
    existing_reply_queue: Option<String>,
    #[serde(default)]
    reply_queue_attributes: Properties,
    #[serde(default)]
    metadata: Metadata,
    #[serde(default)]
    propagate: Vec<String>,
    #[serde(default)]
    send_only: bool,
}

struct Lazy {
    settings: Settings,
    keys: Option<Keys>,
    client: OnceCell<sqs_rpc_client::Client>,
    /// Each is locked in turn by its requests, so that a FIFO group keeps the order of their making.
    services: Mutex<HashMap<String, Arc<AsyncMutex<Option<Service>>>>>,
    closed: CancellationToken,
}

impl Lazy {
    async fn client(&self) -> PyResult<&sqs_rpc_client::Client> {
        let connect = || async {
            let settings = &self.settings;
            let (aws, store) = settings.place.reach(self.keys.clone()).await?;
            let mut client = sqs_rpc_client::Client::builder(aws.sqs).timeout(settings.timeout.0);
            set!(client, settings: close_timeout, idle_retention, max_in_flight, max_payload_bytes);
            set_each!(client:
                store(store) in store.into_iter(),
                retry(policy) in settings.max_attempts.iter().map(|&most| Retry::default().max_attempts(most)),
                reply_queue_prefix(prefix) in settings.reply_queue_prefix.iter(),
                existing_reply_queue(queue) in settings.existing_reply_queue.iter(),
                reply_queue_attribute(name, value) in &settings.reply_queue_attributes,
                metadata(name, value) in &settings.metadata,
                propagate(name) in &settings.propagate
            );
            if settings.send_only { client.send_only() } else { client }
                .connect()
                .await
                .map_err(setup)
        };
        let client = self.closed.run_until_cancelled(self.client.get_or_try_init(connect)).await;
        client.unwrap_or_else(|| Err(unsent(FailureKind::Closed, "the client is closed")))
    }

    /// Does `work` on a queue's service. Finding that may take until `deadline`.
    async fn on<F: IntoFuture>(
        &self,
        queue: String,
        deadline: Instant,
        work: impl FnOnce(&Service) -> F,
    ) -> PyResult<F::Output> {
        let place = {
            let mut services = lock(&self.services);
            if services.len() >= MAX_SERVICES {
                services.retain(|_, place| Arc::strong_count(place) > 1);
            }
            services.entry(queue.clone()).or_default().clone()
        };
        let find = async {
            let mut turn = place.lock().await;
            let service = match turn.take() {
                Some(service) => service,
                None => {
                    Box::pin(async { self.client().await?.service(&queue).await.map_err(setup) })
                        .await?
                }
            };
            PyResult::Ok((work(turn.insert(service)).into_future(), turn))
        };
        let late = |_| {
            unsent(
                FailureKind::TimedOut,
                "timed out before SQS was reached; check the endpoint and credentials",
            )
        };
        let (work, turn) = timeout_at(deadline, find).await.map_err(late)??;
        // A request takes its place in its group when it is first polled.
        let mut work = std::pin::pin!(maybe_done(work));
        let _ = futures_util::poll!(&mut work);
        drop(turn);
        work.as_mut().await;
        Ok(work.take_output().expect("it has just ended"))
    }
}

#[pyclass(frozen)]
pub(crate) struct Client(Owned<Arc<Lazy>>);

/// A queue, a method, a body, options as JSON, and the context of the handler that asks.
type Asked<'py> = (String, String, String, Option<String>, Option<PyRef<'py, Context>>);

impl Client {
    fn spawn<F, T>(
        &self,
        queue: String,
        timeout: Option<Seconds>,
        work: impl FnOnce(&Service) -> F + Send + 'static,
    ) -> PyResult<Task>
    where
        F: Future<Output = PyResult<T>> + Send,
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let lazy = self.0.get()?.clone();
        let deadline = Instant::now() + timeout.unwrap_or(lazy.settings.timeout).0;
        Ok(Task::spawn(&self.0.runtime, async move { lazy.on(queue, deadline, work).await? }))
    }

    fn ask<F, T>(
        &self,
        asked: Asked<'_>,
        work: impl FnOnce(Request, &Service) -> F + Send + 'static,
    ) -> PyResult<Task>
    where
        F: Future<Output = PyResult<T>> + Send,
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let (queue, method, body, options, within) = asked;
        let mut options: Options = options.as_deref().map(read).transpose()?.unwrap_or_default();
        // A nested call has its handler's time instead.
        if within.is_none() {
            options.timeout.get_or_insert(self.0.get()?.settings.timeout);
        }
        let (timeout, scope) = (options.timeout, within.map(|it| it.scope()).transpose()?);
        let request = Request { method, body, options, scope, made_at: Instant::now() };
        self.spawn(queue, timeout, move |service| work(request, service))
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(runtime: &Runtime, settings: &str, keys: Option<Keys>) -> PyResult<Self> {
        let (client, services, closed) = Default::default();
        Ok(Self(runtime.own(Arc::new(Lazy {
            settings: read(settings)?,
            keys,
            client,
            services,
            closed,
        }))))
    }

    /// Gives the URL of the reply queue.
    fn connect(&self) -> PyResult<Task> {
        let lazy = self.0.get()?.clone();
        Ok(Task::spawn(&self.0.runtime, async move { Ok(lazy.client().await?.reply_queue_url()) }))
    }

    /// With `patience`, it gives up after so many seconds.
    fn close(&self, patience: Option<f64>) -> PyResult<Task> {
        let lazy = self.0.get()?.clone();
        let patience =
            patience.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or(Duration::MAX);
        Ok(Task::spawn(&self.0.runtime, async move {
            lazy.closed.cancel();
            let Some(client) = lazy.client.get() else { return Ok(()) };
            tokio::time::timeout(patience, client.close()).await.unwrap_or(Ok(())).map_err(setup)
        }))
    }

    fn sqs_requests(&self) -> PyResult<u64> {
        Ok(self.0.get()?.client.get().map_or(0, |it| it.stats().sqs_requests))
    }

    fn call(&self, asked: Asked<'_>) -> PyResult<Task> {
        self.ask(asked, |request, service| request.call(service).into_future().map(reply))
    }

    fn send(&self, asked: Asked<'_>) -> PyResult<Task> {
        self.ask(asked, |request, service| {
            request.send(service).into_future().map(|it| it.map_err(failure))
        })
    }

    fn start(&self, asked: Asked<'_>) -> PyResult<Task> {
        self.ask(asked, |request, service| {
            request.start(service).into_future().map(|it| it.map_err(failure))
        })
    }

    fn stream(&self, asked: Asked<'_>) -> PyResult<Task> {
        let runtime = self.0.runtime.clone();
        let own = |stream| Stream(Owned::new(Arc::new(AsyncMutex::new(stream)), runtime));
        self.ask(asked, |request, service| {
            request.stream(service).into_future().map(|it| it.map(own).map_err(failure))
        })
    }

    fn attach(&self, queue: String, id: String, method: String, timeout: &str) -> PyResult<Task> {
        let timeout = read::<Option<Seconds>>(timeout)?;
        self.spawn(queue, timeout, move |service| {
            let service = service.clone();
            async move {
                let result = service.attach_untyped(&id, Some(&method));
                let late = |_| {
                    failure(Failure::new(
                        FailureKind::TimedOut,
                        Execution::MayHaveRun,
                        "the job has not ended yet",
                    ))
                };
                reply(
                    tokio::time::timeout(timeout.map_or(Duration::MAX, Duration::from), result)
                        .await
                        .map_err(late)?,
                )
            }
        })
    }

    /// Gives the job's method, its state and its progress.
    fn job(&self, queue: String, id: String, cancels: bool) -> PyResult<Task> {
        let shown = |it: JobStatus| {
            (
                it.method().map(str::to_owned),
                it.state().to_string(),
                it.progress_raw().map(str::to_owned),
            )
        };
        self.spawn(queue, None, move |service| {
            let service = service.clone();
            async move {
                let status = if cancels {
                    service.cancel_job(&id).await
                } else {
                    service.job_status(&id).await
                };
                status.map(shown).map_err(failure)
            }
        })
    }
}

/// Dropping it cancels its handler.
#[pyclass(frozen)]
pub(crate) struct Stream(Owned<Arc<AsyncMutex<Streaming<String, String, String>>>>);

#[pymethods]
impl Stream {
    /// Gives all that has come, each as its kind, its JSON and its exception.
    fn next(&self) -> PyResult<Task> {
        let stream = self.0.get()?.clone();
        Ok(Task::spawn(&self.0.runtime, async move {
            let (mut stream, mut events) = (stream.lock().await, Vec::new());
            let mut next = stream.next().await;
            while let Some(event) = next {
                events.push(match event {
                    Ok(StreamEvent::Item(item)) => ("item", Some(item), None),
                    Ok(StreamEvent::Done(response)) => ("response", Some(response), None),
                    Ok(_) => ("restarted", None, None),
                    Err(CallError::Method(error)) => ("error", Some(error), None),
                    Err(CallError::Failed(it)) => ("failure", None, Some(failure(it))),
                });
                next = (events.len() < ITEMS_AT_ONCE)
                    .then(|| stream.next().now_or_never())
                    .flatten()
                    .flatten();
            }
            Ok(events)
        }))
    }
}
