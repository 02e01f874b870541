//! Makes the store's schema, or brings it up to date.

use tokio_postgres::{Error, GenericClient};

use crate::postgres::{Connection, begin, explain};

/// Each is applied once, in order.
const VERSIONS: [&str; 1] = [include_str!("1.sql")];

/// `IF NOT EXISTS` would need the right to create, even with nothing to do.
const FIRST: &str = "DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sqs_rpc') THEN CREATE SCHEMA sqs_rpc; END IF;
END $$;
CREATE TABLE sqs_rpc.version (number integer PRIMARY KEY)";

/// A schema that is up to date is only read, so its owner can be another role.
pub(super) async fn prepare(connection: &mut Connection) -> Result<(), String> {
    let problem = |doing, error| format!("cannot {doing} the schema sqs_rpc: {}", explain(&error));
    let found = version(&**connection).await.map_err(|error| problem("read", error))?;
    if found > VERSIONS.len() {
        return Err(format!("the schema sqs_rpc has version {found}, which needs a newer sqs-rpc"));
    } else if found < VERSIONS.len() {
        upgrade(connection).await.map_err(|error| problem("create", error))?;
    }
    Ok(())
}

async fn version(client: &impl GenericClient) -> Result<usize, Error> {
    // Unlike a look-up by name, this sees what was made while its transaction waited.
    let exists = "SELECT FROM pg_tables WHERE schemaname = 'sqs_rpc' AND tablename = 'version'";
    if client.query_typed(exists, &[]).await?.is_empty() {
        return Ok(0);
    }
    let rows = client.query_typed("SELECT FROM sqs_rpc.version", &[]).await?;
    Ok(rows.len())
}

async fn upgrade(connection: &mut Connection) -> Result<(), Error> {
    let transaction = begin(connection).await?;
    transaction.batch_execute("SELECT pg_advisory_xact_lock(hashtext('sqs_rpc'))").await?;
    let found = version(&transaction).await?;
    if found == 0 {
        transaction.batch_execute(FIRST).await?;
    }
    for (number, sql) in (1..).zip(VERSIONS).skip(found) {
        transaction
            .batch_execute(&format!("{sql}; INSERT INTO sqs_rpc.version VALUES ({number})"))
            .await?;
    }
    transaction.commit().await
}
