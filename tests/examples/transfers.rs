//! The processes of `tests/clients/test_once.py`, which kills and freezes them.
//!
//! `transfers once|plain DATABASE` serves. `transfers COUNT DATABASE` makes that many transfers, of each
//! kind of request in turn, and prints the number of each with its receipt.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use sqs_rpc::store::PostgresStore;
use sqs_rpc::{Client, Server, Service, SqsTransport};
use sqs_rpc_tests::{Bank, Transfer};
use tokio::task::JoinSet;
use tokio::time::interval;

type Failure = Box<dyn Error + Send + Sync>;

const PATIENCE: Duration = Duration::from_secs(600);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let [_, role, url] = <[String; 3]>::try_from(Vec::from_iter(std::env::args()))
        .map_err(|_| "expected a role and a database")?;
    let (sqs, store) = (SqsTransport::from_env().await, PostgresStore::connect(&url).await?);
    let Ok(count) = role.parse() else {
        let server = Server::builder(sqs, "bank").store(store).max_attempts(999);
        let (server, bank) = (server.visibility_timeout(Duration::from_secs(2)), Bank::new(&url)?);
        let server = if role == "once" { bank.route_once(server) } else { bank.route(server) };
        return Ok(server.build().await?.run(pending::<()>()).await?);
    };
    let client = Client::builder(sqs).store(store).timeout(PATIENCE).connect().await?;
    let (bank, mut pace) = (client.service("bank").await?, interval(Duration::from_millis(5)));
    let mut transfers = JoinSet::new();
    for number in 0..count {
        pace.tick().await;
        transfers.spawn(transfer(bank.clone(), number));
    }
    transfers.join_all().await.into_iter().collect()
}

async fn transfer(bank: Service, number: i64) -> Result<(), Failure> {
    let request = Transfer(number);
    let receipt = match number % 8 {
        0 => return Ok(bank.send(request).await.map(drop)?),
        1 => bank.attach::<Transfer>(&bank.start(request).await?).await?,
        2 | 3 => bank.call(request).idempotency_key(number.to_string()).await?,
        _ => bank.call(request).await?,
    };
    println!("{number}|{receipt}");
    Ok(())
}
