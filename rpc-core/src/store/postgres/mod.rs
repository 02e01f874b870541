//! A store in PostgreSQL. Each operation is one statement, so nothing rests on a session.

mod database;
mod reads;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use self::database::{Database, Parameters, malformed};
use self::reads::Reads;
use super::interface::{Condition, Entry, Object, Store, StoreError, Version};
use crate::postgres::Connector;
use crate::protocol::{RESULT_RETENTION, RESULTS};

const SCHEMA_PATIENCE: Duration = Duration::from_secs(30);

/// A store in the schema `sqs_rpc` of a PostgreSQL database. It needs the feature `postgres`.
///
/// Clones share up to eight connections, and a server opens up to eight more for its claims.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresStore({:?})", self.database.connector().primary())]
pub struct PostgresStore {
    database: Arc<Database>,
    objects: Arc<Reads>,
    results: Arc<Reads>,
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
        let mut connection = store.database.connection().await?;
        let prepared = timeout(SCHEMA_PATIENCE, schema::prepare(&mut connection)).await;
        let prepared =
            prepared.map_err(|_| StoreError::transient("the schema sqs_rpc is locked"))?;
        prepared.map(|()| store).map_err(StoreError::refused)
    }

    fn new(connector: Connector) -> Self {
        let [objects, results] =
            ["sqs_rpc.objects", "sqs_rpc.results"].map(Reads::new).map(Arc::new);
        Self { database: Arc::new(Database::new(connector)), objects, results }
    }

    fn reads(&self, key: &str) -> &Reads {
        if key.starts_with(RESULTS) { &self.results } else { &self.objects }
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn location(&self) -> (&str, &str) {
        ("postgres", "")
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        self.reads(key).get(&self.database, key, limit).await
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        const CHANGE: &str = "SET bytes = $2, version = DEFAULT, modified = DEFAULT";
        let table = self.reads(key).table;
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
        Ok(!self.database.query(&format!("{sql} RETURNING true"), parameters).await?.is_empty())
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        let (table, version) = (self.reads(key).table, version.map(Version::as_bytes));
        let sql = format!(
            "DELETE FROM {table} WHERE key = $1 AND ($2 IS NULL OR uuid_send(version) = $2)"
        );
        self.database.query(&sql, &[(&key, Type::TEXT), (&version, Type::BYTEA)]).await.map(drop)
    }

    /// It leaves out results that are too young to have expired, since a sweep would read each.
    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        let sql = "(SELECT key, modified FROM sqs_rpc.objects WHERE key > $1 ORDER BY key LIMIT 1000)
            UNION ALL (SELECT key, modified FROM sqs_rpc.results
                WHERE key > $1 AND modified < now() - make_interval(secs => $2) ORDER BY key LIMIT 1000)
            ORDER BY key LIMIT 1000";
        let age = RESULT_RETENTION.as_secs_f64();
        let rows = self.database.query(sql, &[(&after, Type::TEXT), (&age, Type::FLOAT8)]).await?;
        let entry = |row: &Row| Ok(Entry::new(row.try_get(0)?, row.try_get(1)?));
        rows.iter().map(entry).collect::<Result<_, _>>().map_err(malformed)
    }

    fn with_own_connections(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self::new(self.database.connector().clone())))
    }

    fn takes_completions(&self) -> bool {
        true
    }

    async fn wait_for_completions(&self, key: &str) -> Result<(), StoreError> {
        let sql = "SELECT FROM pg_advisory_xact_lock(hashtext('sqs_rpc'), hashtext($1))";
        self.database.query(sql, &[(&key, Type::TEXT)]).await.map(drop)
    }
}
