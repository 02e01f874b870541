//! A service as an AWS Lambda function, behind an event source mapping from the queue in `QUEUE`.

use serde::{Deserialize, Serialize};
use sqs_rpc::{Context, Method, Server, SqsTransport};

#[derive(Serialize, Deserialize)]
struct Halve(u32);

impl Method for Halve {
    const NAME: &'static str = "halve";
    type Response = u32;
    type Error = String;
}

async fn halve(Halve(n): Halve, _: Context) -> Result<u32, String> {
    if n % 2 == 0 { Ok(n / 2) } else { Err(format!("{n} is odd")) }
}

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    let sqs = SqsTransport::from_env().await;
    let queue = std::env::var("QUEUE").map_err(|_| "set QUEUE to the queue's name or URL")?;
    let function = Server::builder(sqs, queue).route(halve).build_lambda().await?;
    // The mapping must have FunctionResponseTypes = ["ReportBatchItemFailures"].
    lambda_runtime::run(function.report_batch_item_failures()).await
}
