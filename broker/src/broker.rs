//! The handle that users hold.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

#[cfg(feature = "storage")]
use crate::backend::memory::{StorageError, StorageWatch};
use crate::error::Error;
use crate::faults::Faults;
use crate::http::Access;
use crate::model::access::{Caller, Identity};
use crate::model::action::ActionName;
use crate::node::Node;
use crate::transport::BrokerTransport;

/// An SQS broker. Clones share its queues, which last until the last clone is dropped.
///
/// It needs no socket: reach it through [`transport`](Self::transport) or
/// [`request`](Self::request), from inside a tokio runtime. [`listen`](Self::listen) adds HTTP.
#[derive(Clone)]
pub struct Broker {
    pub(crate) node: Arc<Node>,
    pub(crate) access: Arc<Access>,
    #[cfg(feature = "storage")]
    pub(crate) storage: Option<StorageWatch>,
}

impl Broker {
    /// A way to this broker for RPC clients and servers in the same process. No policy binds it.
    pub fn transport(&self) -> BrokerTransport {
        BrokerTransport::new(self.node.clone(), self.node.administrator.clone())
    }

    /// The same for an identity, whose every request is judged as on AWS. It needs no key, and the
    /// builder need not know of it.
    pub fn transport_as(&self, identity: &Identity) -> BrokerTransport {
        BrokerTransport::new(self.node.clone(), Caller::of(identity, &self.node.account).into())
    }

    /// The same for an administrator that makes and lists queues in another account.
    pub fn transport_in(&self, account: u64) -> BrokerTransport {
        let administrator = Caller::Administrator(self.node.account.add(account));
        BrokerTransport::new(self.node.clone(), administrator.into())
    }

    /// Performs any SQS action in process. Parameters and result are those of the JSON protocol;
    /// an action with no result gives `null`.
    ///
    /// # Errors
    /// Whatever SQS would refuse the request with.
    ///
    /// # Cancel safety
    /// A dropped long poll takes no message, unless [`Faults`] say otherwise.
    ///
    /// ```
    /// # use serde_json::json;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let broker = sqs_broker::Broker::new();
    /// let refused = broker.request("PurgeQueue", json!({"QueueUrl": "absent"})).await;
    /// assert_eq!(refused.unwrap_err().code(), "AWS.SimpleQueueService.NonExistentQueue");
    /// # }
    /// ```
    pub async fn request(&self, action: &str, parameters: Value) -> Result<Value, Error> {
        self.transport().request(action, parameters).await
    }

    /// Replaces the faults that the broker injects, so that a test can set up in peace first.
    pub fn set_faults(&self, faults: Faults) {
        self.node.faults.set(faults);
    }

    /// Resolves if a write to the data folder fails, or its files are removed, replaced or cut
    /// short. From then on the broker answers every request with status 500: drop it, mend the cause
    /// and open the folder again.
    #[cfg(feature = "storage")]
    pub async fn storage_failure(&self) -> StorageError {
        match &self.storage {
            Some(storage) => storage.failure().await,
            None => std::future::pending().await,
        }
    }

    /// How many SQS requests the broker has had, which is what AWS would bill.
    pub fn request_count(&self) -> u64 {
        ActionName::ALL.iter().map(|&action| self.node.stats.requests(action)).sum()
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").finish_non_exhaustive()
    }
}
