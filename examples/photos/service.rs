//! A Rust service with FastAPI in front of it (`api.py`) and a Python worker behind it (`labeller.py`).
//!
//! ```sh
//! pip install ./python fastapi uvicorn
//! sqs-broker &
//! export AWS_ENDPOINT_URL=http://127.0.0.1:9324 AWS_REGION=us-east-1
//! export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
//! python examples/photos/labeller.py &
//! cargo run --example photos &
//! uvicorn --app-dir examples/photos api:app &
//! curl --data-binary @docs/console.png http://127.0.0.1:8000/photos/console
//! ```

use std::error::Error;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Blob, Client, Context, Method, Server, Service, SqsTransport};

#[derive(Serialize, Deserialize)]
struct Upload {
    name: String,
    image: Blob,
}

#[derive(Serialize, Deserialize)]
struct Photo {
    name: String,
    size: usize,
    labels: Vec<String>,
}

impl Method for Upload {
    const NAME: &'static str = "upload";
    type Response = Photo;
    type Error = String;
}

#[derive(Serialize, Deserialize)]
struct Label {
    image: Blob,
}

impl Method for Label {
    const NAME: &'static str = "label";
    type Response = Vec<String>;
    type Error = ();
}

async fn upload(
    labels: Service,
    Upload { name, image }: Upload,
    context: Context,
) -> Result<Photo, String> {
    let size = image.len();
    if size == 0 {
        return Err("the photo is empty".to_owned());
    }
    let labels = labels.call(Label { image }).within(&context).await.unwrap_or_else(|error| {
        eprintln!("{name} gets no labels: {error}");
        Vec::new()
    });
    Ok(Photo { name, size, labels })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = SqsTransport::from_env().await;
    let client = Client::connect(sqs.clone()).await?;
    let labels = client.service("labels").await?;
    let server = Server::builder(sqs, "photos").create_queue();
    let server = server
        .route(move |request, context| upload(labels.clone(), request, context))
        .build()
        .await?;
    println!("serving {}", server.queue_url());
    server.run(tokio::signal::ctrl_c()).await?;
    Ok(client.close().await?)
}
