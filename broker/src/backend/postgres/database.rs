//! The pool, and the guards that every statement needs.

use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool::managed::{Object, Pool, PoolError, QueueMode};
use sqs_rpc_core::runtime::LogLimit;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql};

use super::connector::{Connection, Connector};
use super::error::{DatabaseError, explain};
use crate::backend::Options;
use crate::error::{Code, Error, Result};

/// How long a request waits for a connection, and then again for its answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// Parked polls do not count.
const MAX_WAITING_REQUESTS: usize = 20_000;
const MAX_DEADLOCKS: usize = 3;

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    pub(super) options: Options,
    pool: Pool<Connector>,
    waiting: Semaphore,
    pub(super) is_up: AtomicBool,
    pub(super) is_synchronous: AtomicBool,
    /// Asks the watcher to see whether the database still takes writes.
    pub(super) doubt: Notify,
    log: LogLimit,
}

/// A connection that is closed if it is dropped in the middle of its work.
pub(super) struct Session<'a> {
    database: &'a Database,
    connection: Option<Object<Connector>>,
    is_idle: bool,
}

impl Database {
    pub(super) fn new(connector: Connector, options: Options) -> Result<Self, DatabaseError> {
        let pool = Pool::builder(connector).max_size(options.limits.max_database_connections);
        // The connection that was used last has the warmest caches.
        let pool = pool.queue_mode(QueueMode::Lifo);
        let (is_up, is_synchronous, doubt, log) = Default::default();
        let (pool, waiting) =
            (pool.build().map_err(DatabaseError::new)?, Semaphore::new(MAX_WAITING_REQUESTS));
        Ok(Self { options, pool, waiting, is_up, is_synchronous, doubt, log })
    }

    pub(super) fn connector(&self) -> &Connector {
        self.pool.manager()
    }

    /// Closes the connections that are not in use, as they may lead to a former primary.
    pub(super) fn forget_connections(&self) {
        self.pool.retain(|_, _| false);
    }

    /// The time to pass to a function: none, unless a test has its own.
    pub(super) fn time(&self) -> Option<i64> {
        let clock = &self.options.clock;
        clock.is_a_tests().then(|| clock.timestamp().0.cast_signed())
    }

    pub(super) fn check_up(&self) -> Result<()> {
        if self.is_up.load(Ordering::Relaxed) { Ok(()) } else { Err(unavailable()) }
    }

    /// A place among the requests that wait for the database.
    pub(super) fn admit(&self) -> Result<SemaphorePermit<'_>> {
        let full = |_| {
            Code::ServiceUnavailable
                .error("Too many requests are waiting for the database. Try again later.")
        };
        self.waiting.try_acquire().map_err(full)
    }

    pub(super) async fn session(&self) -> Result<Session<'_>> {
        let _place = self.admit()?;
        match timeout(PATIENCE, self.pool.get()).await {
            Ok(Ok(connection)) => {
                Ok(Session { database: self, connection: Some(connection), is_idle: true })
            }
            Ok(Err(PoolError::Backend(error))) => Err(self.failed(error)),
            Ok(Err(error)) => Err(self.failed(error)),
            Err(_) => Err(self.failed("no connection came free; see max-database-connections")),
        }
    }

    pub(super) async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.session().await?.query(sql, parameters).await
    }

    /// For a statement that gives one value.
    pub(super) async fn value<T: FromSqlOwned>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<T> {
        column(only(&self.query(sql, parameters).await?)?, 0)
    }

    /// The cause is for the operator, and not for the client.
    fn failed(&self, cause: impl Display) -> Error {
        if let Some(suppressed) = self.log.allow() {
            tracing::warn!(%cause, suppressed, "a request to the database failed");
        }
        self.doubt.notify_one();
        unavailable()
    }
}

impl Session<'_> {
    /// Runs one statement as a transaction of its own.
    pub(super) async fn query(
        &mut self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        self.run(async |connection| {
            let (statement, mut deadlocks) = (connection.prepare_cached(sql).await?, 0);
            loop {
                match connection.query(&statement, parameters).await {
                    // Between queues that are each other's dead-letter queues.
                    Err(error)
                        if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED)
                            && deadlocks < MAX_DEADLOCKS =>
                    {
                        deadlocks += 1
                    }
                    result => return result,
                }
            }
        })
        .await
    }

    /// Work that takes too long is left, but never cancelled: see `session.sql`.
    pub(super) async fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let connection = self.connection.as_mut().ok_or_else(unavailable)?;
        self.is_idle = false;
        let result = timeout(PATIENCE, work(connection)).await;
        let result =
            result.map_err(|_| self.database.failed(format_args!("no answer in {PATIENCE:?}")))?;
        self.is_idle = result.is_ok();
        result.map_err(|error| self.database.failed(explain(&error)))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        drop(self.connection.take_if(|_| !self.is_idle).map(Object::take));
    }
}

pub(super) fn unavailable() -> Error {
    Code::ServiceUnavailable.error("The broker's database is unavailable. Try again.")
}

pub(super) fn only(rows: &[Row]) -> Result<&Row> {
    rows.first().ok_or_else(|| Error::internal("The database gave no result."))
}

pub(super) fn column<T: FromSqlOwned>(row: &Row, place: usize) -> Result<T> {
    row.try_get(place).map_err(|error| Error::internal(explain(&error)))
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.connector().primary()).finish()
    }
}
