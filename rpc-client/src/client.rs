//! The client: a handle on one reply queue.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::NEW_QUEUE_DELAY;
use sqs_rpc_core::{Health, SetupError};
use tokio::time::timeout;

use crate::call::{Backend, Connection, Destination, OneWay, Request};
use crate::error::VirtualQueueError;
use crate::service::Service;
use crate::virtual_queue::VirtualQueue;

/// How long `close` tries to cancel the handlers of calls that it has failed.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes calls, and receives their replies on one queue of its own.
///
/// Make one for a process and clone it: clones share everything. End it with
/// [`close`](Self::close); one that is only dropped leaves its queue for another client to
/// sweep.
#[derive(Clone, derive_more::Debug)]
#[debug("Client {{ reply_queue: {:?}, .. }}", self.reply_queue_url())]
pub struct Client(pub(crate) Arc<Connection>);

/// A client's counters at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Calls and sends under way, and virtual queues.
    pub waiters: usize,
    /// Replies that were deleted because they were late, duplicates, or addressed to nobody.
    pub orphans: u64,
    /// SQS requests made by this client.
    pub sqs_requests: u64,
}

impl Client {
    /// The service behind a request queue, given by name or URL. Only a name costs a request.
    ///
    /// # Errors
    /// When no queue of that name appears within two seconds, or SQS refuses or cannot be reached
    /// within a few.
    pub async fn service(&self, queue: &str) -> Result<Service, SetupError> {
        let url = self.0.sqs.resolve(queue, NEW_QUEUE_DELAY).await?;
        self.0.waiters.controls.trust_owner_of(&url);
        Ok(Service::new(Backend::Client(self.0.clone()), url))
    }

    /// Makes a named mailbox on the reply queue, at no SQS request.
    ///
    /// # Errors
    /// When the name is invalid or in use, there are too many, or the client has no reply queue.
    pub fn virtual_queue(&self, name: &str) -> Result<VirtualQueue, VirtualQueueError> {
        VirtualQueue::open(self.0.clone(), name)
    }

    /// Sends `body` as it is to a [`VirtualQueue::address`], of any client, or to a queue URL.
    ///
    /// The client's metadata and interceptors are for services, and do not apply.
    pub fn send_to(&self, address: &str, body: impl Into<Arc<str>>) -> OneWay {
        let (backend, mailbox) = (Backend::Client(self.0.clone()), Destination::mailbox(address));
        OneWay::new(Request::new(backend, mailbox, "", Ok(body.into())))
    }

    /// The URL of the reply queue; `None` while one that vanished is being replaced, and for a
    /// [`send_only`](crate::ClientBuilder::send_only) client.
    pub fn reply_queue_url(&self) -> Option<String> {
        self.0.replies.address.get().map(|(url, _)| url.to_string())
    }

    /// How the polling of the reply queue is going.
    pub fn health(&self) -> Health {
        self.0.replies.health.get()
    }

    /// The counters as they are now.
    pub fn stats(&self) -> Stats {
        Stats {
            waiters: self.0.waiters.len(),
            orphans: self.0.waiters.orphans(),
            sqs_requests: self.0.sqs.requests(),
        }
    }

    /// Ends the client and all its clones: refuses new calls, waits for those under way up to the
    /// [`close_timeout`](crate::ClientBuilder::close_timeout), and deletes the reply queue.
    ///
    /// # Errors
    /// When the queue could not be deleted. Closing again tries again.
    ///
    /// # Cancel safety
    /// Dropping the future leaves the client refusing new calls. Closing again finishes the job.
    pub async fn close(&self) -> Result<(), SetupError> {
        let connection = &*self.0;
        connection.calls.close();
        connection.replies.health.set_running(false);
        let _ = timeout(connection.settings.close_timeout, connection.calls.wait()).await;
        connection.closed.cancel();
        connection.call_permits.close();
        connection.virtual_queue_permits.close();
        connection.waiters.client_closed();

        let cancels = timeout(FLUSH_TIMEOUT, connection.waiters.controls.flush());
        let (_, closed) = tokio::join!(biased; cancels, connection.replies.close());
        if let Some(store) = &connection.store {
            store.flush().await;
        }
        closed
    }
}
