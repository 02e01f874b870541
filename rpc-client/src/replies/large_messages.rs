//! Fetches the payloads of messages for virtual queues, without holding up the reader of replies.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use hashlink::LruCache;
use parking_lot::Mutex;
use sqs_rpc_core::runtime::{LogLimit, Payload, StoreClient};
use sqs_rpc_core::warn_limited;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::mailbox::Mailbox;
use super::message::Message;

const MAX_AT_ONCE: usize = 4;
const MAX_WAITING: usize = 10_000;
/// How long a store that fails is tried for one message.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct LargeMessages {
    store: Arc<StoreClient>,
    turns: Arc<Semaphore>,
    fetches: Mutex<JoinSet<()>>,
    /// The hashes of the latest pointers. A copy of one would find its payload gone.
    seen: Mutex<LruCache<u64, ()>>,
    hasher: RandomState,
    log: Arc<LogLimit>,
}

impl LargeMessages {
    pub(crate) fn new(store: Arc<StoreClient>) -> Arc<Self> {
        let (fetches, hasher, log) = Default::default();
        let (turns, seen) = (Arc::new(Semaphore::new(MAX_AT_ONCE)), LruCache::new(MAX_WAITING));
        Arc::new(Self { store, turns, fetches, seen: Mutex::new(seen), hasher, log })
    }

    /// Deletes a payload that nobody will read.
    pub(crate) fn discard(&self, queue: &str, pointer: &str) {
        if let Some(payload) = Payload::at(&self.store, queue, pointer).ok().filter(Payload::is_own)
        {
            payload.delete();
        }
    }

    pub(crate) fn fetch_into(&self, mailbox: &Arc<Mailbox>, message: Message) {
        if self.seen.lock().insert(self.hasher.hash_one(message.body()), ()).is_some() {
            return;
        }
        let payload = Payload::at(&self.store, &mailbox.host, message.body());
        let mut fetches = self.fetches.lock();
        while fetches.try_join_next().is_some() {}
        if fetches.len() >= MAX_WAITING {
            self.discard(&mailbox.host, message.body());
            return mailbox.count_loss();
        }
        let (mailbox, turns, log) = (Arc::downgrade(mailbox), self.turns.clone(), self.log.clone());
        let message = message.with_payload(None);
        fetches.spawn(async move {
            let _turn = turns.acquire().await;
            let read = async { payload?.take(Instant::now() + PATIENCE).await };
            let body = read.await.inspect_err(|error| {
                warn_limited!(log, %error, "could not read a large message for a virtual queue");
            });
            if let Some(mailbox) = mailbox.upgrade() {
                mailbox.offer(message.with_payload(body.ok()));
            }
        });
    }
}
