//! `sqs-rpc send`.

use std::io::{self, Write};
use std::time::Duration;

use sqs_rpc_client::OneWay;

use crate::client::with_service;
use crate::connect::Aws;
use crate::delay::Delay;
use crate::exit::{EXIT_SUCCESS, failed};
use crate::request::{Request, with_options};
use crate::store::StoreArg;

/// Send a one-way request, and print its correlation id once SQS has it
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) request: Request,
    /// How long to keep trying to hand the request to SQS
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Have the server drop the request unless it is done within this time of being due
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires_in: Option<Duration>,
    #[command(flatten)]
    when: Delay,
    #[command(flatten)]
    store: StoreArg,
}

pub(crate) async fn run(body: String, args: Args, aws: Aws) -> anyhow::Result<u8> {
    let request = &args.request;
    let client = request.client(aws, &args.store).await?.send_only();
    with_service(client, &request.queue, args.timeout, async |_, service| {
        let send = with_options!(service.send_raw(&request.method, body), request);
        let send = args.expires_in.into_iter().fold(send, OneWay::expires_in);
        let send = args.when.delay.into_iter().fold(send, OneWay::delay);
        let send = args.when.at.into_iter().fold(send, OneWay::at);
        writeln!(io::stdout(), "{}", send.await.map_err(|failure| failed(&failure))?)?;
        Ok(EXIT_SUCCESS)
    })
    .await
}
