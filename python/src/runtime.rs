//! The thread on which the Rust crates run, and what belongs to it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// How long a fork or the exit waits for the thread.
const PATIENCE: Duration = Duration::from_secs(1);

/// The standard library's, since parking_lot's table of waiters does not survive a fork.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value that only its own process may use or drop. A forked child has none of its threads, but
/// shares its sockets with the parent.
pub(crate) struct Owned<T> {
    value: Option<T>,
    process: u32,
    pub(crate) runtime: Handle,
}

impl<T> Owned<T> {
    pub(crate) fn new(value: T, runtime: Handle) -> Self {
        Self { value: Some(value), process: std::process::id(), runtime }
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        let own = self.value.as_ref().filter(|_| self.process == std::process::id());
        own.ok_or_else(|| PyRuntimeError::new_err("this belongs to the parent of a forked process"))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _may_spawn = self.runtime.enter();
            self.value = None;
        } else {
            std::mem::forget((self.value.take(), self.runtime.clone()));
        }
    }
}

#[pyclass(frozen)]
pub(crate) struct Runtime(Owned<Mutex<Controls>>);

/// Each sender acts by being dropped.
struct Controls {
    stop: Option<oneshot::Sender<()>>,
    stopped: Option<Receiver<()>>,
    resume: Option<Sender<()>>,
}

#[pymethods]
impl Runtime {
    /// One thread keeps up with any interpreter, and can be paused. This scheduler also starts
    /// Python's tasks in the order of their making, which a FIFO group needs.
    #[new]
    fn new() -> PyResult<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let ((stop, must_stop), (is_running, stopped)) = (oneshot::channel(), channel());
        let handle = runtime.handle().clone();
        std::thread::Builder::new().name("sqs-rpc".to_owned()).spawn(move || {
            let _dropped = runtime.block_on(must_stop);
            runtime.shutdown_timeout(PATIENCE);
            drop(is_running);
        })?;
        let controls = Controls { stop: Some(stop), stopped: Some(stopped), resume: None };
        Ok(Self(Owned::new(Mutex::new(controls), handle)))
    }

    /// Holds the thread where it has no lock, which a child would otherwise find taken for ever.
    fn pause(&self) -> PyResult<()> {
        let ((paused, is_paused), (resume, resumed)) = (channel(), channel());
        lock(self.0.get()?).resume = Some(resume);
        self.handle().spawn(async move { paused.send(()).map(|()| resumed.recv()) });
        let _or_stopped = is_paused.recv_timeout(PATIENCE);
        Ok(())
    }

    fn resume(&self) -> PyResult<()> {
        self.0.get().map(|controls| lock(controls).resume = None)
    }

    fn stop(&self, py: Python<'_>) -> PyResult<()> {
        let stopped = {
            let mut controls = lock(self.0.get()?);
            controls.stop = None;
            controls.stopped.take()
        };
        let _or_late = py.detach(move || stopped.map(|it| it.recv_timeout(2 * PATIENCE)));
        Ok(())
    }
}

impl Runtime {
    pub(crate) fn own<T>(&self, value: T) -> Owned<T> {
        Owned::new(value, self.handle().clone())
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.0.runtime
    }
}
