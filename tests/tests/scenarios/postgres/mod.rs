//! PostgreSQL as the store. `tests/clients/run -k test_once` gives these tests a server.

mod once;
mod store;

use sqs_rpc::store::PostgresStore;
use tokio_postgres::{Client, NoTls};

/// A new database of the ordinary role's, with a publication of all its tables.
struct Database {
    /// As that role, and perhaps through a pooler.
    url: String,
    name: String,
    admin: Client,
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

impl Database {
    async fn new(isolation: &str) -> Self {
        let name = format!("once_{}", fastrand::u64(..));
        let url = |variable, database: &str| {
            format!("{}/{database}", std::env::var(variable).unwrap().rsplit_once('/').unwrap().0)
        };
        let server = connect(&url("SQS_RPC_TEST_ADMIN", "postgres")).await;
        server.batch_execute(&format!("CREATE DATABASE {name} OWNER app")).await.unwrap();
        let admin = connect(&url("SQS_RPC_TEST_ADMIN", &name)).await;
        let database = Self { url: url("SQS_RPC_TEST_SERVER", &name), name, admin };
        let name = &database.name;
        database.sql("CREATE PUBLICATION everything FOR ALL TABLES").await;
        database
            .sql(&format!(
                "ALTER DATABASE {name} SET default_transaction_isolation = '{isolation}'"
            ))
            .await;
        database
    }

    async fn sql(&self, sql: &str) {
        self.admin.batch_execute(sql).await.unwrap();
    }

    async fn numbers(&self, sql: &str) -> Vec<i64> {
        self.admin.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
    }

    async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url).await.unwrap()
    }
}

const ISOLATIONS: [&str; 3] = ["read committed", "repeatable read", "serializable"];
