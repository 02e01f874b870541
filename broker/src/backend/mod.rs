//! Where queues are kept. A backend does SQS's operations; requests reach it already checked.
//!
//! A backend is handed a clock when it is made, and not a time with each operation: the time must
//! be read once the queue is locked, and again whenever a parked poll wakes.

pub(crate) mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(any(feature = "postgres", feature = "storage"))]
mod records;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::clock::Clock;
use crate::error::Result;
use crate::limits::{Budget, Limits};
use crate::model::account::Account;
use crate::model::counts::{Counts, Summary};
use crate::model::definition::Definition;
use crate::model::forwards::Forwards;
use crate::model::message::{Accepted, Content, Delivery, Message, Placement};
use crate::model::move_task::MoveTask;
use crate::model::name::QueueName;
use crate::model::receipt::{Key, Receipt, ReceiptError, Settlement};
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::model::settings::Changes;
use crate::model::tags::Tags;
use crate::model::time::Timestamp;

/// An operation names its queue by the definition that [`find`](Self::find) gave. Once that queue
/// is deleted, it fails with "does not exist", even if the name is in use again.
#[async_trait]
pub(crate) trait Backend: Debug + Send + Sync {
    /// Waits until the backend can take a request, or says why it cannot. Each request starts so.
    async fn ready(&self) -> Result<()>;

    /// Waits until all that was done so far would survive a crash.
    async fn sync(&self) -> Result<()>;

    fn usage(&self) -> Usage;

    async fn find(&self, name: &QueueName) -> Result<Option<Arc<Definition>>>;

    /// Creates a queue, or finds one that has these attributes and tags.
    async fn create(
        &self,
        name: QueueName,
        attributes: &Changes,
        tags: Tags,
    ) -> Result<Arc<Definition>>;

    /// Up to `most` names whose keys have this prefix and come after `after`, in order.
    async fn list(&self, prefix: &str, after: &str, most: usize) -> Result<Vec<QueueName>>;

    /// The same for the queues that have `target` as their dead-letter queue.
    async fn list_sources(
        &self,
        target: &QueueName,
        after: &str,
        most: usize,
    ) -> Result<Vec<QueueName>>;

    /// Changes a queue's settings or tags, wholly or not at all.
    async fn redefine(&self, queue: &Definition, edit: Edit<'_>) -> Result<()>;

    async fn delete(&self, queue: &Definition) -> Result<()>;

    async fn purge(&self, queue: &Definition) -> Result<()>;

    /// Stores messages in this order, all or none.
    async fn send(
        &self,
        queue: &Definition,
        messages: Vec<(Content, Placement)>,
    ) -> Result<Vec<Accepted>>;

    /// Takes messages, waiting for the first if there is none. Dropping the future loses none.
    async fn receive(
        &self,
        queue: &Definition,
        request: &ReceiveRequest,
        wait: Wait<'_>,
    ) -> Result<Result<Vec<Delivery>, ReceiveError>>;

    /// Deletes messages or changes their visibility, each on its own.
    async fn settle(
        &self,
        queue: &Definition,
        receipts: &[(Receipt, Settlement)],
    ) -> Result<Vec<Result<(), ReceiptError>>>;

    async fn count(&self, queue: &Definition) -> Result<Counts>;

    /// Every queue, in name order.
    async fn count_all(&self) -> Result<Vec<Summary>>;

    /// A queue at one moment, with up to `most` messages from this key on. It changes nothing.
    async fn peek(&self, queue: &Definition, from: Key, most: usize) -> Result<Peek>;

    /// Takes one message out, hidden or not, and sends it afresh to `destination` if there is one.
    /// False if it has left.
    async fn take_out(
        &self,
        queue: &Definition,
        message: Accepted,
        destination: Option<&Definition>,
    ) -> Result<bool>;

    /// Starts a task for the messages that are visible or in flight now, unless one is running.
    async fn start_move_task(
        &self,
        source: &Definition,
        destination: Option<QueueName>,
        per_second: Option<u32>,
    ) -> Result<Option<Uuid>>;

    /// The latest tasks, newest first.
    async fn move_tasks(&self, source: &Definition) -> Result<Vec<MoveTask>>;

    /// Gives the task as it was, and cancels it if it was running.
    async fn cancel_move_task(&self, source: &Definition, id: &str) -> Result<Option<MoveTask>>;
}

pub(crate) type Edit<'a> = Box<dyn FnOnce(&mut Definition, Timestamp) -> Result<()> + Send + 'a>;

/// The broker's settings that concern its queues.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) account: Account,
    pub(crate) clock: Clock,
    pub(crate) limits: Limits,
    pub(crate) cooldowns: bool,
    /// For dead letters. A send has been routed before it reaches the backend.
    pub(crate) forwards: Forwards,
}

/// How a receive waits.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    pub(crate) time: Duration,
    /// Ends the wait early, with no message.
    pub(crate) closing: Option<&'a CancellationToken>,
    /// A poll that wakes while this is full takes nothing. Thousands can have parked before.
    pub(crate) buffers: &'a Budget,
}

impl Wait<'_> {
    /// Waits out its time, or until the listener closes.
    pub(crate) async fn over(&self, clock: &Clock) {
        let ended = clock.wait_for(clock.end_of(self.time));
        match self.closing {
            Some(closing) => _ = closing.run_until_cancelled(ended).await,
            None => ended.await,
        }
    }
}

/// What the console shows of a queue.
pub(crate) struct Peek {
    pub(crate) summary: Summary,
    pub(crate) latest_task: Option<MoveTask>,
    /// The key that the next message to arrive will get.
    pub(crate) next_key: Key,
    /// Oldest first, hidden or not.
    pub(crate) messages: Vec<(Key, Message)>,
}

/// What the metrics show of a backend.
pub(crate) struct Usage {
    pub(crate) stored_bytes: usize,
    /// Transactions synced to disk, if it has one.
    pub(crate) commits: Option<u64>,
    /// Whether its database waits for a standby, if it has a database.
    pub(crate) is_synchronous: Option<bool>,
}
