//! Makes the tables or brings them up to date, and installs this release's functions.

use sqs_rpc_core::postgres::{Connection, DatabaseError, begin, explain};
use tokio_postgres::error::SqlState;

use super::code::Functions;

/// What leads to each version of the tables from the one before. Nodes of the release before keep
/// running, so a version that their functions cannot live with must make those raise.
const VERSIONS: [&str; 2] =
    [include_str!("sql/versions/1.sql"), include_str!("sql/versions/2.sql")];
const OLDEST_SERVER: i32 = 150_000;

pub(super) async fn prepare(connection: &mut Connection) -> Result<Functions, DatabaseError> {
    let refuse =
        |problem| DatabaseError::new(format_args!("cannot use the schema sqs_broker: {problem}"));
    let with_advice = |error: tokio_postgres::Error| match error.code() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => format!(
            "{}; the role must own that schema, or have CREATE on the database to make it",
            explain(&error)
        ),
        _ => explain(&error),
    };
    upgrade(connection).await.map_err(with_advice).flatten().map_err(refuse)
}

async fn upgrade(
    connection: &mut Connection,
) -> Result<Result<Functions, String>, tokio_postgres::Error> {
    let transaction = begin(connection).await?;
    let number = async |sql| transaction.query_typed_one(sql, &[]).await?.try_get::<_, i32>(0);
    let server = number("SELECT current_setting('server_version_num')::integer").await?;
    if server < OLDEST_SERVER {
        return Ok(Err(format!(
            "it needs PostgreSQL 15 or later, and this is {}",
            server / 10_000
        )));
    }
    transaction.batch_execute(include_str!("sql/versions/begin.sql")).await?;
    let found = number("SELECT number FROM version").await?;
    let Some(missing) = usize::try_from(found).ok().and_then(|found| VERSIONS.get(found..)) else {
        let known = VERSIONS.len();
        return Ok(Err(format!(
            "it has version {found}, and this broker knows {known}; upgrade the broker"
        )));
    };
    for version in missing {
        transaction.batch_execute(version).await?;
        transaction.batch_execute("UPDATE version SET number = number + 1").await?;
    }
    let code = Functions::install(transaction.client()).await?;
    transaction.commit().await.map(|()| Ok(code))
}
