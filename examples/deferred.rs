//! A handler saves its reply handle and returns. Someone else answers.

use std::error::Error;
use std::future::pending;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Broker, Client, Method, ReplyHandle, Server};

#[derive(Serialize, Deserialize)]
struct Approve {
    cents: u32,
}

impl Method for Approve {
    const NAME: &'static str = "approve";
    type Response = bool;
    type Error = String;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = Broker::new().transport();
    // It stands for a table in a database.
    let (save, mut saved) = tokio::sync::mpsc::unbounded_channel();
    let server = Server::builder(sqs.clone(), "approvals").create_queue().route_deferred(
        move |request: Approve, handle, _| {
            let save = save.clone();
            async move {
                let row =
                    serde_json::to_string(&(request, handle)).map_err(|error| error.to_string())?;
                save.send(row).map_err(|error| error.to_string())
            }
        },
    );
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let client = Client::connect(sqs.clone()).await?;
    let call =
        tokio::spawn(client.service("approvals").await?.call(Approve { cents: 450 }).into_future());

    // This part could be any process.
    let replier = Server::builder(sqs, "approvals").build_replier().await?;
    let row = saved.recv().await.ok_or("nothing was saved")?;
    let (request, handle): (Approve, ReplyHandle<Approve>) = serde_json::from_str(&row)?;
    replier.reply(&handle, Ok(request.cents < 1000)).await?;

    println!("approved: {}", call.await??);
    Ok(client.close().await?)
}
