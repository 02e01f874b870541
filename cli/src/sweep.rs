//! `sqs-rpc sweep`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::bail;
use sqs_rpc_client::Sweeper;

use crate::connect::Aws;
use crate::exit::EXIT_SUCCESS;
use crate::store::StoreArg;

/// Delete the queues of dead clients and servers, and print their URLs
///
/// With --store, also delete expired records and old payloads, and print their keys.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Look only at queues whose names start with this, in place of rpc-reply- and rpc-control-
    #[arg(long)]
    prefix: Option<String>,
    /// Print what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    store: StoreArg,
    /// How old a payload must be: more than the retention of a queue and its dead-letter queue [default: 29d]
    #[arg(long, value_name = "TIME", requires = "store", value_parser = humantime::parse_duration)]
    payload_age: Option<Duration>,
}

pub(crate) async fn run(args: Args, aws: Aws) -> anyhow::Result<u8> {
    let store = args.store.open(&aws.config).await?;
    if let Some(folder) = args.store.missing_folder() {
        eprintln!("warning: there is no folder {}, so nothing is swept there", folder.display());
    }
    let sweeper = Sweeper::new(aws.sqs).dry_run(args.dry_run);
    let sweeper = args.prefix.into_iter().fold(sweeper, Sweeper::prefix);
    let sweeper = args.payload_age.into_iter().fold(sweeper, Sweeper::payload_age);
    let report = store.iter().cloned().fold(sweeper, Sweeper::store).sweep().await?;
    for name in report.swept.iter().chain(&report.swept_objects) {
        writeln!(io::stdout(), "{name}")?;
    }
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    eprintln!("{verb} {}, kept {}", report.swept.len(), report.kept);
    if store.is_some() {
        eprintln!("{verb} {} from the store", report.swept_objects.len());
    }
    if let Some(first) = report.errors.first() {
        bail!("{} could not be swept; the first: {first}", report.errors.len());
    }
    Ok(EXIT_SUCCESS)
}
