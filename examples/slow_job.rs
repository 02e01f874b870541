//! A job that outlasts its visibility timeout. Its lease keeps a second server from running it too.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Broker, Client, Context, Method, Server};
use tokio::time::sleep;

#[derive(Serialize, Deserialize)]
struct Render {
    frames: u32,
}

impl Method for Render {
    const NAME: &'static str = "render";
    type Response = String;
    type Error = ();
}

async fn render(job: Render, context: Context) -> Result<String, ()> {
    for frame in 1..=job.frames {
        sleep(Duration::from_secs(1)).await;
        println!("frame {frame} of {}", job.frames);
    }
    Ok(format!("rendered on delivery {}", context.attempt()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = Broker::new().transport();
    for _ in 0..2 {
        let server = Server::builder(sqs.clone(), "renders")
            .create_queue()
            .visibility_timeout(Duration::from_secs(2)) // How soon a crash is noticed.
            .route(render)
            .build()
            .await?;
        tokio::spawn(server.run(pending::<()>()));
    }

    let client = Client::connect(sqs).await?;
    let renders = client.service("renders").await?;
    println!("{}", renders.call(Render { frames: 5 }).timeout(Duration::from_secs(60)).await?);
    Ok(client.close().await?)
}
