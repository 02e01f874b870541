//! The `sqs-broker` command. It is here so that the Python package can run it too.

mod config;
mod declared;
mod elasticmq;
mod fault_table;
mod file;
mod identities;
mod options;
mod system;
mod text;
mod values;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use crate::{Broker, Migrated};
use anyhow::{Context, Result, bail};
use clap::{CommandFactory, Parser};
use tracing_subscriber::EnvFilter;

use self::config::Config;
pub use self::fault_table::FaultTable;
use self::options::{Options, Task};

/// How long requests have to learn that the data folder has failed.
const LAST_ANSWERS: Duration = Duration::from_millis(200);

/// Runs the command as a whole process would, and gives its exit status.
pub fn main(arguments: &[OsString]) -> u8 {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    match run(arguments) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("sqs-broker: {error:#}");
            1
        }
    }
}

/// A URL whose flag was forgotten would be quoted with its password.
fn without_database_urls(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidSubcommand] {
        if error.get(kind).is_some_and(|quoted| {
            ["://", "password="].iter().any(|it| quoted.to_string().contains(it))
        }) {
            error.insert(kind, ContextValue::String("postgres://…".to_owned()));
        }
    }
    error
}

fn run(arguments: &[OsString]) -> Result<()> {
    let options = Options::try_parse_from(arguments)
        .unwrap_or_else(|error| without_database_urls(error).exit());
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(async { system::survive_large_files() })?;
    match &options.task {
        Some(Task::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Options::command(), "sqs-broker", &mut script);
            return Ok(std::io::stdout().write_all(&script)?);
        }
        Some(Task::Backup { from, to }) => return Ok(crate::backup(from, to)?),
        Some(Task::Migrate { from, to }) => return runtime.block_on(migrate(from, to)),
        None => {}
    }
    let config = Config::load(options, arguments)?;
    runtime.block_on(serve(config))
}

async fn migrate(from: &Path, to: &str) -> Result<()> {
    let Migrated { queues, messages, was_done, .. } = crate::migrate(from, to).await?;
    let verb = if was_done { "an earlier run has copied" } else { "copied" };
    Ok(writeln!(std::io::stdout(), "{verb} {queues} queues with {messages} messages")?)
}

async fn start(config: &Config) -> Result<Broker> {
    let options = &config.options;
    let broker = match (&options.data_dir, &options.database_url) {
        (Some(_), Some(_)) => bail!(
            "give data-dir or database-url, not both; `sqs-broker migrate` moves from one to the other"
        ),
        (_, None) if options.database_listen_url.is_some() => {
            bail!("database-listen-url needs database-url")
        }
        (Some(folder), None) => config.builder().open(folder)?,
        (None, Some(url)) => config.builder().connect(url).await?,
        (None, None) => config.builder().build(),
    };
    config.declare_queues(&broker).await?;
    config.log_senders(&broker);
    Ok(broker)
}

async fn serve(mut config: Config) -> Result<()> {
    let shortage = system::fit_connections(&mut config.options);
    let options = &config.options;
    let mut stop = std::pin::pin!(system::stop_signal()?);
    let broker = tokio::select! {
        biased;
        () = &mut stop => return Ok(()),
        broker = start(&config) => broker?,
    };
    broker.set_faults(config.faults());

    let (host, port) = (options.host.as_str(), options.port);
    let listener = broker.listen((host, port)).await.with_context(|| {
        format!("cannot listen on {host}:{port} (choose another with --host or --port)")
    })?;
    if let Some(shortage) = shortage {
        tracing::warn!("{shortage}");
    }
    // A reader that has left is no reason to stop serving.
    let _unread = writeln!(std::io::stdout(), "listening on {}", listener.url());

    tokio::select! {
        biased;
        failure = broker.storage_failure() => {
            let _answered_or_cut = tokio::time::timeout(LAST_ANSWERS, listener.close()).await;
            Err(failure.into())
        }
        () = stop => {
            listener.close().await;
            Ok(())
        }
    }
}
