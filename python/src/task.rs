//! Work on the runtime that Python waits for, on a thread or in an event loop.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::errors::stopped;
use crate::runtime::{Owned, lock};

/// How often a thread that waits looks for Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// A result, which becomes a Python object on the thread that asks for it.
type Outcome = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    has_ended: bool,
    /// None if it was dropped before its end.
    outcome: Option<Outcome>,
    bell: Option<(Arc<Ringing>, u64)>,
}

#[pyclass(frozen)]
pub(crate) struct Task(Owned<(Arc<Shared>, AbortHandle)>);

impl Task {
    pub(crate) fn spawn<T>(
        runtime: &Handle,
        work: impl Future<Output = PyResult<T>> + Send + 'static,
    ) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let shared = Arc::<Shared>::default();
        let ending = scopeguard::guard(shared.clone(), |shared| {
            let mut state = lock(&shared.state);
            state.has_ended = true;
            match state.bell.take() {
                Some((bell, token)) => bell.ring(token),
                None => shared.ended.notify_all(),
            }
        });
        let running = runtime.spawn(async move {
            let result = work.await;
            lock(&ending.state).outcome = Some(Box::new(move |py| result?.into_py_any(py)));
        });
        Self(Owned::new((shared, running.abort_handle()), runtime.clone()))
    }
}

#[pymethods]
impl Task {
    /// Blocks until it ends. If a signal's handler raises, the work is cancelled.
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let (shared, running) = self.0.get()?;
        let has_ended = || {
            let waited = shared
                .ended
                .wait_timeout_while(lock(&shared.state), SIGNAL_CHECK, |it| !it.has_ended);
            waited.unwrap_or_else(PoisonError::into_inner).0.has_ended
        };
        while !py.detach(has_ended) {
            py.check_signals().inspect_err(|_| running.abort())?;
        }
        self.result(py)
    }

    /// Has `bell` give `token` once it ends.
    fn ring(&self, bell: &Bell, token: u64) -> PyResult<()> {
        let mut state = lock(&self.0.get()?.0.state);
        match state.has_ended {
            true => bell.0.ring(token),
            false => state.bell = Some((bell.0.clone(), token)),
        }
        Ok(())
    }

    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let outcome = lock(&self.0.get()?.0.state).outcome.take();
        outcome.ok_or_else(stopped)?(py)
    }

    fn cancel(&self) {
        let _or_the_parents = self.0.get().map(|(_, running)| running.abort());
    }
}

/// Wakes an event loop, once for however many tasks have ended since it last looked.
#[pyclass(frozen)]
pub(crate) struct Bell(Arc<Ringing>);

struct Ringing {
    tokens: Mutex<Vec<u64>>,
    /// Has a byte to read whenever there are tokens.
    socket: (UnixStream, UnixStream),
}

impl Ringing {
    fn ring(&self, token: u64) {
        let mut tokens = lock(&self.tokens);
        tokens.push(token);
        if tokens.len() == 1 {
            let _always_has_room = (&self.socket.1).write(&[0]);
        }
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Arc::new(Ringing { tokens: Mutex::default(), socket: UnixStream::pair()? })))
    }

    fn fileno(&self) -> RawFd {
        self.0.socket.0.as_raw_fd()
    }

    fn take(&self) -> PyResult<Vec<u64>> {
        let mut tokens = lock(&self.0.tokens);
        if !tokens.is_empty() {
            (&self.0.socket.0).read_exact(&mut [0])?;
        }
        Ok(std::mem::take(&mut tokens))
    }
}
