//! A store in PostgreSQL. Each operation is one statement, so nothing rests on a session.

mod schema;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deadpool::managed::{self, Pool, PoolError, QueueMode};
use scopeguard::ScopeGuard;
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::interface::{Condition, Entry, Object, Store, StoreError, Version};
use crate::postgres::{Connector, explain};
use crate::protocol::{RESULT_RETENTION, RESULTS};

const MAX_CONNECTIONS: usize = 8;
const SCHEMA_PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait for one of our connections when the database has no other.
const FULL_PAUSE: Duration = Duration::from_millis(100);

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// A store in the schema `sqs_rpc` of a PostgreSQL database. It needs the feature `postgres`.
///
/// Clones share up to eight connections, and a server opens up to eight more for its claims.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresStore({:?})", self.pool.manager().primary())]
pub struct PostgresStore {
    pool: Pool<Connector>,
}

impl PostgresStore {
    /// Connects to `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, and makes the schema if it is missing.
    ///
    /// # Errors
    /// When the URL is invalid, the database cannot be reached, or the schema cannot be made or is of
    /// a newer release. No error shows the password.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let store =
            Self::new(Connector::new(url.as_ref(), "sqs-rpc").map_err(StoreError::refused)?);
        let mut connection = store.connection().await?;
        let prepared = timeout(SCHEMA_PATIENCE, schema::prepare(&mut connection)).await;
        let prepared =
            prepared.map_err(|_| StoreError::transient("the schema sqs_rpc is locked"))?;
        prepared.map(|()| store).map_err(StoreError::refused)
    }

    fn new(connector: Connector) -> Self {
        // The connection that was used last has the warmest caches.
        let pool = Pool::builder(connector).max_size(MAX_CONNECTIONS).queue_mode(QueueMode::Lifo);
        Self { pool: pool.build().expect("it has no timeout, and so needs no runtime") }
    }

    async fn connection(&self) -> Result<managed::Object<Connector>, StoreError> {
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

    async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, StoreError> {
        let abandon = |connection| self.pool.manager().abandon(managed::Object::take(connection));
        let connection = scopeguard::guard(self.connection().await?, abandon);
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

fn table(key: &str) -> &'static str {
    if key.starts_with(RESULTS) { "sqs_rpc.results" } else { "sqs_rpc.objects" }
}

fn malformed(error: tokio_postgres::Error) -> StoreError {
    StoreError::refused(format_args!("the schema sqs_rpc has been changed: {}", explain(&error)))
}

#[async_trait]
impl Store for PostgresStore {
    fn location(&self) -> (&str, &str) {
        ("postgres", "")
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        let (table, limit) = (table(key), i32::try_from(limit).unwrap_or(1 << 30));
        let sql =
            format!("SELECT substr(bytes, 1, $2), uuid_send(version) FROM {table} WHERE key = $1");
        let rows = self.query(&sql, &[(&key, Type::TEXT), (&limit, Type::INT4)]).await?;
        let object = |row: &Row| {
            let (bytes, version): (&[u8], &[u8]) = (row.try_get(0)?, row.try_get(1)?);
            Ok(Object::new(bytes.into(), Version::new(version)))
        };
        rows.first().map(object).transpose().map_err(malformed)
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        const CHANGE: &str = "SET bytes = $2, version = DEFAULT, modified = DEFAULT";
        let table = table(key);
        let insert = format!("INSERT INTO {table} (key, bytes) VALUES ($1, $2) ON CONFLICT");
        let (sql, version) = match &condition {
            Condition::Always => (format!("{insert} (key) DO UPDATE {CHANGE}"), None),
            Condition::Absent => (format!("{insert} DO NOTHING"), None),
            Condition::Unchanged(version) => (
                format!("UPDATE {table} {CHANGE} WHERE key = $1 AND uuid_send(version) = $3"),
                Some(version.as_bytes()),
            ),
        };
        let parameters: Parameters<'_> =
            &[(&key, Type::TEXT), (&&*bytes, Type::BYTEA), (&version, Type::BYTEA)];
        Ok(!self.query(&format!("{sql} RETURNING true"), parameters).await?.is_empty())
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        let (table, version) = (table(key), version.map(Version::as_bytes));
        let sql = format!(
            "DELETE FROM {table} WHERE key = $1 AND ($2 IS NULL OR uuid_send(version) = $2)"
        );
        self.query(&sql, &[(&key, Type::TEXT), (&version, Type::BYTEA)]).await.map(drop)
    }

    /// It leaves out results that are too young to have expired, since a sweep would read each.
    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        let sql = "(SELECT key, modified FROM sqs_rpc.objects WHERE key > $1 ORDER BY key LIMIT 1000)
            UNION ALL (SELECT key, modified FROM sqs_rpc.results
                WHERE key > $1 AND modified < now() - make_interval(secs => $2) ORDER BY key LIMIT 1000)
            ORDER BY key LIMIT 1000";
        let age = RESULT_RETENTION.as_secs_f64();
        let rows = self.query(sql, &[(&after, Type::TEXT), (&age, Type::FLOAT8)]).await?;
        let entry = |row: &Row| Ok(Entry::new(row.try_get(0)?, row.try_get(1)?));
        rows.iter().map(entry).collect::<Result<_, _>>().map_err(malformed)
    }

    fn with_own_connections(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self::new(self.pool.manager().clone())))
    }

    fn takes_completions(&self) -> bool {
        true
    }

    async fn wait_for_completions(&self, key: &str) -> Result<(), StoreError> {
        let sql = "SELECT FROM pg_advisory_xact_lock(hashtext('sqs_rpc'), hashtext($1))";
        self.query(sql, &[(&key, Type::TEXT)]).await.map(drop)
    }
}
