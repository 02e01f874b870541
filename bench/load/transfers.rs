//! Transfers in a closed loop, over the broker in process, so that only the database takes time.

use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use sqs_rpc_client::Client;
use sqs_rpc_client::store::PostgresStore;
use sqs_rpc_server::Server;
use sqs_rpc_tests::{Bank, Transfer};

use crate::figures::{Figures, gather};

const CALLERS: i64 = 64;

#[derive(clap::Args)]
pub(crate) struct Args {
    database: String,
    #[arg(long)]
    seconds: u64,
    /// Serve them with `route_once`
    #[arg(long)]
    once: bool,
    /// Give each an idempotency key
    #[arg(long)]
    keyed: bool,
}

pub(crate) async fn run(Args { database, seconds, once, keyed }: Args) -> Result<Figures> {
    let sqs = sqs_broker::Broker::new().transport();
    let server = Server::builder(sqs.clone(), "bank").create_queue();
    let server = server.store(PostgresStore::connect(&database).await?);
    let bank = Bank::new(&database).map_err(|error| anyhow!(error))?;
    let server = if once { bank.route_once(server) } else { bank.route(server) };
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let bank = Client::connect(sqs).await?.service("bank").await?;
    let end = Instant::now() + Duration::from_secs(seconds);
    let caller = |caller| {
        let bank = bank.clone();
        async move {
            let mut timings = Vec::new();
            for number in
                (0..).map(|turn| turn * CALLERS + caller).take_while(|_| Instant::now() < end)
            {
                let (started, call) = (Instant::now(), bank.call(Transfer(number)));
                let key = format!("{}-{number}", std::process::id());
                if keyed { call.idempotency_key(key) } else { call }.await?;
                timings.push(started.elapsed());
            }
            Ok(timings)
        }
    };
    gather((0..CALLERS).map(caller).collect(), 1).await
}
