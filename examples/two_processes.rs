//! A service and its caller as separate processes, on whatever SQS the environment names.
//!
//! ```sh
//! cargo run --bin sqs-broker &
//! export AWS_ENDPOINT_URL=http://127.0.0.1:9324 AWS_REGION=us-east-1
//! export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
//! cargo run --example two_processes serve &
//! cargo run --example two_processes call "one two three"
//! ```

use std::error::Error;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Client, Method, Server, SqsTransport};

/// In a real project this lives in a crate that both programs depend on.
#[derive(Serialize, Deserialize)]
struct CountWords {
    text: String,
}

impl Method for CountWords {
    const NAME: &'static str = "count_words";
    type Response = usize;
    type Error = ();
}

async fn serve(sqs: SqsTransport) -> Result<(), Box<dyn Error>> {
    let count = |CountWords { text }, _| async move { Ok(text.split_whitespace().count()) };
    let server = Server::builder(sqs, "words").create_queue().route(count).build().await?;
    println!("serving {}", server.queue_url());
    Ok(server.run(tokio::signal::ctrl_c()).await?)
}

async fn call(sqs: SqsTransport, text: String) -> Result<(), Box<dyn Error>> {
    let client = Client::connect(sqs).await?;
    let count = async { Ok(client.service("words").await?.call(CountWords { text }).await?) };
    let count: Result<_, Box<dyn Error>> = count.await;
    // Closed on failure too, so that no reply queue is left for the sweeper.
    client.close().await?;
    println!("{} words", count?);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = SqsTransport::from_env().await;
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [command] if command == "serve" => serve(sqs).await,
        [command, text] if command == "call" => call(sqs, text.clone()).await,
        _ => Err("usage: two_processes serve | two_processes call TEXT".into()),
    }
}
