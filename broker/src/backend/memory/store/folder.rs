//! An open data folder, with the thread that writes to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::error::{Cause, StorageError};
use super::layout::DATABASE_FILE;
use super::load::{self, Stored};
use super::open;
use super::writer::Writer;
use crate::backend::memory::journal::Journal;
use crate::model::account::Account;
use crate::model::time::Timestamp;

/// Dropping this writes what is left, and then frees the folder.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) watch: StorageWatch,
    thread: Option<JoinHandle<()>>,
}

/// Tells when the folder has failed.
#[derive(Clone, Debug)]
pub(crate) struct StorageWatch {
    folder: PathBuf,
    pub(crate) journal: Arc<Journal>,
}

impl Store {
    /// Takes hold of a folder, and gives what it holds.
    fn open(folder: &Path, now: Timestamp) -> Result<(Self, Stored), StorageError> {
        Self::start(folder, now).map_err(|cause| StorageError { folder: folder.to_owned(), cause })
    }

    /// Like [`open`](Self::open), for a broker whose own account is `account`.
    pub(crate) fn open_for(
        account: &Account,
        folder: &Path,
        now: Timestamp,
    ) -> Result<(Self, Stored), StorageError> {
        let (store, stored) = Self::open(folder, now)?;
        if stored.queues.iter().any(|it| it.definition().name.account() == Some(&account.id)) {
            return Err(StorageError {
                folder: folder.to_owned(),
                cause: Cause::Clash(account.clash()),
            });
        }
        Ok((store, stored))
    }

    /// Like [`open`](Self::open), for a folder that a broker has used.
    pub(crate) fn open_existing(
        folder: &Path,
        now: Timestamp,
    ) -> Result<(Self, Stored), StorageError> {
        match folder.join(DATABASE_FILE).is_file() {
            true => Self::open(folder, now),
            false => Err(StorageError { folder: folder.to_owned(), cause: Cause::Absent }),
        }
    }

    fn start(folder: &Path, now: Timestamp) -> Result<(Self, Stored), Cause> {
        let (database, space) = open::open(folder)?;
        let stored = load::read(&database.connection, now)?;
        let watch = StorageWatch { folder: folder.to_owned(), journal: Arc::default() };
        let writer = Writer::new(database, space, watch.journal.clone())?;
        let thread = thread::Builder::new().name("sqs-store".to_owned());
        let thread = thread.spawn(move || writer.run())?;
        Ok((Self { watch, thread: Some(thread) }, stored))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.watch.journal.close();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the storage thread panicked");
        }
    }
}

impl StorageWatch {
    pub(crate) async fn failure(&self) -> StorageError {
        let cause = Cause::Failed(self.journal.failure().await);
        StorageError { folder: self.folder.clone(), cause }
    }
}
