//! A request and a response of 5 MB travel through a folder.

use std::error::Error;
use std::future::pending;

use sqs_rpc::store::FolderStore;
use sqs_rpc::{Broker, Client, Server};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (sqs, folder) = (Broker::new().transport(), tempfile::tempdir()?);
    let store = FolderStore::new(folder.path()); // On AWS: S3Store::new(s3_client, bucket, prefix)
    let server = Server::builder(sqs.clone(), "texts").create_queue().store(store.clone());
    let server = server.route_raw("shout", async |text, _| Ok(text.to_ascii_uppercase()));
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let client = Client::builder(sqs).store(store).connect().await?;
    let loud = client.service("texts").await?.call_raw("shout", "hush ".repeat(1_000_000)).await?;
    println!("{} bytes of {}", loud.len(), &loud[..4]);
    Ok(client.close().await?)
}
