//! What all queues draw on.

use std::sync::Arc;

use super::holes::Holes;
use super::journal::{Entry, Journal};
use super::queue::WorkLimit;
use crate::clock::Clock;
use crate::error::{Code, Result};
use crate::limits::Budget;

/// So much is dropped in about a millisecond.
const QUICKLY_DROPPED: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Resources {
    pub(super) clock: Clock,
    pub(super) memory: Budget,
    pub(super) holes: Holes,
    pub(super) journal: Option<Arc<Journal>>,
}

impl Resources {
    /// Hands events to the store, if there is one, to be written together.
    pub(super) fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        if let Some(journal) = &self.journal {
            journal.append(entries);
        }
    }

    /// Whether so many more bytes fit, in memory and on disk.
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.memory.has_room_for(bytes) && self.disk_has_room_for(bytes)
    }

    fn disk_has_room_for(&self, bytes: usize) -> bool {
        self.journal.as_ref().is_none_or(|journal| journal.has_room_for(bytes))
    }

    pub(super) fn check_room(&self, bytes: usize) -> Result<()> {
        self.memory.check_room(bytes)?;
        if self.disk_has_room_for(bytes) {
            return Ok(());
        }
        Err(Code::ServiceUnavailable.error(
            "The broker's disk is full, or its file is at the system's size limit. Delete \
             messages or make room, and try again.",
        ))
    }

    /// For a job that moves messages, and so writes them again.
    pub(super) fn work_limit(&self) -> WorkLimit {
        WorkLimit::new().within(self.journal.as_deref().map_or(usize::MAX, Journal::lead))
    }

    /// Waits until the disk has all events. Requests report a failure.
    pub(super) async fn written(&self) {
        if let Some(journal) = &self.journal {
            let _reported_elsewhere = journal.flush().await;
        }
    }

    /// Follows each piece of a bulk job, so that other requests find no more than one before them.
    pub(super) async fn give_way(&self) {
        self.written().await;
        tokio::task::yield_now().await;
    }

    /// Drops what a queue held, on a thread of its own if that takes long.
    pub(super) async fn discard(self: &Arc<Self>, held: impl Send + 'static, bytes: usize) {
        let resources = self.clone();
        let discard = move || {
            drop(held);
            resources.holes.add(bytes, &resources.memory);
        };
        if bytes <= QUICKLY_DROPPED {
            discard();
        } else {
            let _dropped_even_at_shutdown = tokio::task::spawn_blocking(discard).await;
        }
    }
}
