//! The guards that every statement needs.

use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sqs_rpc_core::postgres::{Connection, Connector, DatabaseError, explain};
use sqs_rpc_core::runtime::LogLimit;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::FromSqlOwned;

use super::code::{Functions, Parameters};
use super::connections::{Connections, Held};
use crate::backend::Options;
use crate::error::{Code, Error, Result};

/// How long a request waits for a connection, and then again for its answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// Parked polls do not count.
const MAX_WAITING_REQUESTS: usize = 20_000;
const MAX_DEADLOCKS: usize = 3;

pub(super) struct Database {
    pub(super) options: Options,
    pub(super) connections: Connections,
    pub(super) code: Functions,
    waiting: Semaphore,
    pub(super) is_up: AtomicBool,
    pub(super) is_synchronous: AtomicBool,
    /// Whether the pool could not connect, which the watcher's open connection would not show.
    pub(super) was_refused: AtomicBool,
    /// Asks the watcher to see whether the database still takes writes.
    pub(super) doubt: Notify,
    log: LogLimit,
}

/// A connection that is closed if it is dropped in the middle of its work.
pub(super) struct Session<'a> {
    pub(super) database: &'a Database,
    held: Held<'a>,
    is_idle: bool,
}

impl Database {
    pub(super) fn new(
        connector: Connector,
        code: Functions,
        options: Options,
    ) -> Result<Self, DatabaseError> {
        let connections = Connections::new(connector, options.limits.max_database_connections)?;
        let (is_up, is_synchronous, was_refused, doubt, log) = Default::default();
        let waiting = Semaphore::new(MAX_WAITING_REQUESTS);
        Ok(Self {
            options,
            connections,
            code,
            waiting,
            is_up,
            is_synchronous,
            was_refused,
            doubt,
            log,
        })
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
        match timeout(PATIENCE, self.connections.get()).await {
            Ok(Ok(held)) => Ok(Session { database: self, held, is_idle: true }),
            Ok(Err(error)) => {
                self.was_refused.store(true, Ordering::Relaxed);
                Err(self.failed(error))
            }
            Err(_) => Err(self.failed("no connection came free; see max-database-connections")),
        }
    }

    pub(super) async fn call(
        &self,
        function: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        self.session().await?.call(function, parameters).await
    }

    /// For a function that gives one value.
    pub(super) async fn value<T: FromSqlOwned>(
        &self,
        function: &str,
        parameters: Parameters<'_>,
    ) -> Result<T> {
        column(only(&self.call(function, parameters).await?)?, 0)
    }

    /// The rows of `table` that a column of a function's result holds.
    pub(super) fn rows_in<T: FromSqlOwned>(
        &self,
        table: &str,
        row: &Row,
        place: usize,
    ) -> Result<Vec<T>> {
        let bytes = row.try_get(place).map_err(|error| Error::internal(explain(&error)))?;
        self.code.rows(table, bytes).map_err(Error::internal)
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
    /// Calls a function as a transaction of its own.
    pub(super) async fn call(
        &mut self,
        function: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        let code = &self.database.code;
        self.run(async |connection| {
            let mut deadlocks = 0;
            loop {
                match code.call(connection, function, parameters).await {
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

    /// Work that takes too long is left, but never cancelled: a commit that waits for a standby
    /// would then seem to succeed.
    pub(super) async fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let connection = self.held.connection().ok_or_else(unavailable)?;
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
        if !self.is_idle {
            self.held.close();
        }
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
        f.debug_tuple("Database").field(&self.connections.connector().primary()).finish()
    }
}
