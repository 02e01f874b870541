//! Events on their way to disk, and the wait until they are there.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::queue::Event;
use crate::error::{Error, Result};
use crate::model::receipt::QueueId;

/// How long events that nobody waits for, such as receives, may wait for company.
const LINGER: Duration = Duration::from_millis(50);

/// Beyond this many unwritten events, even receives wait for the disk.
const MAX_UNWRITTEN: usize = 20_000;

/// How far requests may run ahead of a disk that has no room, where the reserve must hold their writes.
const LEAST_LEAD_BYTES: usize = 64 << 10;

pub(crate) type Entry = (QueueId, Event);

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pending: Mutex<Pending>,
    writer: Condvar,
    written: watch::Sender<Written>,
}

#[derive(Debug, Default)]
struct Pending {
    entries: Vec<Entry>,
    /// How many batches the writer has taken.
    taken: u64,
    /// The footprints of the entries, and of the batch that the writer has.
    waiting_bytes: usize,
    writing_bytes: usize,
    /// What the disk had room for before those.
    room: usize,
    awaited: bool,
    closed: bool,
}

impl Pending {
    fn lead(&self) -> usize {
        self.room.max(LEAST_LEAD_BYTES)
    }
}

#[derive(Debug, Default)]
struct Written {
    batches: u64,
    failure: Option<String>,
}

impl Journal {
    /// Adds events that will be stored together or not at all.
    pub(super) fn append(&self, entries: impl IntoIterator<Item = Entry>) {
        let mut pending = self.pending.lock();
        if !pending.closed {
            let was_empty = pending.entries.is_empty();
            for entry in entries {
                pending.waiting_bytes += entry.1.footprint();
                pending.entries.push(entry);
            }
            if was_empty && !pending.entries.is_empty() {
                self.writer.notify_one();
            }
        }
    }

    /// Waits until all that has been appended is on disk. That includes other requests' events,
    /// since a request that changed nothing, such as a duplicate send, still vouches for them.
    pub(crate) async fn flush(&self) -> Result<()> {
        let needed = {
            let mut pending = self.pending.lock();
            let has_entries = !pending.entries.is_empty();
            if has_entries && !std::mem::replace(&mut pending.awaited, true) {
                self.writer.notify_one();
            }
            pending.taken + u64::from(has_entries)
        };
        self.wait_until(|written| written.batches >= needed).await.map_err(|cause| {
            Error::internal(format_args!("The broker's data folder has failed: {cause}"))
        })
    }

    /// Holds a request back while the disk is far behind, and refuses it once the store has failed.
    pub(crate) async fn keep_up(&self) -> Result<()> {
        loop {
            let (is_closed, is_far_ahead) = {
                let it = self.pending.lock();
                (it.closed, it.entries.len() >= MAX_UNWRITTEN || it.waiting_bytes > it.lead())
            };
            if is_closed {
                return self.flush().await;
            } else if !is_far_ahead {
                return Ok(());
            }
            self.flush().await?;
        }
    }

    /// How much may wait to be written, even if the disk is full.
    pub(super) fn lead(&self) -> usize {
        self.pending.lock().lead()
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        let pending = self.pending.lock();
        pending.waiting_bytes + pending.writing_bytes + bytes <= pending.room
    }

    /// Waits for the store to fail, and gives the cause.
    pub(crate) async fn failure(&self) -> String {
        self.wait_until(|_| false).await.err().unwrap_or_default()
    }

    async fn wait_until(&self, done: impl Fn(&Written) -> bool) -> Result<(), String> {
        let mut written = self.written.subscribe();
        let written = written.wait_for(|written| written.failure.is_some() || done(written)).await;
        written.map_err(|closed| closed.to_string())?.failure.clone().map_or(Ok(()), Err)
    }

    /// How many transactions have been stored.
    pub(crate) fn commits(&self) -> u64 {
        self.written.borrow().batches
    }

    /// Blocks the writer until there is something to write, or else for `patience`. False once it is
    /// closed and drained.
    pub(crate) fn take_batch(&self, batch: &mut Vec<Entry>, patience: Duration) -> bool {
        let mut pending = self.pending.lock();
        self.writer.wait_while_for(
            &mut pending,
            |it| it.entries.is_empty() && !it.closed,
            patience,
        );
        if pending.entries.is_empty() {
            return !pending.closed;
        }
        self.writer.wait_while_for(&mut pending, |it| !it.awaited && !it.closed, LINGER);
        std::mem::swap(batch, &mut pending.entries);
        pending.writing_bytes = std::mem::take(&mut pending.waiting_bytes);
        pending.awaited = false;
        pending.taken += 1;
        true
    }

    /// Says what the disk has room for, now that all batches which were taken are on it.
    pub(crate) fn set_room(&self, bytes: usize) {
        let mut pending = self.pending.lock();
        (pending.room, pending.writing_bytes) = (bytes, 0);
    }

    pub(crate) fn confirm_batch(&self) {
        self.written.send_modify(|written| written.batches += 1);
    }

    /// Memory is now ahead of the disk for good, so nothing more can be acknowledged.
    pub(crate) fn fail(&self, cause: String) {
        self.written.send_modify(|written| written.failure = Some(cause));
        self.close();
    }

    pub(crate) fn close(&self) {
        self.pending.lock().closed = true;
        self.writer.notify_one();
    }
}
