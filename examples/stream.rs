//! A handler streams rows, and then gives their count.

use std::error::Error;
use std::future::pending;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Broker, Client, Context, Items, Method, Server, StreamEvent, StreamingMethod};

#[derive(Serialize, Deserialize)]
struct Export {
    month: String,
}

impl Method for Export {
    const NAME: &'static str = "export";
    type Response = u32;
    type Error = ();
}

impl StreamingMethod for Export {
    type Item = String;
}

async fn export(request: Export, rows: Items<Export>, _: Context) -> Result<u32, ()> {
    for day in 1..=3 {
        rows.send(format!("{}-0{day}", request.month)).await;
    }
    Ok(3)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = Broker::new().transport();
    let server = Server::builder(sqs.clone(), "reports").create_queue().route_stream(export);
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let client = Client::connect(sqs).await?;
    let reports = client.service("reports").await?;
    let (mut stream, mut rows) =
        (reports.stream(Export { month: "2026-05".into() }).await?, Vec::new());
    while let Some(event) = stream.next().await {
        match event? {
            StreamEvent::Item(row) => rows.push(row),
            StreamEvent::Done(count) => println!("{count} rows: {}", rows.join(", ")),
            _ => {}
        }
    }
    Ok(client.close().await?)
}
