//! Queues on disk, in SQLite. Memory serves every read: the file is read once, at start-up.

mod format;
mod load;
mod open;
mod witness;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::write::Writer;
use crate::engine::{Engine, Journal};
use crate::{Broker, BrokerBuilder};

/// Why a data folder cannot be opened, or can no longer be written.
#[derive(Debug, thiserror::Error)]
#[error("data folder {}: {fault}", folder.display())]
pub struct StorageError {
    folder: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("another broker has it open; stop that one, or choose another folder")]
    InUse,
    #[error(
        "it is in format {0}, and this broker reads format {known}; upgrade the broker",
        known = format::VERSION
    )]
    Newer(i32),
    #[error(
        "{file} is damaged ({0}) and was left as it is; restore a backup into an empty folder, or move this folder away to start empty",
        file = format::FILE_NAME
    )]
    Damaged(String),
    #[error(
        "{file} or its log is damaged or missing: it has {found} of {expected} commits. Restore a backup into an empty folder, or delete the file `{witness}` to go on without the rest",
        file = format::FILE_NAME,
        witness = witness::FILE_NAME
    )]
    Behind { found: i64, expected: i64 },
    #[error(
        "a write failed ({0}); all that was acknowledged is kept, so mend the cause and restart"
    )]
    Write(String),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Sqlite(error),
        }
    }
}

/// The writer's thread. Dropping this writes what is left, and then frees the folder.
#[derive(Debug)]
pub(crate) struct Store {
    folder: PathBuf,
    journal: Arc<Journal>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Drop for Store {
    fn drop(&mut self) {
        self.journal.close();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the storage thread panicked");
        }
    }
}

impl BrokerBuilder {
    /// Makes a broker that keeps its queues in this folder, which is created if need be. Every
    /// change but a receive is on disk before it is acknowledged.
    ///
    /// This blocks while it reads what is stored. The folder is free again once the broker's
    /// clones, transports and listeners are all dropped.
    ///
    /// # Errors
    /// If the folder is in use, unreadable, damaged or of a newer format. It is then left as it is.
    ///
    /// ```
    /// # use serde_json::json;
    /// # use sqs_broker::Broker;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// let broker = Broker::builder().open(&folder)?;
    /// broker.request("CreateQueue", json!({"QueueName": "jobs"})).await?;
    /// drop(broker);
    ///
    /// let again = Broker::builder().open(&folder)?;
    /// assert!(again.request("GetQueueUrl", json!({"QueueName": "jobs"})).await.is_ok());
    /// # Ok(()) }
    /// ```
    pub fn open(self, folder: impl AsRef<Path>) -> Result<Broker, StorageError> {
        let folder = folder.as_ref();
        start(self, folder).map_err(|fault| StorageError { folder: folder.to_owned(), fault })
    }
}

fn start(options: BrokerBuilder, folder: &Path) -> Result<Broker, Fault> {
    let database = open::Database::open(folder)?;
    let stored = load::read(&database.connection, options.clock.timestamp())?;
    database.accept()?;

    let journal = Arc::new(Journal::default());
    let writer = Writer::new(database, stored.rows);
    let thread = std::thread::Builder::new().name("sqs-store".to_owned()).spawn({
        let journal = journal.clone();
        move || writer.run(&journal)
    })?;
    let mut engine = Engine::new(options, Some(journal.clone()));
    engine.store = Some(Store { folder: folder.to_owned(), journal, thread: Some(thread) });
    engine.restore(stored.queues, stored.cooldowns);
    Ok(Broker { engine: Arc::new(engine) })
}

impl Broker {
    /// Resolves if a write to the data folder fails, as on a full disk. From then on the broker
    /// answers every request with status 500: drop it, mend the cause and open the folder again.
    pub async fn storage_failure(&self) -> StorageError {
        let Some(Store { folder, journal, .. }) = &self.engine.store else {
            return std::future::pending().await;
        };
        StorageError { folder: folder.clone(), fault: Fault::Write(journal.failure().await) }
    }
}
