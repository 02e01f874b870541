//! A pricing service and its caller, talking through the AWS SDK to an embedded broker.
//!
//! To run the same code on Amazon SQS, connect with `SqsTransport::from_env()`.

use std::error::Error;
use std::time::Duration;

use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use sqs_rpc::{Broker, CallError, Client, Context, Method, Server, SqsTransport};
use tokio::sync::oneshot;

#[derive(Serialize, Deserialize)]
struct Quote {
    sku: String,
    quantity: u32,
}

#[derive(Serialize, Deserialize)]
struct Price {
    cents: u32,
}

#[derive(Debug, Serialize, Deserialize)]
enum QuoteError {
    UnknownSku,
    OutOfStock { available: u32 },
}

impl Method for Quote {
    const NAME: &'static str = "quote";
    type Response = Price;
    type Error = QuoteError;
}

async fn price(quote: Quote, _: Context) -> Result<Price, QuoteError> {
    let (unit_cents, available) = match quote.sku.as_str() {
        "tea" => (450, 200),
        "kettle" => (3900, 3),
        _ => return Err(QuoteError::UnknownSku),
    };
    if quote.quantity > available {
        return Err(QuoteError::OutOfStock { available });
    }
    Ok(Price { cents: unit_cents * quote.quantity })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::new();
    let listener = broker.listen("127.0.0.1:0").await?;
    println!("broker listening on {}", listener.url());
    let config = aws_sdk_sqs::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(listener.url())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("local", "local", None, None, "quickstart"));
    let sqs = SqsTransport::new(aws_sdk_sqs::Client::from_conf(config.build()));

    let server = Server::builder(sqs.clone(), "pricing")
        .create_queue()
        .poll_wait(Duration::from_secs(1)) // Shutdown waits for the open poll.
        .route(price)
        .build()
        .await?;
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = tokio::spawn(server.run(stopped));

    let client = Client::connect(sqs).await?;
    let pricing = client.service("pricing").await?;
    let orders = [("tea", 12), ("kettle", 1), ("kettle", 5), ("teapot", 1)];
    let calls = orders.map(|(sku, quantity)| {
        let quote = Quote { sku: sku.to_owned(), quantity };
        pricing.call(quote).timeout(Duration::from_secs(5)).into_future()
    });
    for ((sku, quantity), result) in orders.into_iter().zip(join_all(calls).await) {
        let answer = match result {
            Ok(Price { cents }) => format!("${}.{:02}", cents / 100, cents % 100),
            Err(CallError::Method(QuoteError::UnknownSku)) => "not in the catalogue".to_owned(),
            Err(CallError::Method(QuoteError::OutOfStock { available })) => {
                format!("only {available} in stock")
            }
            Err(CallError::Failed(failure)) => return Err(failure.into()),
        };
        println!("{quantity:>2} x {sku:<6}  {answer}");
    }

    client.close().await?;
    drop(stop);
    Ok(serving.await??)
}
