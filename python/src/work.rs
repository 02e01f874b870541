//! One request, while Python has it.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use sqs_rpc_server::untyped::{self, Ending, Json};
use sqs_rpc_server::{Metadata, Scope};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::errors::invalid;
use crate::runtime::{Owned, Runtime, lock};
use crate::task::Task;
use crate::values::read;

#[pyclass(frozen)]
pub(crate) struct Context(Owned<sqs_rpc_server::Context>);

impl Context {
    pub(crate) fn of(context: &sqs_rpc_server::Context, runtime: Handle) -> Self {
        Self(Owned::new(context.clone(), runtime))
    }

    pub(crate) fn scope(&self) -> PyResult<Scope> {
        self.0.get().map(Scope::from)
    }
}

#[pymethods]
impl Context {
    #[new]
    fn for_test(runtime: &Runtime, metadata: Metadata, sender: Option<&str>, attempt: u32) -> Self {
        let context = sqs_rpc_server::Context::for_test().with_attempt(attempt);
        let context =
            metadata.into_iter().fold(context, |it, (name, value)| it.with_metadata(name, value));
        Self(runtime.own(sender.into_iter().fold(context, sqs_rpc_server::Context::with_sender)))
    }

    fn text(&self, name: &str) -> PyResult<Option<&str>> {
        let context = self.0.get()?;
        Ok(match name {
            "method" => context.method(),
            "correlation_id" => context.correlation_id(),
            "idempotency_key" => context.idempotency_key(),
            "group" => context.group(),
            "traceparent" => context.traceparent(),
            "tracestate" => context.tracestate(),
            _ => return Err(invalid(name)),
        })
    }

    fn metadata(&self) -> PyResult<&Metadata> {
        Ok(self.0.get()?.metadata())
    }

    fn sender(&self) -> PyResult<Option<(&str, Option<&str>)>> {
        Ok(self.0.get()?.sender().map(|it| (it.principal(), it.session())))
    }

    fn attempt(&self) -> PyResult<u32> {
        Ok(self.0.get()?.attempt())
    }

    fn time_left(&self) -> PyResult<Option<f64>> {
        Ok(self.0.get()?.deadline().map(|it| (it - Instant::now()).as_secs_f64()))
    }

    fn is_cancelled(&self) -> PyResult<bool> {
        Ok(self.0.get()?.is_cancelled())
    }

    fn interrupt(&self) -> PyResult<()> {
        self.0.get().map(untyped::interrupt)
    }

    fn is_shutting_down(&self) -> PyResult<bool> {
        Ok(self.0.get()?.is_shutting_down())
    }
}

/// A request for a handler. Dropping it before its `end` fails the request.
#[pyclass(frozen)]
pub(crate) struct Work(Owned<Mutex<Option<Unended>>>);

type Unended = (Arc<untyped::Work>, oneshot::Sender<Ending>);

impl Work {
    pub(crate) fn new(work: untyped::Work, tell: oneshot::Sender<Ending>) -> Self {
        Self(Owned::new(Mutex::new(Some((work.into(), tell))), Handle::current()))
    }

    fn work(&self) -> PyResult<Arc<untyped::Work>> {
        let work = lock(self.0.get()?).as_ref().map(|(work, _)| work.clone());
        work.ok_or_else(|| PyRuntimeError::new_err("the request's handler has ended"))
    }
}

/// Python writes NaN and infinity as such, and they are all that can be wrong.
fn json(text: &str) -> PyResult<Json> {
    serde_json::from_str(text).map_err(|_| invalid("NaN and infinity have no JSON form"))
}

#[pymethods]
impl Work {
    /// Its method, its body and its context.
    fn open(&self) -> PyResult<(String, String, Context)> {
        let work = self.work()?;
        let method = work.context.method().unwrap_or_default().to_owned();
        Ok((
            method,
            work.request.0.get().to_owned(),
            Context::of(&work.context, self.0.runtime.clone()),
        ))
    }

    fn begin(&self) -> PyResult<bool> {
        Ok(self.work()?.begin())
    }

    /// Gives whether anyone reads the item, or a task for that if the reader is far behind.
    fn send(&self, py: Python<'_>, item: &str) -> PyResult<Py<PyAny>> {
        let items = self.work()?.items.clone().ok_or_else(|| invalid("it is no stream"))?;
        let item = json(item)?;
        let mut sending = Box::pin(async move { items.send(item).await });
        match (&mut sending).now_or_never() {
            Some(is_read) => pyo3::IntoPyObjectExt::into_py_any(is_read, py),
            None => Ok(Py::new(py, Task::spawn(&self.0.runtime, sending.map(Ok)))?.into_any()),
        }
    }

    /// The parameter of the statement that writes `response`.
    fn complete(&self, response: &str) -> PyResult<String> {
        let once = self.work()?.once.clone().ok_or_else(|| invalid("it is no route_once"))?;
        Ok(once.complete(&json(response)?).map_err(invalid)?.text().to_owned())
    }

    /// Only the first end counts.
    fn end(&self, kind: &str, text: &str) -> PyResult<()> {
        let ending = match kind {
            "response" => Ending::Response(json(text)?),
            "error" | "retryable" => Ending::Error(json(text)?, kind == "retryable"),
            "bad_request" => Ending::BadRequest(text.to_owned()),
            "rejected" => Ending::Rejected(read(text)?),
            _ => Ending::Internal(text.to_owned()),
        };
        let _unless_dropped = lock(self.0.get()?).take().map(|(_, tell)| tell.send(ending));
        Ok(())
    }
}
