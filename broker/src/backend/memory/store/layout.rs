//! The files and tables of a data folder. Its blobs are in `backend/records.rs`.

use std::io;
use std::ops::RangeInclusive;

use crate::model::receipt::Key;

pub(super) const DATABASE_FILE: &str = "broker.sqlite";
pub(super) const COMMIT_COUNT_FILE: &str = "commits";
pub(super) const LOG_FILE: &str = "broker.sqlite-wal";
pub(super) const LOG_INDEX_FILE: &str = "broker.sqlite-shm";
pub(super) const LOCK_FILE: &str = "lock";
pub(super) const RESERVE_FILE: &str = "reserve";
/// Earlier formats have the same tables. Format 2 has no senders and no queues of other accounts,
/// and format 1 also no rows in slots that no queue has.
pub(super) const VERSION: i32 = 3;
pub(super) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"SQSB");

pub(super) const SCHEMA: &str = "
    CREATE TABLE queues (
        slot INTEGER PRIMARY KEY, next_key INTEGER NOT NULL, definition BLOB NOT NULL, tasks BLOB
    );
    CREATE TABLE messages (id INTEGER PRIMARY KEY, progress BLOB NOT NULL, content BLOB NOT NULL);
    CREATE TABLE memos (
        slot INTEGER, expires_at INTEGER, number INTEGER, memo BLOB NOT NULL,
        PRIMARY KEY (slot, expires_at, number)
    ) WITHOUT ROWID;
    CREATE TABLE cooldowns (until INTEGER, name TEXT, PRIMARY KEY (until, name)) WITHOUT ROWID;
    CREATE TABLE commits (count INTEGER NOT NULL);
    INSERT INTO commits VALUES (0);
";

/// Progress is padded to one size, so that SQLite updates it in place and leaves the body alone.
pub(super) const PROGRESS_BYTES: usize = 48;

const KEY_BITS: u32 = 44;
const LAST_KEY: i64 = (1 << KEY_BITS) - 1;

/// A queue's number in the file. A message's row id is this number and then its key, which keeps
/// a queue's messages together and in order with no index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slot(pub(super) i64);

impl Slot {
    pub(super) fn row_ids(self) -> RangeInclusive<i64> {
        self.0 << KEY_BITS..=self.0 << KEY_BITS | LAST_KEY
    }

    pub(super) fn row_id(self, key: Key) -> io::Result<i64> {
        let key = i64::try_from(key).ok().filter(|&key| key <= LAST_KEY);
        key.map(|key| self.0 << KEY_BITS | key)
            .ok_or_else(|| io::Error::other("a queue has had 2^44 messages; recreate it"))
    }
}

pub(super) fn key_of(row_id: i64) -> Key {
    (row_id & LAST_KEY).cast_unsigned()
}

pub(super) fn slot_of(row_id: i64) -> Slot {
    Slot(row_id >> KEY_BITS)
}
