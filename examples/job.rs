//! One client starts a job and ends. Another gets the result.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqs_rpc::store::MemoryStore;
use sqs_rpc::{Broker, Client, Context, Items, Method, Server, StreamingMethod};

#[derive(Serialize, Deserialize)]
struct Rebuild;

impl Method for Rebuild {
    const NAME: &'static str = "rebuild";
    type Response = String;
    type Error = ();
}

/// Only for its progress: any method can be a job.
impl StreamingMethod for Rebuild {
    type Item = u8;
}

async fn rebuild(_: Rebuild, progress: Items<Rebuild>, _: Context) -> Result<String, ()> {
    for percent in [50, 100] {
        tokio::time::sleep(Duration::from_millis(200)).await;
        progress.send(percent).await;
    }
    Ok("rebuilt".to_owned())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (sqs, store) = (Broker::new().transport(), MemoryStore::new());
    let server = Server::builder(sqs.clone(), "index").create_queue().store(store.clone());
    tokio::spawn(server.route_stream(rebuild).build().await?.run(pending::<()>()));
    // Jobs need no reply queue.
    let connect = || Client::builder(sqs.clone()).store(store.clone()).send_only().connect();

    let starter = connect().await?;
    let id: String = starter.service("index").await?.start(Rebuild).await?;
    starter.close().await?;

    let index = connect().await?.service("index").await?;
    println!("{}", index.attach::<Rebuild>(&id).await?);
    let status = index.job_status(&id).await?;
    println!("{}, at {:?}", status.state(), status.progress::<Rebuild>());
    Ok(())
}
