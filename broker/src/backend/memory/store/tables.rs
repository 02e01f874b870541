//! From events to rows.

use std::collections::{BTreeMap, HashMap, HashSet};

use rusqlite::Connection;

use super::blob::encode;
use super::error::Cause;
use super::layout::{PROGRESS_BYTES, Slot};
use super::slots::Slots;
use super::sql::{decode, execute, for_each_row};
use crate::backend::memory::journal::Entry;
use crate::backend::memory::queue::Event;
use crate::backend::records::{self, Record};
use crate::model::definition::Definition;
use crate::model::message::Progress;
use crate::model::name::QueueName;
use crate::model::quota::COOLDOWN;
use crate::model::receipt::{Key, QueueId};
use crate::model::time::{self, Timestamp};

/// What the writer knows of a stored queue.
struct QueueRow {
    name: QueueName,
    slot: Slot,
    /// A number that no stored memo of the queue has.
    next_memo: i64,
}

/// Runs ahead of the open transaction, so it is read afresh if that fails.
pub(super) struct Tables {
    queues: BTreeMap<QueueId, QueueRow>,
    pub(super) slots: Slots,
}

impl Tables {
    pub(super) fn read(db: &Connection) -> Result<Self, Cause> {
        let mut queues = BTreeMap::new();
        let query = "SELECT slot, definition,
            (SELECT coalesce(max(number), 0) FROM memos WHERE memos.slot = queues.slot) FROM queues";
        for_each_row(db, query, [], |row| {
            let Definition { id, name, .. } = decode::<records::Definition>(row, 1)?.into_live();
            let next_memo = row.get::<_, i64>(2)?.saturating_add(1);
            queues.insert(id, QueueRow { name, slot: Slot(row.get(0)?), next_memo });
            Ok(())
        })?;
        let slots = Slots::read(db, &queues.values().map(|row| row.slot).collect())?;
        Ok(Self { queues, slots })
    }

    /// Writes a batch in the open transaction.
    pub(super) fn write(&mut self, db: &Connection, batch: &[Entry]) -> Result<(), Cause> {
        // A message that leaves in this same commit need not be written first.
        let removed: HashSet<(u64, Key)> = (batch.iter())
            .filter_map(|(queue, event)| match event {
                Event::Removed(key) => Some((queue.0, *key)),
                _ => None,
            })
            .collect();
        // Of these, only each queue's last needs writing.
        let (mut next_keys, mut tasks) = (HashMap::new(), HashMap::new());

        for (queue, event) in batch {
            if let Event::Stored(key, _) = event {
                next_keys.insert(queue.0, key + 1);
            }
            match event {
                Event::Stored(key, _) | Event::Progressed(key, _)
                    if removed.contains(&(queue.0, *key)) => {}
                Event::TasksChanged(_) => drop(tasks.insert(queue.0, event)),
                _ => self.apply(db, *queue, event)?,
            }
        }
        for (queue, event) in tasks {
            self.apply(db, QueueId(queue), event)?;
        }
        for (queue, next_key) in next_keys {
            if let Some(row) = self.queues.get(&QueueId(queue)) {
                let update = "UPDATE queues SET next_key = ? WHERE slot = ?";
                execute(db, update, (next_key.cast_signed(), row.slot.0))?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, db: &Connection, queue: QueueId, event: &Event) -> Result<(), Cause> {
        let Some(row) = self.queues.get_mut(&queue) else {
            // Anything else is the tail of a move out of a queue that has since been deleted.
            return if let Event::Defined(definition) = event {
                self.create(db, definition)
            } else {
                Ok(())
            };
        };
        let slot = row.slot;
        match event {
            Event::Defined(definition) => {
                let update = "UPDATE queues SET definition = ? WHERE slot = ?";
                execute(db, update, (encode(&records::Definition::of(definition), 0)?, slot.0))
            }
            Event::Stored(key, message) => {
                let content = encode(&records::Message::of(message), 0)?;
                let values = (slot.row_id(*key)?, encode_progress(&message.progress)?, content);
                execute(db, "INSERT INTO messages VALUES (?, ?, ?)", values)
            }
            Event::Progressed(key, progress) => {
                let values = (encode_progress(progress)?, slot.row_id(*key)?);
                execute(db, "UPDATE messages SET progress = ? WHERE id = ?", values)
            }
            Event::Removed(key) => {
                execute(db, "DELETE FROM messages WHERE id = ?", [slot.row_id(*key)?])
            }
            Event::Remembered(memo) => {
                let values = (
                    slot.0,
                    millis(memo.expires_at),
                    row.next_memo,
                    encode(&records::Memo::of(memo), 0)?,
                );
                row.next_memo += 1;
                execute(db, "INSERT INTO memos VALUES (?, ?, ?, ?)", values)
            }
            Event::Forgot(now) => {
                let delete = "DELETE FROM memos WHERE slot = ? AND expires_at <= ?";
                execute(db, delete, (slot.0, millis(*now)))
            }
            Event::TasksChanged(tasks) => execute(
                db,
                "UPDATE queues SET tasks = ? WHERE slot = ?",
                (encode(&Vec::<records::MoveTask>::of(tasks), 0)?, slot.0),
            ),
            Event::Purged => {
                self.slots.abandon(db, slot)?;
                row.slot = self.slots.take();
                execute(db, "UPDATE queues SET slot = ? WHERE slot = ?", (row.slot.0, slot.0))
            }
            Event::Deleted(taken_until) => {
                if let Some(until) = taken_until.map(millis) {
                    let now = until - time::millis(COOLDOWN).cast_signed();
                    execute(db, "DELETE FROM cooldowns WHERE until <= ?", [now])?;
                    execute(db, "REPLACE INTO cooldowns VALUES (?, ?)", (until, row.name.key()))?;
                }
                self.queues.remove(&queue);
                self.slots.abandon(db, slot)?;
                execute(db, "DELETE FROM queues WHERE slot = ?", [slot.0])
            }
        }
        .map(drop)
    }

    fn create(&mut self, db: &Connection, definition: &Definition) -> Result<(), Cause> {
        let slot = self.slots.take();
        let row = QueueRow { name: definition.name.clone(), slot, next_memo: 0 };
        self.queues.insert(definition.id, row);
        let values = (slot.0, encode(&records::Definition::of(definition), 0)?);
        execute(db, "INSERT INTO queues VALUES (?, 1, ?, NULL)", values).map(drop)
    }
}

fn encode_progress(progress: &Progress) -> Result<Vec<u8>, Cause> {
    encode(&records::Progress::of(progress), PROGRESS_BYTES)
}

fn millis(time: Timestamp) -> i64 {
    time.0.cast_signed()
}
