//! Which slots are free, and the sweeping of those that a purge or a delete has left full.
//!
//! Deleting a million rows takes seconds. So a purged queue moves to an empty slot, and its rows go
//! a few at a time between the commits of others.

use std::collections::{HashSet, VecDeque};

use rusqlite::{Connection, OptionalExtension};

use super::error::Cause;
use super::layout::{self, Slot};
use super::sql::{execute, value};

const ROWS_AT_A_TIME: usize = 2000;
const BYTES_AT_A_TIME: i64 = 4 << 20;

/// There are 24,288 more slots than a broker can have queues.
const MOST_LEFTOVERS: usize = 20_000;

pub(super) struct Slots {
    free: Vec<Slot>,
    /// This one and all above it are free too.
    next: i64,
    leftovers: VecDeque<Slot>,
}

impl Slots {
    pub(super) fn read(db: &Connection, taken: &HashSet<Slot>) -> Result<Self, Cause> {
        let last_row: Option<i64> = value(db, "SELECT max(id) FROM messages", [])?;
        let last_with_memos: Option<i64> = value(db, "SELECT max(slot) FROM memos", [])?;
        let lasts = [last_row.map(layout::slot_of), last_with_memos.map(Slot)];
        let used = taken.iter().chain(lasts.iter().flatten());
        let next = used.map(|slot| slot.0 + 1).max().unwrap_or(0);
        let mut slots = Self { free: Vec::new(), next, leftovers: VecDeque::new() };
        for slot in (0..next).map(Slot).filter(|slot| !taken.contains(slot)) {
            let has_rows = "SELECT EXISTS (SELECT 1 FROM messages WHERE id BETWEEN ? AND ?)
                OR EXISTS (SELECT 1 FROM memos WHERE slot = ?)";
            let (first, last) = slot.row_ids().into_inner();
            match value(db, has_rows, (first, last, slot.0))? {
                true => slots.leftovers.push_back(slot),
                false => slots.free.push(slot),
            }
        }
        Ok(slots)
    }

    pub(super) fn take(&mut self) -> Slot {
        self.free.pop().unwrap_or_else(|| {
            self.next += 1;
            Slot(self.next - 1)
        })
    }

    /// Gives up a slot with all its rows. Most are empty, and so are free at once.
    pub(super) fn abandon(&mut self, db: &Connection, slot: Slot) -> Result<(), Cause> {
        self.leftovers.push_front(slot);
        self.sweep(db)?;
        while self.leftovers.len() > MOST_LEFTOVERS {
            self.sweep(db)?;
        }
        Ok(())
    }

    pub(super) fn has_leftovers(&self) -> bool {
        !self.leftovers.is_empty()
    }

    /// Deletes a few of the rows that no queue has, in the open transaction.
    pub(super) fn sweep(&mut self, db: &Connection) -> Result<(), Cause> {
        if let Some(&slot) = self.leftovers.front()
            && delete_some_messages(db, slot)?
            && delete_some_memos(db, slot)?
        {
            self.leftovers.pop_front();
            self.free.push(slot);
        }
        Ok(())
    }
}

/// Says whether they were the last.
fn delete_some_messages(db: &Connection, slot: Slot) -> Result<bool, Cause> {
    let (first, last) = slot.row_ids().into_inner();
    let sizes = "SELECT id, length(content) FROM messages WHERE id BETWEEN ? AND ? ORDER BY id";
    let mut sizes = db.prepare_cached(sizes)?;
    let (mut rows, mut end) = (sizes.query((first, last))?, last);
    let (mut count, mut bytes) = (0, 0);
    while end == last
        && let Some(row) = rows.next()?
    {
        (count, bytes) = (count + 1, bytes + row.get::<_, i64>(1)?);
        if count >= ROWS_AT_A_TIME || bytes >= BYTES_AT_A_TIME {
            end = row.get(0)?;
        }
    }
    drop(rows);
    execute(db, "DELETE FROM messages WHERE id BETWEEN ? AND ?", (first, end))?;
    Ok(end == last)
}

/// Says whether they were the last.
fn delete_some_memos(db: &Connection, slot: Slot) -> Result<bool, Cause> {
    // By a range of the key. With `IN`, SQLite reads all of the slot's rows each time.
    let find = "SELECT expires_at, number FROM memos WHERE slot = ?
        ORDER BY expires_at, number LIMIT 1 OFFSET ?";
    let mut find = db.prepare_cached(find)?;
    let first_kept = find.query_row((slot.0, ROWS_AT_A_TIME as i64), |row| row.try_into());
    let first_kept: Option<(i64, i64)> = first_kept.optional()?;
    let (expires_at, number) = first_kept.unwrap_or((i64::MAX, i64::MAX));
    let delete = "DELETE FROM memos WHERE slot = ? AND (expires_at, number) < (?, ?)";
    execute(db, delete, (slot.0, expires_at, number))?;
    Ok(first_kept.is_none())
}
