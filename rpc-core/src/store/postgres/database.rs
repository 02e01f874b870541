//! The store's connections, and what their errors mean.

use std::time::Duration;

use deadpool::managed::{self, Pool, PoolError, QueueMode};
use scopeguard::ScopeGuard;
use tokio::time::sleep;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::postgres::{Connector, explain};
use crate::store::interface::StoreError;

const MAX_CONNECTIONS: usize = 8;
/// How long to wait for one of our connections when the database has no other.
const FULL_PAUSE: Duration = Duration::from_millis(100);

pub(super) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(super) struct Database {
    pool: Pool<Connector>,
}

impl Database {
    pub(super) fn new(connector: Connector) -> Self {
        // The connection that was used last has the warmest caches.
        let pool = Pool::builder(connector).max_size(MAX_CONNECTIONS).queue_mode(QueueMode::Lifo);
        Self { pool: pool.build().expect("it has no timeout, and so needs no runtime") }
    }

    pub(super) fn connector(&self) -> &Connector {
        self.pool.manager()
    }

    pub(super) async fn connection(&self) -> Result<managed::Object<Connector>, StoreError> {
        loop {
            match self.pool.get().await {
                Ok(connection) => return Ok(connection),
                Err(PoolError::Backend(it)) if it.is_full() && self.pool.status().size > 0 => {
                    sleep(FULL_PAUSE).await;
                }
                Err(PoolError::Backend(it)) if it.refuses_login() => {
                    return Err(StoreError::refused(it));
                }
                Err(PoolError::Backend(error)) => return Err(StoreError::transient(error)),
                Err(error) => return Err(StoreError::transient(error)),
            }
        }
    }

    pub(super) async fn query(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        // One that is dropped in the middle of a statement is closed, or the next would wait behind that.
        // The statement is not cancelled, since the driver's cancel can bring PgBouncer 1.18 down.
        let close = |connection| drop(managed::Object::take(connection));
        let connection = scopeguard::guard(self.connection().await?, close);
        let result = loop {
            match connection.query_typed(sql, parameters).await {
                // Where the database's default isolation is stricter, that is how a race is lost.
                Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
                result => break result,
            }
        };
        let connection = ScopeGuard::into_inner(connection);
        // The failure may come of the connection, as when its host is no longer the primary.
        if result.as_ref().is_err_and(|error| !is_refusal(error)) {
            drop(managed::Object::take(connection));
        }
        result.map_err(|error| match is_refusal(&error) {
            true => StoreError::refused(format_args!("the database refused: {}", explain(&error))),
            false => {
                StoreError::transient(format_args!("the database failed: {}", explain(&error)))
            }
        })
    }
}

/// Whether a right or a part of the schema is missing, or a value is over a limit.
fn is_refusal(error: &tokio_postgres::Error) -> bool {
    error
        .code()
        .is_some_and(|it| ["22", "3F", "42", "54"].iter().any(|class| it.code().starts_with(class)))
}

pub(super) fn malformed(error: tokio_postgres::Error) -> StoreError {
    StoreError::refused(format_args!("the schema sqs_rpc has been changed: {}", explain(&error)))
}
