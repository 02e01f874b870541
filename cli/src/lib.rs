//! The `sqs-rpc` command: call, serve, measure and tidy up RPC services on Amazon SQS.
//!
//! It is a library only so that the Python package can share it, and is no stable interface.

mod bench;
mod call;
mod client;
mod connect;
mod delay;
mod describe;
mod doctor;
mod echo;
mod exit;
mod job;
mod request;
mod result;
mod send;
mod signals;
mod store;
mod sweep;

use std::ffi::OsString;
use std::io::{IsTerminal, Write, stderr, stdout};

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

pub use crate::connect::{Aws, load, parse_endpoint};
pub use crate::exit::is_misuse;
use crate::exit::{EXIT_OTHER, EXIT_SUCCESS, EXIT_USAGE};
pub use crate::store::open_store;

/// Request-response calls over Amazon SQS.
///
/// Credentials and region come from the standard AWS environment and profiles; an endpoint on
/// loopback needs neither. Set RUST_LOG for more logs on stderr.
#[derive(Debug, Parser)]
#[command(name = "sqs-rpc", version)]
struct Cli {
    /// Where SQS is, such as http://127.0.0.1:9324 for a local sqs-broker
    #[arg(long, global = true, value_name = "URL", value_parser = connect::parse_endpoint)]
    endpoint_url: Option<url::Url>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Call(call::Args),
    Send(send::Args),
    Job(job::Args),
    Describe(describe::Args),
    Echo(echo::Args),
    Bench(bench::Args),
    Doctor(doctor::Args),
    Sweep(sweep::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command as a whole process would, and gives its exit status.
#[tokio::main]
pub async fn command(arguments: &[OsString]) -> u8 {
    let cli = Cli::parse_from(arguments);
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "error,sqs_rpc=warn".into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
    logs.with_ansi(stderr().is_terminal()).init();

    run(cli).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        if is_misuse(&error) { EXIT_USAGE } else { EXIT_OTHER }
    })
}

async fn run(cli: Cli) -> anyhow::Result<u8> {
    let aws = load(cli.endpoint_url, |loader| loader);
    match cli.command {
        Command::Call(args) => call::run(args.request.body()?, args, aws.await?).await,
        Command::Send(args) => send::run(args.request.body()?, args, aws.await?).await,
        Command::Job(args) => job::run(args, aws.await?).await,
        Command::Describe(args) => describe::run(args, aws.await?.sqs).await,
        Command::Echo(args) => echo::run(args, aws.await?).await,
        Command::Bench(args) => bench::run(args, aws.await?.sqs).await,
        Command::Doctor(args) => doctor::run(args, aws.await?.sqs).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sqs-rpc", &mut script);
            stdout().write_all(&script)?;
            Ok(EXIT_SUCCESS)
        }
        Command::Sweep(args) => sweep::run(args, aws.await?).await,
    }
}
