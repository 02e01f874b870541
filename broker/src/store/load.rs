//! Reading the whole file back into queues.

use fastrand::Rng;
use rusqlite::{Connection, Row};
use serde::de::DeserializeOwned;

use super::Fault;
use super::format::{self, Slot};
use super::write::QueueRow;
use crate::clock::Timestamp;
use crate::model::name::QueueName;
use crate::queue::{Definition, Message, Queue};

#[derive(Default)]
pub(super) struct Stored {
    pub(super) queues: Vec<Queue>,
    pub(super) rows: Vec<QueueRow>,
    /// The names of deleted queues, and until when each stays taken, in that order.
    pub(super) cooldowns: Vec<(QueueName, Timestamp)>,
}

pub(super) fn read(connection: &Connection, now: Timestamp) -> Result<Stored, Fault> {
    let mut stored = Stored::default();
    let queues = "SELECT slot, next_key, definition, tasks FROM queues ORDER BY slot";
    for_each_row(connection, queues, [], |row| {
        let (slot, next_key) = (Slot(row.get(0)?), row.get::<_, i64>(1)?.cast_unsigned());
        let definition: Definition = decode(row, 2)?;
        let tasks = row.get::<_, Option<Vec<u8>>>(3)?.map(|blob| format::decode(&blob));
        let (id, name) = (definition.id, definition.name.clone());
        let mut queue = Queue::new(definition, Rng::new());
        queue.resume(next_key, tasks.transpose()?.unwrap_or_default(), now);
        read_messages(connection, slot, next_key, &mut queue)?;
        let next_memo = read_memos(connection, slot, &mut queue)?;
        stored.queues.push(queue);
        stored.rows.push(QueueRow { id, name, slot, next_memo });
        Ok(())
    })?;

    for_each_row(connection, "SELECT until, name FROM cooldowns ORDER BY until", [], |row| {
        let until = Timestamp(row.get::<_, i64>(0)?.cast_unsigned());
        let name = QueueName::parse(&row.get::<_, String>(1)?);
        stored.cooldowns.extend(name.map(|name| (name, until)));
        Ok(())
    })?;
    Ok(stored)
}

fn read_messages(
    connection: &Connection,
    slot: Slot,
    next_key: u64,
    queue: &mut Queue,
) -> Result<(), Fault> {
    let messages =
        "SELECT id, progress, content FROM messages WHERE id BETWEEN ? AND ? ORDER BY id";
    for_each_row(connection, messages, slot.row_ids().into_inner(), |row| {
        let key = format::key_of(row.get(0)?);
        if key >= next_key {
            return Err(Fault::Damaged("a message lies beyond the end of its queue".to_owned()));
        }
        let (id, content, sent_at, arrived_at) = decode(row, 2)?;
        let message = Message { id, content, sent_at, arrived_at, progress: decode(row, 1)? };
        queue.restore_message(key, message);
        Ok(())
    })
}

/// Gives a number that no stored memo of the queue has.
fn read_memos(connection: &Connection, slot: Slot, queue: &mut Queue) -> Result<i64, Fault> {
    let mut next_number = 0;
    let memos = "SELECT number, memo FROM memos WHERE slot = ? ORDER BY expires_at, number";
    for_each_row(connection, memos, [slot.0], |row| {
        next_number = row.get::<_, i64>(0)?.saturating_add(1).max(next_number);
        queue.remember(decode(row, 1)?);
        Ok(())
    })?;
    Ok(next_number)
}

fn for_each_row(
    connection: &Connection,
    query: &str,
    parameters: impl rusqlite::Params,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut statement = connection.prepare_cached(query)?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

fn decode<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, Fault> {
    format::decode(row.get_ref(column)?.as_blob().unwrap_or_default())
}
