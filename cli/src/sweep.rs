//! `sqs-rpc sweep`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::bail;
use sqs_rpc_client::{SqsTransport, Sweeper};

/// Delete the reply queues of dead clients, and print their URLs
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Look only at queues whose names start with this
    #[arg(long, default_value = "rpc-reply-")]
    prefix: String,
    /// Print the dead queues without deleting them
    #[arg(long)]
    dry_run: bool,
}

pub(crate) async fn run(args: Args, sqs: SqsTransport) -> anyhow::Result<ExitCode> {
    let report = Sweeper::new(sqs).prefix(args.prefix).dry_run(args.dry_run).sweep().await?;
    for queue in &report.swept {
        writeln!(io::stdout(), "{queue}")?;
    }
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    eprintln!("{verb} {}, kept {}", report.swept.len(), report.kept);
    if let Some(first) = report.errors.first() {
        bail!("{} of the queues could not be swept; the first: {first}", report.errors.len());
    }
    Ok(ExitCode::SUCCESS)
}
