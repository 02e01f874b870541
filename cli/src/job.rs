//! `sqs-rpc job`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::anyhow;
use serde::Serialize;
use serde_json::value::RawValue;
use sqs_rpc_client::{Client, Failure, JobStatus, Service, StartJob};
use tokio::time::timeout;

use crate::client::with_service;
use crate::connect::Aws;
use crate::delay::Delay;
use crate::exit::{EXIT_SUCCESS, UsageError, failed};
use crate::request::{Request, with_options};
use crate::result::report;
use crate::store::StoreArg;

/// How long SQS or the store may keep failing.
const PATIENCE: Duration = Duration::from_secs(30);

/// Start work whose result outlives this process, and follow it from any other
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreArg,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Start a job, and print its id
    Start {
        #[command(flatten)]
        request: Request,
        /// The user that it is for. Each owner's idempotency keys are its own
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        /// How long it may wait for a server before it is lost [default: 29days]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        start_within: Option<Duration>,
        #[command(flatten)]
        when: Delay,
    },
    /// Wait for a job, and print its result with the exit codes of `call`
    Wait {
        #[command(flatten)]
        job: Job,
        /// Stop waiting after this long. The job goes on
        #[arg(long, value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
    /// Print a job's state and last progress as JSON
    Status(Job),
    /// Cancel a job, and print its status
    Cancel(Job),
}

#[derive(Debug, clap::Args)]
struct Job {
    /// The request queue's name or URL
    queue: String,
    /// What `job start` printed
    id: String,
}

pub(crate) async fn run(Args { action, store }: Args, aws: Aws) -> anyhow::Result<u8> {
    let missing = || UsageError("jobs need --store, the same as their server's".to_owned());
    let store = store.open(&aws.config).await?.ok_or_else(missing)?;
    let (client, queue, body) = match &action {
        Action::Start { request, .. } => {
            (request.headers.client(aws.sqs), &request.queue, request.body()?)
        }
        Action::Wait { job, .. } | Action::Status(job) | Action::Cancel(job) => {
            (Client::builder(aws.sqs), &job.queue, String::new())
        }
    };
    with_service(client.store(store).send_only(), queue, PATIENCE, async |_, service| {
        act(&action, body, service).await
    })
    .await
}

async fn act(action: &Action, body: String, service: Service) -> anyhow::Result<u8> {
    match action {
        Action::Start { request, owner, start_within, when } => {
            let start =
                owner.iter().fold(service.start_raw(&request.method, body), StartJob::owner);
            let start = start_within.iter().copied().fold(start, StartJob::start_within);
            let start = when.delay.into_iter().fold(start, StartJob::delay);
            let start = when.at.into_iter().fold(start, StartJob::at);
            let id = with_options!(start, request).await.map_err(|failure| failed(&failure))?;
            writeln!(io::stdout(), "{id}")?;
            Ok(EXIT_SUCCESS)
        }
        Action::Wait { job, timeout: limit } => {
            let result = timeout(limit.unwrap_or(Duration::MAX), service.attach_raw(&job.id)).await;
            report(
                result.map_err(|_| anyhow!("the job has not ended in time; it goes on"))?,
                "the job",
            )
        }
        Action::Status(job) => print(service.job_status(&job.id).await),
        Action::Cancel(job) => print(service.cancel_job(&job.id).await),
    }
}

fn print(status: Result<JobStatus, Failure>) -> anyhow::Result<u8> {
    #[derive(Serialize)]
    struct Printed<'a> {
        state: String,
        progress: Option<&'a RawValue>,
    }
    let status = status.map_err(|failure| failed(&failure))?;
    let progress = status.progress_raw().map(serde_json::from_str).transpose()?;
    writeln!(
        io::stdout(),
        "{}",
        serde_json::to_string(&Printed { state: status.state().to_string(), progress })?
    )?;
    Ok(EXIT_SUCCESS)
}
