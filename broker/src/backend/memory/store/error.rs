//! What can be wrong with a data folder.

use std::io;
use std::path::PathBuf;

use rusqlite::ErrorCode;

use super::layout::{COMMIT_COUNT_FILE, DATABASE_FILE, VERSION};

/// Why a data folder cannot be opened, or can no longer be written.
#[derive(Debug, thiserror::Error)]
#[error("data folder {}: {cause}", folder.display())]
pub struct StorageError {
    pub(super) folder: PathBuf,
    pub(super) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("another broker has it open; stop that one, or choose another folder")]
    InUse,
    #[error("it has no {file}; name the folder that the broker had as --data-dir", file = DATABASE_FILE)]
    Absent,
    #[error("a broker has run on it, so a backup will not replace it; choose another folder")]
    NoBackup,
    #[error(
        "it is in format {0}, and this broker reads up to format {known}; upgrade the broker",
        known = VERSION
    )]
    Newer(i32),
    #[error(
        "{file} is damaged ({0}) and was left as it is; restore a backup into an empty folder, or move this folder away to start empty",
        file = DATABASE_FILE
    )]
    Damaged(String),
    #[error(
        "{file} or its log is damaged or missing: it has {found} of {expected} commits. Restore a backup into an empty folder, or delete the file `{count}` to go on without the rest",
        file = DATABASE_FILE,
        count = COMMIT_COUNT_FILE
    )]
    Behind { found: i64, expected: i64 },
    #[error(
        "a write failed ({0}); all that was acknowledged is kept, so mend the cause and restart"
    )]
    Write(String),
    #[error("it cannot be written ({0})")]
    Unwritable(String),
    #[error(
        "its file `{file}` was {harm} while the broker ran, so nothing more can be stored. If the whole folder is gone, so are the queues: restore a backup. Otherwise restart, which checks what is left"
    )]
    Harmed { file: &'static str, harm: Harm },
    #[error("{0}")]
    Clash(String),
    /// What the writer reported.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("{0}: {1}")]
    System(rusqlite::Error, io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Harm {
    #[error("removed")]
    Removed,
    #[error("replaced")]
    Replaced,
    #[error("cut short")]
    CutShort,
    #[error("overwritten")]
    Overwritten,
}

impl Cause {
    pub(super) fn is_lack_of_space(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self {
            Self::Sqlite(error) => error.sqlite_error_code() == Some(ErrorCode::DiskFull),
            Self::System(_, error) => {
                matches!(error.kind(), FileTooLarge | QuotaExceeded | StorageFull)
            }
            _ => false,
        }
    }
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                Self::Damaged(error.to_string())
            }
            // SQLite says only "disk I/O error". Its own `sqlite3_system_errno` reads the same number.
            Some(ErrorCode::SystemIoFailure) => Self::System(error, io::Error::last_os_error()),
            Some(_) => Self::Sqlite(error),
        }
    }
}
