//! Reading the whole file back into queues.

use fastrand::Rng;
use rusqlite::Connection;

use super::blob;
use super::error::Cause;
use super::layout::{self, Slot};
use super::sql::{decode, for_each_row};
use crate::backend::memory::queue::Queue;
use crate::backend::records::{self, Record};
use crate::model::name::QueueName;
use crate::model::time::Timestamp;

#[derive(Default)]
pub(crate) struct Stored {
    pub(crate) queues: Vec<Queue>,
    /// The names of deleted queues, and until when each stays taken, in that order.
    pub(crate) cooldowns: Vec<(QueueName, Timestamp)>,
}

pub(super) fn read(connection: &Connection, now: Timestamp) -> Result<Stored, Cause> {
    let mut stored = Stored::default();
    let queues = "SELECT slot, next_key, definition, tasks FROM queues ORDER BY slot";
    for_each_row(connection, queues, [], |row| {
        let (slot, next_key) = (Slot(row.get(0)?), row.get::<_, i64>(1)?.cast_unsigned());
        let definition = decode::<records::Definition>(row, 2)?.into_live();
        let tasks = row.get::<_, Option<Vec<u8>>>(3)?.map(|tasks| blob::decode(&tasks));
        let tasks: Vec<records::MoveTask> = tasks.transpose()?.unwrap_or_default();
        let mut queue = Queue::new(definition, Rng::new());
        queue.resume(next_key, tasks.into_live(), now);
        read_messages(connection, slot, next_key, &mut queue)?;
        read_memos(connection, slot, &mut queue)?;
        stored.queues.push(queue);
        Ok(())
    })?;

    for_each_row(connection, "SELECT until, name FROM cooldowns ORDER BY until", [], |row| {
        let until = Timestamp(row.get::<_, i64>(0)?.cast_unsigned());
        let name = QueueName::stored(row.get::<_, String>(1)?.into());
        stored.cooldowns.push((name, until));
        Ok(())
    })?;
    Ok(stored)
}

fn read_messages(
    connection: &Connection,
    slot: Slot,
    next_key: u64,
    queue: &mut Queue,
) -> Result<(), Cause> {
    let messages =
        "SELECT id, progress, content FROM messages WHERE id BETWEEN ? AND ? ORDER BY id";
    for_each_row(connection, messages, slot.row_ids().into_inner(), |row| {
        let key = layout::key_of(row.get(0)?);
        if key >= next_key {
            return Err(Cause::Damaged("a message lies beyond the end of its queue".to_owned()));
        }
        queue.restore_message(key, decode::<records::Message>(row, 2)?.into_live(decode(row, 1)?));
        Ok(())
    })
}

fn read_memos(connection: &Connection, slot: Slot, queue: &mut Queue) -> Result<(), Cause> {
    let memos = "SELECT memo FROM memos WHERE slot = ? ORDER BY expires_at, number";
    for_each_row(connection, memos, [slot.0], |row| {
        queue.remember(decode::<records::Memo>(row, 0)?.into_live());
        Ok(())
    })
}
