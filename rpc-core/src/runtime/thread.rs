//! A runtime on a thread of its own, which no handler can block.

use std::io;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Dropping it ends the thread, with whatever still runs there.
#[derive(Debug)]
pub(super) struct Thread {
    pub(super) runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl Thread {
    pub(super) async fn start() -> io::Result<Self> {
        let ((started, has_started), (_stop, stopped)) = (oneshot::channel(), oneshot::channel());
        std::thread::Builder::new().name("sqs-rpc-leases".to_owned()).spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(stopped);
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        Ok(Self { runtime: has_started.await.map_err(io::Error::other)??, _stop })
    }
}
