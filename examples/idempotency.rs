//! Ten calls with one key reach three servers, and the card is charged once.

use std::error::Error;
use std::future::pending;

use futures_util::future::try_join_all;
use sqs_rpc::store::MemoryStore;
use sqs_rpc::{Broker, Client, Context, Server};

async fn charge(cents: String, _: Context) -> Result<String, String> {
    println!("charging {cents}");
    Ok(format!("a receipt for {cents}"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (sqs, store) = (Broker::new().transport(), MemoryStore::new());
    for _ in 0..3 {
        let server = Server::builder(sqs.clone(), "payments").create_queue().store(store.clone());
        tokio::spawn(server.route_raw("charge", charge).build().await?.run(pending::<()>()));
    }

    // The caller needs no store for this.
    let client = Client::connect(sqs).await?;
    let payments = client.service("payments").await?;
    let call = |cents| payments.call_raw("charge", cents).idempotency_key("order-17").into_future();
    let receipts = try_join_all(["450"; 10].map(call)).await?;
    println!("{} callers have {}", receipts.len(), receipts[9]);
    if let Err(error) = call("999").await {
        println!("{error}");
    }
    Ok(client.close().await?)
}
