//! Each upload gets a mailbox of its own for progress reports, and no SQS queue is made for it.

use std::error::Error;
use std::future::pending;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Broker, Client, Method, Server};

const STEPS: [&str; 3] = ["scanned", "resized", "stored"];

#[derive(Serialize, Deserialize)]
struct Upload {
    /// A real service would check this address, as the server checks reply addresses.
    report_to: String,
}

impl Method for Upload {
    const NAME: &'static str = "upload";
    type Response = ();
    type Error = String;
}

async fn upload(upload: Upload, reporter: Client) -> Result<(), String> {
    for step in STEPS {
        reporter.send_to(&upload.report_to, step).await.map_err(|failure| failure.to_string())?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = Broker::new().transport();
    let reporter = Client::connect(sqs.clone()).await?;
    let server = Server::builder(sqs.clone(), "uploads").create_queue();
    let server = server.route(move |request, _| upload(request, reporter.clone())).build().await?;
    tokio::spawn(server.run(pending::<()>()));

    let client = Client::connect(sqs).await?;
    let uploads = client.service("uploads").await?;
    let mut mailboxes = Vec::new();
    for file in ["cat.png", "dog.png"] {
        let mailbox = client.virtual_queue(file)?;
        uploads.send(Upload { report_to: mailbox.address().to_owned() }).await?;
        mailboxes.push((file, mailbox));
    }
    for (file, mut mailbox) in mailboxes {
        for _ in STEPS {
            println!("{file}: {}", mailbox.receive().await?.body());
        }
    }
    Ok(client.close().await?)
}
