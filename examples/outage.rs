//! SQS fails for longer than a lease, and the handler's work is not lost.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use sqs_rpc::broker::{Broker, Faults};
use sqs_rpc::{Client, Server};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::new();
    let server = Server::builder(broker.transport(), "renders")
        .create_queue()
        .visibility_timeout(Duration::from_secs(1))
        .run_through_outages()
        .route_raw("render", {
            let broker = broker.clone();
            move |_, context| {
                let broker = broker.clone();
                async move {
                    broker.set_faults(Faults::new().throttling(1.0));
                    tokio::time::sleep(Duration::from_secs(2)).await;
                    broker.set_faults(Faults::new());
                    Ok(format!("rendered on delivery {}", context.attempt()))
                }
            }
        });
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let client = Client::connect(broker.transport()).await?;
    println!("{}", client.service("renders").await?.call_raw("render", "null").await?);
    Ok(client.close().await?)
}
