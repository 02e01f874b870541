//! The functions in `sql/code`, which are this release's logic, and how to call them.
//!
//! In those files `@` and a name in capitals is a constant from here. Any other `@` becomes a prefix,
//! which is a hash of the whole text. So nodes of two releases each find their own functions.

use std::collections::HashMap;
use std::sync::LazyLock;

use postgres_types::{Field, FromSqlOwned, Kind, ToSql, Type};
use sha2::{Digest, Sha256};
use tokio_postgres::{Client, Error, Row};

use crate::model::quota::{
    BUSY_WINDOW, FIFO_MEMORY, LONGEST_TASK, MAX_DELAY_SECONDS, MAX_IN_FLIGHT,
    MAX_VISIBILITY_SECONDS, NOISY_BUSY_TIME, NOISY_IN_FLIGHT, RECEIVES_BEFORE_GOING_BACK,
    TASKS_KEPT,
};
use crate::model::receive::DEEP_QUEUE;

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

const FILES: [&str; 6] = [
    include_str!("sql/code/backlog.sql"),
    include_str!("sql/code/step.sql"),
    include_str!("sql/code/queues.sql"),
    include_str!("sql/code/chores.sql"),
    include_str!("sql/code/watch.sql"),
    include_str!("sql/code/entries.sql"),
];

/// The prefix, and the text that has it.
static CODE: LazyLock<(String, String)> = LazyLock::new(|| {
    // Spans of time are in milliseconds.
    let constants = [
        ("@BUSY_WINDOW", BUSY_WINDOW.as_millis()),
        ("@DEEP_QUEUE", DEEP_QUEUE as u128),
        ("@FIFO_MEMORY", FIFO_MEMORY.as_millis()),
        ("@LONGEST_TASK", LONGEST_TASK.as_millis()),
        ("@MAX_DELAY", u128::from(MAX_DELAY_SECONDS) * 1000),
        ("@MAX_IN_FLIGHT", MAX_IN_FLIGHT as u128),
        ("@MAX_VISIBILITY", u128::from(MAX_VISIBILITY_SECONDS) * 1000),
        ("@NOISY_BUSY_TIME", NOISY_BUSY_TIME.as_millis()),
        ("@NOISY_IN_FLIGHT", NOISY_IN_FLIGHT as u128),
        ("@RECEIVES_BEFORE_GOING_BACK", RECEIVES_BEFORE_GOING_BACK.into()),
        ("@TASKS_KEPT", TASKS_KEPT as u128),
    ];
    let text = constants
        .iter()
        .fold(FILES.concat(), |text, (name, value)| text.replace(name, &value.to_string()));
    let prefix = format!("c{}_", const_hex::encode(&Sha256::digest(&text)[..6]));
    (prefix.clone(), text.replace('@', &prefix))
});

/// The statements that call the functions, by their names without the prefix.
///
/// Each is sent with the types of its parameters, so that nothing is prepared on a connection.
pub(super) struct Functions {
    statements: HashMap<String, Statement>,
    row_types: HashMap<String, Type>,
}

struct Statement {
    sql: String,
    parameters: Vec<Type>,
}

impl Functions {
    /// Installs the functions unless they are there. `client` is in the transaction of an upgrade.
    pub(super) async fn install(client: &Client) -> Result<Self, Error> {
        let (prefix, text) = &*CODE;
        let touch = format!("UPDATE code SET used_at = now() WHERE prefix = '{prefix}'");
        if client.execute_typed(&touch, &[]).await? == 0 {
            client
                .batch_execute(&format!("{text}; INSERT INTO code VALUES ('{prefix}', now())"))
                .await?;
        }
        client.batch_execute(include_str!("sql/drop_unused_code.sql")).await?;
        Self::read(client, prefix).await
    }

    async fn read(client: &Client, prefix: &str) -> Result<Self, Error> {
        let (mut by_oid, mut row_types, mut statements) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for row in
            client.query_typed(include_str!("sql/row_types.sql"), &[(&prefix, Type::TEXT)]).await?
        {
            let (name, names, types): (String, Vec<String>, Vec<u32>) =
                (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            let field =
                |(name, oid)| Field::new(name, Type::from_oid(oid).unwrap_or(Type::UNKNOWN));
            // With no id the server works the type out, and a restored database has other ids.
            let new = |kind| Type::new(name.clone(), 0, kind, String::new());
            let one = new(Kind::Composite(names.into_iter().zip(types).map(field).collect()));
            let list = new(Kind::Array(one.clone()));
            by_oid.extend([(row.try_get::<_, u32>(3)?, one), (row.try_get(4)?, list.clone())]);
            row_types.insert(name, list);
        }
        for row in
            client.query_typed(include_str!("sql/statements.sql"), &[(&prefix, Type::TEXT)]).await?
        {
            let find =
                |oid| by_oid.get(&oid).cloned().or(Type::from_oid(oid)).unwrap_or(Type::UNKNOWN);
            let parameters = row.try_get::<_, Vec<u32>>(2)?.into_iter().map(find).collect();
            statements.insert(row.try_get(0)?, Statement { sql: row.try_get(1)?, parameters });
        }
        Ok(Self { statements, row_types })
    }

    /// Calls a function as a transaction of its own.
    pub(super) async fn call(
        &self,
        client: &Client,
        function: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        let procedure = format!("{function}_and_commit");
        let name = if self.statements.contains_key(&procedure) { &procedure } else { function };
        self.call_within(client, name, parameters).await
    }

    /// Calls a function in the transaction that is open.
    pub(super) async fn call_within(
        &self,
        client: &Client,
        function: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        // The server names a function that is missing.
        let missing =
            || Statement { sql: format!("SELECT {}{function}()", CODE.0), parameters: Vec::new() };
        let statement = match self.statements.get(function) {
            Some(statement) => statement,
            None => &missing(),
        };
        let typed: Vec<_> =
            parameters.iter().copied().zip(statement.parameters.iter().cloned()).collect();
        client.query_typed(&statement.sql, &typed).await
    }

    /// Reads what `array_send` has made of rows of `table`. If a function gave the rows themselves, the
    /// driver would prepare statements to look up their type.
    pub(super) fn rows<T: FromSqlOwned>(
        &self,
        table: &str,
        bytes: Option<&[u8]>,
    ) -> Result<Vec<T>, String> {
        let list = self.row_types.get(table).ok_or_else(|| format!("there is no table {table}"))?;
        bytes
            .map_or(Ok(Vec::new()), |it| postgres_types::FromSql::from_sql(list, it))
            .map_err(|error| error.to_string())
    }
}
