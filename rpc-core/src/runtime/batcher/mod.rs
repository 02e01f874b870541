//! Turns single entries into SQS batch requests, and retries the entries that fail.
//!
//! A full batch leaves at once, beside any others in flight. A partial one leaves at once if
//! nothing is in flight to its queue; otherwise it fills for as long as that lasts, up to 10 ms.
//! Under load even the first waits for up to 5 ms. So a lone entry never waits, and under load nearly
//! every batch is full. Small replies share a
//! pack, so that a batch holds hundreds.

mod driver;
mod entry;
mod lane;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use self::driver::{Command, Driver};
pub use self::entry::{AfterAttempt, Attempt, BatchEntry};
use super::sqs_client::SqsClient;

/// Batches entries by queue. Dropping it abandons whatever is not done.
///
/// It has no bound of its own: each kind of entry holds, or is waited on by, a permit.
#[derive(Debug)]
pub struct Batcher<E> {
    commands: mpsc::UnboundedSender<Command<E>>,
    _driver: AbortOnDropHandle<()>,
}

impl<E: BatchEntry> Batcher<E> {
    /// Starts a batcher. With a `linger`, a partial batch waits that long even when idle.
    pub fn new(sqs: Arc<SqsClient>, linger: Option<Duration>) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let driver = sqs.spawn(Driver::new(sqs.clone(), linger).run(inbox));
        Self { commands, _driver: AbortOnDropHandle::new(driver) }
    }

    pub fn push(&self, queue: Arc<str>, entry: E) {
        // The driver outlives this handle unless the runtime is shutting down.
        let _ = self.commands.send(Command::Push(queue, entry));
    }

    /// Sends partial batches without waiting, until every entry is done.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.commands.send(Command::Flush(done));
        let _ = flushed.await;
    }
}
