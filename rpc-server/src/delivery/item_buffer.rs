//! The items that a handler has sent and SQS has not been given yet.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::{Credit, MAX_MESSAGE_BYTES, MAX_PROGRESS_BYTES};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// The rest of a message is for its attributes.
pub(crate) const MAX_ITEM_BYTES: usize = MAX_MESSAGE_BYTES - 4096;
/// With its attributes, such a message is billed as one request.
const BATCH_BYTES: usize = 60 * 1024;
/// The handler waits at this, however much credit its reader gives.
const MAX_WAITING_BYTES: usize = 4 * BATCH_BYTES;
/// How long an item waits for company.
const LINGER: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(crate) struct ItemBuffer {
    state: Mutex<State>,
    may_have_room: Notify,
    may_have_batch: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// None unless a reader takes the items. Then only the last is kept, as progress.
    credit: Option<Credit>,
    progress: Option<String>,
    waiting: VecDeque<String>,
    /// With a comma for each.
    waiting_bytes: usize,
    due_at: Option<Instant>,
    accepted: Credit,
    is_closed: bool,
}

/// Consecutive items, as a JSON array.
pub(crate) struct ItemBatch {
    pub(crate) first: u64,
    pub(crate) json: String,
}

impl ItemBuffer {
    /// The first grant makes this a stream.
    pub(crate) fn grant(&self, credit: Credit) {
        let granted = &mut self.state.lock().credit;
        *granted = Some(credit.max(granted.unwrap_or_default()));
        self.may_have_room.notify_waiters();
    }

    /// Takes no more items.
    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.may_have_room.notify_waiters();
        self.may_have_batch.notify_one();
    }

    /// Waits for room, and says whether the item was taken. Cancel safe.
    pub(crate) async fn push(&self, item: String) -> bool {
        loop {
            let changed = self.may_have_room.notified();
            {
                let mut state = self.state.lock();
                if state.is_closed {
                    return false;
                } else if state.credit.is_none() {
                    state.progress = Some(item)
                        .filter(|it| it.len() <= MAX_PROGRESS_BYTES)
                        .or(state.progress.take());
                    return true;
                } else if state.has_room() {
                    state.accepted.add(&item);
                    state.waiting_bytes += item.len() + 1;
                    state.waiting.push_back(item);
                    state.due_at.get_or_insert_with(|| Instant::now() + LINGER);
                    self.may_have_batch.notify_one();
                    return true;
                }
            }
            changed.await;
        }
    }

    /// Gives `None` once it is closed and empty. Cancel safe.
    pub(crate) async fn next_batch(&self) -> Option<ItemBatch> {
        loop {
            let due_at = {
                let mut state = self.state.lock();
                let is_full =
                    state.is_closed || !state.has_room() || state.waiting_bytes >= BATCH_BYTES;
                match state.due_at {
                    Some(at) if is_full || at <= Instant::now() => {
                        self.may_have_room.notify_waiters();
                        return Some(state.take_batch());
                    }
                    None if state.is_closed => return None,
                    due_at => due_at,
                }
            };
            match due_at {
                Some(at) => drop(timeout_at(at, self.may_have_batch.notified()).await),
                None => self.may_have_batch.notified().await,
            }
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.state.lock().accepted.items
    }

    pub(crate) fn progress(&self) -> Option<String> {
        self.state.lock().progress.clone()
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.credit.is_some_and(|it| it.exceeds(self.accepted))
            && self.waiting_bytes < MAX_WAITING_BYTES
    }

    fn take_batch(&mut self) -> ItemBatch {
        let (first, mut json) = (self.accepted.items - self.waiting.len() as u64, String::new());
        while let Some(item) =
            self.waiting.pop_front_if(|it| json.is_empty() || json.len() + it.len() < BATCH_BYTES)
        {
            json.push(if json.is_empty() { '[' } else { ',' });
            json.push_str(&item);
        }
        self.waiting_bytes -= json.len();
        self.due_at.take_if(|_| self.waiting.is_empty());
        ItemBatch { first, json: json + "]" }
    }
}
