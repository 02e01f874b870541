//! The open database: its transactions, its log and its size.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use super::commit_count::CommitCount;
use super::error::Cause;
use super::layout::VERSION;
use super::sql::{execute, value};

/// A log that one large commit has made longer than this is cut back to it.
const KEPT_LOG_BYTES: u64 = 8 << 20;

/// Each of them costs a search of all the free pages.
const PAGES_FREED_AT_A_TIME: i64 = 64;

/// How long a write waits for a lock that a backup holds for a moment.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Database {
    pub(super) connection: Connection,
    pub(super) folder: PathBuf,
    pub(super) page_bytes: u64,
    commit_count: CommitCount,
    has_emptied_log: bool,
    /// The system lets go of them however the process ends. They are dropped after the connection.
    _locks: Vec<File>,
}

impl Database {
    pub(super) fn new(
        connection: Connection,
        folder: PathBuf,
        commit_count: CommitCount,
        _locks: Vec<File>,
    ) -> Result<Self, Cause> {
        let page_bytes = value::<u32>(&connection, "PRAGMA page_size", [])?.into();
        Ok(Self { connection, folder, page_bytes, commit_count, has_emptied_log: false, _locks })
    }

    /// Readies a file that has been read whole for writing, and proves that it can be written.
    pub(super) fn accept(&self, log_bytes: u64) -> Result<(), Cause> {
        self.keep_log_on_close(false)?;
        self.connection.set_prepared_statement_cache_capacity(48);
        self.connection.busy_timeout(PATIENCE)?;
        let log_pages = log_bytes / self.page_bytes;
        Ok(self.connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON;
             PRAGMA wal_autocheckpoint = {log_pages};
             PRAGMA journal_size_limit = {KEPT_LOG_BYTES};
             PRAGMA user_version = {VERSION};"
        ))?)
    }

    pub(super) fn keep_log_on_close(&self, keep: bool) -> Result<(), Cause> {
        Ok(self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep).map(drop)?)
    }

    /// Stores all of the work or none, and counts the commit.
    pub(super) fn transact(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let db = &self.connection;
        execute(db, "BEGIN IMMEDIATE", [])?;
        let committed = work(db).and_then(|()| {
            let commits = value(db, "UPDATE commits SET count = count + 1 RETURNING count", [])?;
            execute(db, "COMMIT", []).map(|_| commits)
        });
        if !db.is_autocommit() {
            execute(db, "ROLLBACK", [])?;
        }
        self.commit_count.record(committed?)
    }

    /// With what is only in the log so far.
    pub(super) fn bytes(&self) -> Result<u64, Cause> {
        Ok(u64::from(value::<u32>(&self.connection, "PRAGMA page_count", [])?) * self.page_bytes)
    }

    pub(super) fn free_pages(&self) -> Result<u64, Cause> {
        value::<u32>(&self.connection, "PRAGMA freelist_count", []).map(u64::from)
    }

    /// Gives up a few free pages. The file shrinks when the log is next folded into it.
    pub(super) fn shrink(&self) -> Result<(), Cause> {
        // This pragma frees one page for each row that is read from it.
        Ok(self.connection.pragma(None, "incremental_vacuum", PAGES_FREED_AT_A_TIME, |_| Ok(()))?)
    }

    /// Copies the log into the database, so that the next commit can write over it.
    pub(super) fn fold_log(&self) -> Result<(), Cause> {
        value::<i64>(&self.connection, "PRAGMA wal_checkpoint(PASSIVE)", []).map(drop)
    }

    /// The same, but it waits for a backup that is reading the log, for up to five minutes.
    pub(super) fn fold_whole_log(&self) -> Result<(), Cause> {
        for _ in 0..300 / PATIENCE.as_secs() {
            if !value::<bool>(&self.connection, "PRAGMA wal_checkpoint(RESTART)", [])? {
                break;
            }
        }
        Ok(())
    }

    /// Folds the log and gives its space back, unless a backup is reading it.
    pub(super) fn empty_log(&mut self) -> Result<(), Cause> {
        self.has_emptied_log = true;
        self.connection.busy_timeout(Duration::ZERO)?;
        let emptied = value::<i64>(&self.connection, "PRAGMA wal_checkpoint(TRUNCATE)", []);
        self.connection.busy_timeout(PATIENCE)?;
        emptied.map(drop)
    }

    /// The length to which the log may have been cut since the last call.
    pub(super) fn take_log_floor(&mut self) -> u64 {
        if std::mem::take(&mut self.has_emptied_log) { 0 } else { KEPT_LOG_BYTES }
    }
}
