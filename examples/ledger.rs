//! A withdrawal that happens once, with sqlx: `cargo run --example ledger -- postgres://…`.

use std::error::Error;
use std::future::pending;

use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqs_rpc::store::PostgresStore;
use sqs_rpc::{Broker, CallError, Client, Completed, Completion, Method, Once, Server};

#[derive(Serialize, Deserialize)]
struct Withdraw {
    account: String,
    cents: i64,
}

#[derive(Debug, Serialize, Deserialize)]
enum Refusal {
    Overdrawn,
    TryAgain,
}

impl Method for Withdraw {
    const NAME: &'static str = "withdraw";
    /// The new balance.
    type Response = i64;
    type Error = Refusal;

    fn retryable(error: &Refusal) -> bool {
        matches!(error, Refusal::TryAgain)
    }
}

fn try_again(error: impl Error) -> Refusal {
    eprintln!("a withdrawal failed: {error}");
    Refusal::TryAgain
}

async fn withdraw(
    pool: PgPool,
    Withdraw { account, cents }: Withdraw,
    once: Once<Withdraw>,
) -> Result<Completed<Withdraw>, Refusal> {
    let mut transaction = pool.begin().await.map_err(try_again)?;
    let debit =
        "UPDATE example_account SET balance = balance - $2 WHERE name = $1 AND balance >= $2
        RETURNING balance";
    let debit = sqlx::query_scalar(debit).bind(account).bind(cents);
    let balance = debit.fetch_optional(&mut *transaction).await.map_err(try_again)?;

    let completion = once.complete(&balance.ok_or(Refusal::Overdrawn)?).map_err(try_again)?;
    let complete = sqlx::query(Completion::SQL).bind(completion.text());
    complete.execute(&mut *transaction).await.map_err(try_again)?;
    transaction.commit().await.map_err(try_again)?;
    Ok(completion.committed())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("give the URL of a PostgreSQL database")?;
    let (sqs, pool) = (Broker::new().transport(), PgPool::connect(&url).await?);
    let tables =
        "CREATE TABLE IF NOT EXISTS example_account (name text PRIMARY KEY, balance bigint);
        INSERT INTO example_account VALUES ('ada', 100) ON CONFLICT DO NOTHING";
    sqlx::raw_sql(tables).execute(&pool).await?;

    let server = Server::builder(sqs.clone(), "bank").create_queue();
    let server = server.store(PostgresStore::connect(url).await?);
    let server = server.route_once(move |request, once, _| withdraw(pool.clone(), request, once));
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let client = Client::connect(sqs).await?;
    let (bank, order) = (client.service("bank").await?, std::process::id());
    // The second is a retry of the first, and takes nothing.
    for (key, cents) in [("lunch", 30), ("lunch", 30), ("yacht", 1_000_000)] {
        let call = bank.call(Withdraw { account: "ada".into(), cents });
        match call.idempotency_key(format!("{key}-{order}")).await {
            Ok(balance) => println!("ada has {balance} left"),
            Err(CallError::Method(refusal)) => println!("refused: {refusal:?}"),
            Err(failure) => return Err(failure.to_string().into()),
        }
    }
    Ok(client.close().await?)
}
