//! Taking hold of a data folder, without changing a file that turns out not to be fit.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use super::commit_count::CommitCount;
use super::database::Database;
use super::error::Cause;
use super::layout::{APPLICATION_ID, DATABASE_FILE, LOCK_FILE, LOG_FILE, SCHEMA, VERSION};
use super::space::Space;
use super::sql::value;

pub(super) fn open(folder: &Path) -> Result<(Database, Space), Cause> {
    create_folder(folder)?;
    // An absolute path cannot be mistaken for a `file:` URI, and outlasts a change of directory.
    let folder = std::path::absolute(folder)?;
    let locks = lock(&folder)?;
    let space = Space::of(&folder)?;
    // Even reading needs room, for the log's index. The writer takes the reserve back.
    space.give_up_reserve().map_err(unwritable)?;

    // SQLite would take an empty file for a new one, and delete the log that a crash left.
    let size = |name: &str| fs::metadata(folder.join(name)).map_or(0, |file| file.len());
    let has_log = size(LOG_FILE) > 0;
    if has_log && size(DATABASE_FILE) == 0 {
        return Err(Cause::Damaged("it is empty or missing, but has a log".to_owned()));
    }
    let (commit_count, expected) = CommitCount::open(&folder).map_err(unwritable)?;
    if expected > 0 && size(DATABASE_FILE) == 0 {
        return Err(Cause::Behind { found: 0, expected });
    }
    let db = Connection::open(folder.join(DATABASE_FILE))?;
    // Closing would fold the log into the file, which must wait until the file is accepted.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    check_or_create(&db)?;
    let found = value(&db, "SELECT count FROM commits", [])?;
    if found < expected {
        return Err(Cause::Behind { found, expected });
    }
    // From now on the count takes no more room.
    commit_count.record(expected).map_err(|cause| Cause::Unwritable(cause.to_string()))?;
    Ok((Database::new(db, folder, commit_count, locks)?, space))
}

fn unwritable(error: io::Error) -> Cause {
    Cause::Unwritable(error.to_string())
}

/// The file's lock works on every system, but can be removed. The folder's cannot.
fn lock(folder: &Path) -> Result<Vec<File>, Cause> {
    let itself = File::open(folder).ok();
    if itself.as_ref().is_some_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock))) {
        return Err(Cause::InUse);
    }
    let file = File::options().create(true).append(true).open(folder.join(LOCK_FILE));
    let file = file.map_err(unwritable)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Cause::InUse,
        TryLockError::Error(error) => Cause::Io(error),
    })?;
    Ok(itself.into_iter().chain([file]).collect())
}

fn check_or_create(db: &Connection) -> Result<(), Cause> {
    let tables: i64 = value(db, "SELECT count(*) FROM sqlite_schema", [])?;
    match (value(db, "PRAGMA application_id", [])?, value(db, "PRAGMA user_version", [])?) {
        (0, 0) if tables == 0 => Ok(db.execute_batch(&format!(
            "PRAGMA auto_vacuum = INCREMENTAL;
             BEGIN;
             {SCHEMA}
             PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {VERSION};
             COMMIT;"
        ))?),
        (APPLICATION_ID, 1..=VERSION) => match value::<String>(db, "PRAGMA quick_check(1)", [])? {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(Cause::Damaged(verdict.replace('\n', " "))),
        },
        (APPLICATION_ID, version) if version > VERSION => Err(Cause::Newer(version)),
        _ => Err(Cause::Damaged("it is not a broker's file".to_owned())),
    }
}

/// Messages are for the broker's user alone, and a new folder must itself survive a power cut.
#[cfg(unix)]
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;

    if folder.is_dir() {
        return Ok(());
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    File::open(folder.join(".."))?.sync_all()
}

#[cfg(not(unix))]
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}
