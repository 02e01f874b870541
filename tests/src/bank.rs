//! A ledger in PostgreSQL, through tokio-postgres. Each run of a transfer writes a receipt of its own.

use deadpool_postgres::{Manager, Pool};
use serde::{Deserialize, Serialize};
use sqs_rpc_core::runtime::BoxError;
use sqs_rpc_server::{Completion, Method, Once, ServerBuilder};
use tokio_postgres::NoTls;

/// Its number.
#[derive(Debug, Serialize, Deserialize)]
pub struct Transfer(pub i64);

impl Method for Transfer {
    const NAME: &'static str = "transfer";
    type Response = i64;
    type Error = String;

    fn retryable(_: &String) -> bool {
        true
    }
}

/// Its database must have the tables of `bank.sql`.
#[derive(Clone, Debug)]
pub struct Bank(Pool);

impl Bank {
    /// It connects as it needs to.
    ///
    /// # Errors
    /// When `url` is none.
    pub fn new(url: &str) -> Result<Self, BoxError> {
        Ok(Self(Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(8).build()?))
    }

    /// Serves transfers with `route_once`.
    pub fn route_once(self, server: ServerBuilder) -> ServerBuilder {
        server.route_once(move |transfer, once: Once<Transfer>, _| {
            let bank = self.clone();
            async move {
                let (_, completion) =
                    bank.book(transfer, Some(once)).await.map_err(|it| it.to_string())?;
                Ok(completion.expect("it was asked for").committed())
            }
        })
    }

    /// Serves them with the same transaction in a plain route.
    pub fn route(self, server: ServerBuilder) -> ServerBuilder {
        server.route(move |transfer, _| {
            let bank = self.clone();
            async move { Ok(bank.book(transfer, None).await.map_err(|it| it.to_string())?.0) }
        })
    }

    async fn book(
        &self,
        Transfer(number): Transfer,
        once: Option<Once<Transfer>>,
    ) -> Result<(i64, Option<Completion>), BoxError> {
        let mut client = self.0.get().await?;
        let transaction = client.transaction().await?;
        let debit = "UPDATE account SET balance = balance - 1 WHERE id = $1::bigint % 1000";
        transaction.execute(&transaction.prepare_cached(debit).await?, &[&number]).await?;
        let entry = "INSERT INTO ledger (transfer) VALUES ($1) RETURNING receipt";
        let entry =
            transaction.query_one(&transaction.prepare_cached(entry).await?, &[&number]).await?;
        let receipt = entry.try_get(0)?;
        let completion = once.map(|once| once.complete(&receipt)).transpose()?;
        if let Some(completion) = &completion {
            let statement = transaction.prepare_cached(Completion::SQL).await?;
            transaction.execute(&statement, &[&completion.text()]).await?;
        }
        transaction.commit().await?;
        Ok((receipt, completion))
    }
}
