//! Format 1 of the data file.
//!
//! Every blob is a CRC-32 and then a value in postcard, which goes by position. So the order and
//! types of the fields of `Definition`, `Message`, `Memo` and `MoveTask`, and of all that they hold,
//! are part of the format: changing them takes a new version, and a migration.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Fault;
use crate::model::receipt::Key;

pub(super) const FILE_NAME: &str = "broker.sqlite";
pub(super) const VERSION: i32 = 1;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot(pub(super) i64);

impl Slot {
    pub(super) fn row_ids(self) -> RangeInclusive<i64> {
        self.0 << KEY_BITS..=self.0 << KEY_BITS | LAST_KEY
    }

    pub(super) fn row_id(self, key: Key) -> Result<i64, Fault> {
        let key = i64::try_from(key).ok().filter(|&key| key <= LAST_KEY);
        key.map(|key| self.0 << KEY_BITS | key).ok_or_else(|| {
            std::io::Error::other("a queue has had 2^44 messages; recreate it").into()
        })
    }
}

pub(super) fn key_of(row_id: i64) -> Key {
    (row_id & LAST_KEY).cast_unsigned()
}

/// Encodes a value, padded with zeros to `least_bytes`.
pub(super) fn encode(value: &impl Serialize, least_bytes: usize) -> Result<Vec<u8>, Fault> {
    let mut blob = Vec::with_capacity(256);
    blob.extend([0; 4]);
    let mut blob = postcard::to_extend(value, blob).map_err(std::io::Error::other)?;
    blob.resize(blob.len().max(least_bytes), 0);
    let checksum = crc32fast::hash(&blob[4..]);
    blob[..4].copy_from_slice(&checksum.to_be_bytes());
    Ok(blob)
}

pub(super) fn decode<T: DeserializeOwned>(blob: &[u8]) -> Result<T, Fault> {
    match blob.split_first_chunk() {
        Some((&checksum, value)) if u32::from_be_bytes(checksum) == crc32fast::hash(value) => {
            postcard::from_bytes(value).map_err(|error| Fault::Damaged(error.to_string()))
        }
        _ => Err(Fault::Damaged("a record fails its checksum".to_owned())),
    }
}
