//! Fetches the payloads of messages for virtual queues, without holding up the reader of replies.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::internal::payload::{Payload, PayloadError};
use sqs_rpc_core::internal::{LogLimit, StoreLink};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::mailbox::Mailbox;
use crate::message::Message;

const MAX_AT_ONCE: usize = 4;
const MAX_WAITING: usize = 10_000;
/// How long a store that fails is tried for one message.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct LargeMessages {
    store: Arc<StoreLink>,
    turns: Arc<Semaphore>,
    fetches: Mutex<JoinSet<()>>,
    /// The hashes of the latest pointers. A copy of one would find its payload gone.
    seen: Mutex<VecDeque<u64>>,
    hasher: RandomState,
    log: Arc<LogLimit>,
}

impl LargeMessages {
    pub(crate) fn new(store: Arc<StoreLink>) -> Arc<Self> {
        let (fetches, seen, hasher, log) = Default::default();
        Arc::new(Self {
            store,
            turns: Arc::new(Semaphore::new(MAX_AT_ONCE)),
            fetches,
            seen,
            hasher,
            log,
        })
    }

    /// Deletes a payload that nobody will read.
    pub(crate) fn discard(&self, queue: &str, pointer: &str) {
        if let Some(payload) = Payload::at(&self.store, queue, pointer).ok().filter(Payload::is_own)
        {
            payload.delete();
        }
    }

    pub(crate) fn fetch_into(&self, mailbox: &Arc<Mailbox>, message: Message) {
        if !self.is_new(message.body()) {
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
            let body = read(payload).await.inspect_err(|error| {
                if let Some(suppressed) = log.allow() {
                    tracing::warn!(%error, suppressed, "could not read a large message for a virtual queue");
                }
            });
            if let Some(mailbox) = mailbox.upgrade() {
                mailbox.offer(message.with_payload(body.ok()));
            }
        });
    }

    fn is_new(&self, pointer: &str) -> bool {
        let (mut seen, hash) = (self.seen.lock(), self.hasher.hash_one(pointer));
        let is_new = !seen.contains(&hash);
        if is_new {
            seen.truncate(MAX_WAITING - 1);
            seen.push_front(hash);
        }
        is_new
    }
}

async fn read(payload: Result<Payload, PayloadError>) -> Result<Arc<str>, PayloadError> {
    payload?.take(Instant::now() + PATIENCE).await
}
