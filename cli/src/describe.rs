//! `sqs-rpc describe`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::bail;
use serde_json::Value;
use sqs_rpc_client::{CallError, Client, FailureKind, SqsTransport};

use crate::client::with_service;
use crate::exit::{EXIT_SUCCESS, failed};
use crate::request::Headers;

/// Print a server's methods as JSON, with their schemas if it has them
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The request queue's name or URL
    queue: String,
    #[command(flatten)]
    headers: Headers,
    /// How long to wait for the reply, and before that (but at least 3s) for start-up
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub(crate) async fn run(args: Args, sqs: SqsTransport) -> anyhow::Result<u8> {
    let ask = async |_: &Client, service: sqs_rpc_client::Service| match service
        .call_raw("rpc.describe", "null")
        .unordered()
        .await
    {
        Ok(body) => Ok(serde_json::from_str::<Value>(&body).ok()),
        Err(CallError::Failed(failure)) if failure.kind() != FailureKind::UnknownMethod => {
            Err(failed(&failure))
        }
        Err(_) => Ok(None),
    };
    let answer = with_service(args.headers.client(sqs), &args.queue, args.timeout, ask).await?;
    // A fallback can answer anything.
    let Some(description) = answer.filter(|it| it["methods"].is_array()) else {
        bail!("the server of {} does not describe itself; build it with describe()", args.queue);
    };
    writeln!(io::stdout(), "{description:#}")?;
    Ok(EXIT_SUCCESS)
}
