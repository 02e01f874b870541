//! Reads from one table. Those that wait together share a statement, which costs little more than one.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio_postgres::types::Type;

use super::database::{Database, malformed};
use crate::store::interface::{Object, StoreError, Version};

/// A read that may be larger goes alone.
const SMALL_BYTES: usize = 256 << 10;
const MAX_TOGETHER: usize = 64;
/// With more than one, a connection that hangs does not stop all reads.
const STATEMENTS: usize = 2;

type Found = Result<Option<Object>, StoreError>;

struct Read {
    key: String,
    limit: usize,
    tell: oneshot::Sender<Found>,
}

pub(super) struct Reads {
    pub(super) table: &'static str,
    waiting: Mutex<VecDeque<Read>>,
    turns: Semaphore,
}

impl Reads {
    pub(super) fn new(table: &'static str) -> Self {
        Self { table, waiting: Mutex::default(), turns: Semaphore::new(STATEMENTS) }
    }

    /// Its statement starts after it has, and so sees every earlier write.
    pub(super) async fn get(&self, database: &Database, key: &str, limit: usize) -> Found {
        loop {
            let (tell, mut told) = oneshot::channel();
            let read = Read { key: key.to_owned(), limit, tell };
            if limit > SMALL_BYTES {
                self.read(database, vec![read]).await;
            } else {
                self.waiting.lock().push_back(read);
            }
            let found = loop {
                let turn = tokio::select! {
                    biased;
                    found = &mut told => break found,
                    turn = self.turns.acquire() => turn,
                };
                let reads = Vec::from_iter(
                    std::iter::from_fn(|| self.waiting.lock().pop_front()).take(MAX_TOGETHER),
                );
                if reads.is_empty() {
                    drop(turn);
                    break told.await;
                }
                self.read(database, reads).await;
            };
            // If not, whoever was reading for us has given up.
            if let Ok(found) = found {
                return found;
            }
        }
    }

    async fn read(&self, database: &Database, reads: Vec<Read>) {
        let found = self.query(database, &reads).await;
        for Read { key, limit, tell } in reads {
            let cut = |object: &Object| match object.bytes.len() > limit {
                true => Object::new(object.bytes[..limit].into(), object.version.clone()),
                false => object.clone(),
            };
            let _unless_dropped =
                tell.send(found.as_ref().map(|it| it.get(&key).map(cut)).map_err(Clone::clone));
        }
    }

    async fn query(
        &self,
        database: &Database,
        reads: &[Read],
    ) -> Result<BTreeMap<String, Object>, StoreError> {
        let keys = Vec::from_iter(reads.iter().map(|read| &*read.key));
        let limit = reads.iter().map(|read| read.limit).max().unwrap_or(0);
        let (table, limit) = (self.table, i32::try_from(limit).unwrap_or(1 << 30));
        let sql = format!(
            "SELECT key, substr(bytes, 1, $2), uuid_send(version) FROM {table} WHERE key = ANY($1)"
        );
        let rows = database.query(&sql, &[(&keys, Type::TEXT_ARRAY), (&limit, Type::INT4)]).await?;
        let object = |row: &tokio_postgres::Row| {
            let (bytes, version): (&[u8], &[u8]) = (row.try_get(1)?, row.try_get(2)?);
            Ok((row.try_get(0)?, Object::new(bytes.into(), Version::new(version))))
        };
        rows.iter().map(object).collect::<Result<_, _>>().map_err(malformed)
    }
}
