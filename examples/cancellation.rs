//! A caller loses interest, and the handler cleans up and stops.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use sqs_rpc::{Broker, Client, Context, Outcome, Server};
use tokio::time::{sleep, timeout};

async fn render(_: String, context: Context) -> Result<String, String> {
    tokio::select! {
        () = sleep(Duration::from_secs(60)) => Ok("a picture".to_owned()),
        // A handler that does not watch for this is simply dropped.
        () = context.cancelled() => {
            println!("cancelled, so cleaning up");
            Err("nobody reads this".to_owned())
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = Broker::new().transport();
    let server = Server::builder(sqs.clone(), "renders").create_queue().cancellable();
    let server = server.route_raw("render", render).build().await?;
    let monitor = server.monitor();
    tokio::spawn(server.run(pending::<()>()));

    let client = Client::connect(sqs).await?;
    let call = client.service("renders").await?.call_raw("render", "null");
    if timeout(Duration::from_millis(300), call).await.is_err() {
        println!("the caller has dropped its call");
    }
    while monitor.count(Outcome::Cancelled) == 0 {
        sleep(Duration::from_millis(50)).await;
    }
    Ok(client.close().await?)
}
