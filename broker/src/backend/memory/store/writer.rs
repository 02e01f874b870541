//! The one writer. All events that gather during a commit go into the next one, and between commits
//! it tidies up in short steps.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::database::Database;
use super::error::{Cause, Harm};
use super::files::{Files, Floors};
use super::space::Space;
use super::tables::Tables;
use crate::backend::memory::journal::Journal;
use crate::model::quota::MAX_MESSAGE_BYTES;

/// How often an idle writer looks at its files and the disk.
const WATCH_PERIOD: Duration = Duration::from_millis(250);

/// Free pages that are kept for reuse while the disk has room.
const SPARE_PAGES: u64 = 1024;

/// With less room than this the disk counts as full, since some sends are refused.
const LITTLE_ROOM: u64 = MAX_MESSAGE_BYTES as u64;

pub(super) struct Writer {
    database: Database,
    files: Files,
    tables: Tables,
    space: Space,
    journal: Arc<Journal>,
    room: u64,
    has_warned: bool,
}

impl Writer {
    /// Fails unless the folder can be written.
    pub(super) fn new(
        database: Database,
        space: Space,
        journal: Arc<Journal>,
    ) -> Result<Self, Cause> {
        let tables = Tables::read(&database.connection)?;
        if database.bytes()? > space.largest_file {
            let cause = "its file is larger than the system's limit on file size, `ulimit -f`";
            return Err(Cause::Unwritable(cause.to_owned()));
        }
        let accepted = database.accept(space.log_bytes);
        accepted.map_err(|cause| Cause::Unwritable(cause.to_string()))?;
        let files = Files::watch(&database.folder, database.page_bytes)?;
        let mut writer =
            Self { database, files, tables, space, journal, room: 0, has_warned: false };
        writer.measure_room()?;
        Ok(writer)
    }

    pub(super) fn run(mut self) {
        // Requests would otherwise wait for ever on a writer that has died.
        let cause = match catch_unwind(AssertUnwindSafe(|| self.write_until_closed())) {
            Ok(Ok(())) => return,
            Ok(Err(cause @ Cause::Harmed { harm, .. })) => {
                // Closing folds the log into the database. That saves a log which was removed, but
                // would spread any other harm.
                if harm != Harm::Removed {
                    let _failing_anyway = self.database.keep_log_on_close(true);
                }
                cause
            }
            Ok(Err(cause)) => Cause::Write(cause.to_string()),
            Err(_) => Cause::Write("the storage thread panicked".to_owned()),
        };
        self.journal.fail(cause.to_string());
    }

    fn write_until_closed(&mut self) -> Result<(), Cause> {
        let (mut batch, mut patience) = (Vec::new(), Duration::ZERO);
        while self.journal.take_batch(&mut batch, patience) {
            if batch.is_empty() {
                self.files.check_untouched()?;
                self.measure_room()?;
            } else {
                self.write(|database, tables| database.transact(|db| tables.write(db, &batch)))?;
                self.journal.confirm_batch();
                batch.clear();
                batch.shrink_to(4096);
            }
            let has_tidied = self.sweep()? || self.give_back_pages()?;
            self.give_back_log()?;
            patience = if has_tidied { Duration::ZERO } else { WATCH_PERIOD };
        }
        while self.sweep()? {}
        Ok(())
    }

    /// Every write goes through here. If it finds the disk full, it has one more try, in the reserve.
    fn write(
        &mut self,
        work: impl Fn(&mut Database, &mut Tables) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        self.files.check_untouched()?;
        let bytes_before = self.database.bytes()?;
        let mut written = work(&mut self.database, &mut self.tables);
        if written.as_ref().is_err_and(Cause::is_lack_of_space) {
            self.journal.set_room(0);
            self.space.give_up_reserve()?;
            self.tables = Tables::read(&self.database.connection)?;
            written = self
                .database
                .fold_whole_log()
                .and_then(|()| work(&mut self.database, &mut self.tables));
        }
        let database = bytes_before.min(self.database.bytes().unwrap_or(0));
        let floors = Floors { database, log: self.database.take_log_floor() };
        // Harm to the files explains a failure better than SQLite can.
        self.files.check_written(floors).and(written)?;
        self.measure_room()
    }

    fn measure_room(&mut self) -> Result<(), Cause> {
        self.room = self.space.room(self.database.bytes()?, self.files.database_bytes())?;
        self.journal.set_room(self.room.try_into().unwrap_or(usize::MAX));
        // The gap between the two keeps a disk on the edge from flooding the log.
        if self.room < LITTLE_ROOM && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "the data folder's disk is nearly full, or its file nearly at the system's size \
                 limit: sends that do not fit are refused, while receives and deletes go on"
            );
        } else if self.room > 4 * LITTLE_ROOM && std::mem::take(&mut self.has_warned) {
            tracing::info!("the data folder has room again");
        }
        Ok(())
    }

    /// Takes one short step if there is need, and says whether it did.
    fn sweep(&mut self) -> Result<bool, Cause> {
        let is_needed = self.tables.slots.has_leftovers();
        if is_needed {
            self.write(|database, tables| database.transact(|db| tables.slots.sweep(db)))?;
        }
        Ok(is_needed)
    }

    /// The same for shrinking the file, when over half of it is free or the disk needs the room.
    fn give_back_pages(&mut self) -> Result<bool, Cause> {
        if !self.is_sparse()? {
            return Ok(false);
        }
        self.write(|database, _| database.shrink())?;
        if !self.is_sparse()? {
            self.write(|database, _| database.fold_log())?;
        }
        Ok(true)
    }

    fn is_sparse(&self) -> Result<bool, Cause> {
        let free = self.database.free_pages()?;
        let free_bytes = free * self.database.page_bytes;
        Ok(free_bytes > self.room
            || free > SPARE_PAGES && 2 * free_bytes > self.database.bytes()?)
    }

    /// The log's space is what deletes live on once the reserve is gone, so it goes only if that helps.
    fn give_back_log(&mut self) -> Result<(), Cause> {
        let (log, file) = (self.files.log_bytes(), self.files.database_bytes());
        if self.room < LITTLE_ROOM
            && self.space.room_with(log, self.database.bytes()?, file)? > self.room
        {
            self.write(|database, _| database.empty_log())?;
        }
        Ok(())
    }
}
