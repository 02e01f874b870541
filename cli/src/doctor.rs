//! `sqs-rpc doctor`.

use std::io::{self, Write};

use serde_json::json;
use sqs_rpc_server::{Finding, SqsTransport, review_queue};

use crate::exit::{EXIT_FINDINGS, EXIT_SUCCESS};

/// Check a request queue's long polling and dead-lettering, and say how to fix each finding
///
/// Exits with 1 if there is a finding.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The request queue's name or URL
    queue: String,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args, sqs: SqsTransport) -> anyhow::Result<u8> {
    let findings = review_queue(sqs, &args.queue).await?;
    let mut stdout = io::stdout();
    if args.json {
        let as_json =
            |it: &Finding| json!({"code": it.code(), "problem": it.problem(), "fix": it.fix()});
        let findings: Vec<_> = findings.iter().map(as_json).collect();
        writeln!(stdout, "{}", json!({"queue": args.queue, "findings": findings}))?;
    } else if findings.is_empty() {
        writeln!(stdout, "{} has long polling and a sound dead-letter queue", args.queue)?;
    } else {
        for finding in &findings {
            writeln!(stdout, "{}\n  fix: {}", finding.problem(), finding.fix())?;
        }
    }
    Ok(if findings.is_empty() { EXIT_SUCCESS } else { EXIT_FINDINGS })
}
