//! Copies a data folder into a database.

use std::path::Path;

use postgres_derive::ToSql;
use sqs_rpc_core::postgres::{Connector, DatabaseError, begin, explain};
use tokio_postgres::Client;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::code::Functions;
use super::rows::{MessageRow, SettingsRow, TaskRow, id_of};
use super::schema;
use crate::backend::memory::{Queue, Store};
use crate::model::memo::{Memo, Remembered};
use crate::model::time::Timestamp;

const ROWS_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 8 << 20;

/// What [`migrate`] has copied.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Migrated {
    /// How many queues.
    pub queues: usize,
    /// How many messages.
    pub messages: usize,
    /// Whether an earlier run had copied them already, so that this one changed nothing.
    pub was_done: bool,
}

/// Copies a stopped broker's data folder into a database, whole or not at all. The folder keeps what
/// it has. This blocks while it reads the folder, and needs as much memory as the broker did.
///
/// # Errors
/// If the folder is in use or unreadable, the database cannot be used, or it has another queue of
/// one of the folder's names.
pub async fn migrate(from: impl AsRef<Path>, to: &str) -> Result<Migrated, DatabaseError> {
    let connector = Connector::new(to, "sqs-broker")?;
    let (_lock, stored) =
        Store::open_existing(from.as_ref(), Timestamp::default()).map_err(DatabaseError::new)?;
    let mut connection = connector.connect().await?;
    let code = schema::prepare(&mut connection).await?;
    let copy = async {
        let transaction = begin(&mut connection).await?;
        transaction.batch_execute("SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '90s'; SET LOCAL statement_timeout = 0").await?;
        let messages = stored.queues.iter().map(|queue| queue.counts().total()).sum();
        let mut migrated = Migrated { queues: stored.queues.len(), messages, was_done: false };
        let ids: Vec<_> = stored.queues.iter().map(|queue| id_of(queue.definition().id)).collect();
        let claim =
            "INSERT INTO sqs_broker.imported SELECT unnest($1::bigint[]) ON CONFLICT DO NOTHING";
        match usize::try_from(transaction.execute_typed(claim, &[(&ids, Type::INT8_ARRAY)]).await?)
        {
            Ok(new) if new == ids.len() => {}
            Ok(0) => migrated.was_done = true,
            _ => {
                return Ok(Err(
                    "the folder was copied before, and has been in use since".to_owned()
                ));
            }
        }
        if migrated.was_done {
            return Ok(Ok(migrated));
        }
        for queue in &stored.queues {
            if !copy(queue, &code, transaction.client()).await? {
                return Ok(Err(format!(
                    "the database has another queue named {}; delete one of the two",
                    queue.definition().name.path()
                )));
            }
        }
        for (name, until) in &stored.cooldowns {
            let sql = "INSERT INTO sqs_broker.cooldown VALUES ($1, $2) ON CONFLICT DO NOTHING";
            transaction
                .execute_typed(
                    sql,
                    &[(&name.key(), Type::TEXT), (&until.0.cast_signed(), Type::INT8)],
                )
                .await?;
        }
        transaction.commit().await.map(|()| Ok(migrated))
    };
    let copied =
        copy.await.map_err(|error| format!("{}; it is safe to run this again", explain(&error)));
    copied
        .flatten()
        .map_err(|problem| DatabaseError::new(format_args!("cannot migrate: {problem}")))
}

/// Gives false if its name is taken.
async fn copy(
    queue: &Queue,
    code: &Functions,
    client: &Client,
) -> Result<bool, tokio_postgres::Error> {
    let definition = queue.definition();
    let inserted =
        code.call_within(client, "insert_queue", &[&SettingsRow::of(definition)]).await?;
    if !inserted.first().map_or(Ok(false), |row| row.try_get(0))? {
        return Ok(false);
    }
    // It is copied as it stood at its last activity, and its next step brings it up to the present.
    let activity = queue.peek(0).map(|(_, it)| it.arrived_at.max(it.progress.received_at));
    let as_of = activity.max().unwrap_or_default();
    let (mut messages, mut memos) = (queue.peek(0).peekable(), queue.memos().peekable());
    let mut tasks = queue.move_tasks().to_vec();
    tasks.iter_mut().for_each(|task| task.pace_from(as_of.max(task.started_at)));
    let numbered = (1..).zip(tasks.iter().rev());
    let mut tasks: Vec<_> =
        numbered.map(|(number, it)| TaskRow::of(definition.id, number, it)).collect();
    loop {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some((key, message)) =
            messages.next_if(|_| rows.len() < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE)
        {
            bytes += message.content.footprint();
            rows.push(MessageRow::of(key, message, definition.name.is_fifo()));
        }
        let some_memos: Vec<_> = memos.by_ref().take(ROWS_AT_ONCE).map(MemoRow::of).collect();
        let (id, next_key) = (id_of(definition.id), queue.next_key().cast_signed());
        let (as_of, tasks) = (as_of.0.cast_signed(), std::mem::take(&mut tasks));
        code.call_within(client, "restore", &[&id, &as_of, &next_key, &rows, &some_memos, &tasks])
            .await?;
        if messages.peek().is_none() && memos.peek().is_none() {
            return Ok(true);
        }
    }
}

#[derive(Debug, Default, ToSql)]
#[postgres(name = "memo")]
struct MemoRow {
    generation: i64,
    is_attempt: bool,
    fingerprint: [u8; 16],
    expires_at: i64,
    id: Option<Uuid>,
    keys: Vec<i64>,
    receives: Option<Vec<i32>>,
    hidden_until: Option<i64>,
}

impl MemoRow {
    fn of(Memo { expires_at, id, of }: Memo) -> Self {
        let row =
            Self { fingerprint: id, expires_at: expires_at.0.cast_signed(), ..Self::default() };
        match of {
            Remembered::Send(sent) => {
                Self { id: Some(sent.id), keys: vec![sent.key.cast_signed()], ..row }
            }
            Remembered::Attempt(attempt) => Self {
                is_attempt: true,
                keys: attempt.receipts.iter().map(|it| it.key.cast_signed()).collect(),
                receives: Some(
                    attempt.receipts.iter().map(|it| it.receive_count.cast_signed()).collect(),
                ),
                hidden_until: Some(attempt.hidden_until.0.cast_signed()),
                ..row
            },
        }
    }
}
