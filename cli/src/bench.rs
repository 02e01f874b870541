//! `sqs-rpc bench`.

use std::fmt;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::bail;
use clap::value_parser;
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use sqs_rpc_client::{Client, Retry, Service, SqsTransport};
use tokio::task::JoinSet;

use crate::client::with_service;
use crate::exit::EXIT_SUCCESS;

/// Measure calls to `sqs-rpc echo`, checking every reply
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The name or URL of the queue that `sqs-rpc echo` serves
    queue: String,
    /// How many calls to make
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    calls: u64,
    /// How many calls are in flight at once
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=100_000))]
    concurrency: u32,
    /// The size of each request, if that leaves room for the call's number
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = value_parser!(u32).range(..=1 << 20))]
    size: u32,
    /// How long each call waits for its reply
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Try a call again while the server is overloaded or lacks the method
    #[arg(long)]
    retry: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    calls: u64,
    errors: u64,
    seconds: f64,
    /// Of calls that came back right, as are the latencies.
    calls_per_second: f64,
    p50_ms: f64,
    p99_ms: f64,
    /// The client's own; the server makes about as many again.
    sqs_requests: u64,
    #[serde(skip)]
    first_error: Option<String>,
}

/// What the callers share.
struct Run {
    service: Service,
    calls: u64,
    size: usize,
    next_call: AtomicU64,
    tally: Mutex<Tally>,
    progress: ProgressBar,
}

struct Tally {
    latencies_us: Histogram<u64>,
    errors: u64,
    first_error: Option<String>,
}

pub(crate) async fn run(args: Args, sqs: SqsTransport) -> anyhow::Result<u8> {
    let mut builder = Client::builder(sqs).max_in_flight(args.concurrency as usize);
    if args.retry {
        builder = builder.retry(Retry::default());
    }
    let work = async |client: &Client, service| measure(client, service, &args).await;
    let report = with_service(builder, &args.queue, args.timeout, work).await?;
    let text = if args.json { serde_json::to_string(&report)? } else { report.to_string() };
    writeln!(io::stdout(), "{text}")?;
    if let Some(first) = report.first_error {
        bail!("{} of {} calls failed; the first: {first}", report.errors, report.calls);
    }
    Ok(EXIT_SUCCESS)
}

async fn measure(client: &Client, service: Service, args: &Args) -> anyhow::Result<Report> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {per_sec} {eta}")?;
    let run = Arc::new(Run {
        service,
        calls: args.calls,
        size: args.size as usize,
        next_call: AtomicU64::new(0),
        tally: Mutex::new(Tally { latencies_us: Histogram::new(3)?, errors: 0, first_error: None }),
        // It draws itself only when stderr is a terminal.
        progress: ProgressBar::new(args.calls).with_style(style),
    });

    let (started, requests_before) = (Instant::now(), client.stats().sqs_requests);
    let callers: JoinSet<()> = (0..args.concurrency).map(|_| run.clone().keep_calling()).collect();
    callers.join_all().await;
    let seconds = started.elapsed().as_secs_f64();
    run.progress.finish_and_clear();

    let tally = run.tally.lock().unwrap_or_else(PoisonError::into_inner);
    let millis = |quantile| tally.latencies_us.value_at_quantile(quantile) as f64 / 1000.0;
    Ok(Report {
        calls: tally.latencies_us.len() + tally.errors,
        errors: tally.errors,
        seconds,
        calls_per_second: tally.latencies_us.len() as f64 / seconds,
        p50_ms: millis(0.5),
        p99_ms: millis(0.99),
        sqs_requests: client.stats().sqs_requests - requests_before,
        first_error: tally.first_error.clone(),
    })
}

impl Run {
    async fn keep_calling(self: Arc<Self>) {
        loop {
            let number = self.next_call.fetch_add(1, Ordering::Relaxed);
            if number >= self.calls {
                return;
            }
            let result = self.call(number).await;
            self.progress.inc(1);
            let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
            match result {
                Ok(micros) => tally.latencies_us += micros,
                Err(error) => {
                    tally.errors += 1;
                    tally.first_error.get_or_insert(error);
                    // With no server, sitting out every call's timeout could take hours.
                    if tally.latencies_us.is_empty() {
                        return;
                    }
                }
            }
        }
    }

    /// Makes one call with a body like no other's, and gives its latency in microseconds.
    async fn call(&self, number: u64) -> Result<u64, String> {
        let number = number.to_string();
        let padding = "x".repeat(self.size.saturating_sub(number.len() + 2));
        let body = Arc::<str>::from(format!("\"{number}{padding}\""));
        let started = Instant::now();
        let reply = self
            .service
            .call_raw("echo", body.clone())
            .unordered()
            .await
            .map_err(|e| e.to_string())?;
        if *reply != *body {
            return Err(format!("call {number} was answered with {reply:.60}"));
        }
        Ok(started.elapsed().as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, errors, seconds, calls_per_second, p50_ms, p99_ms, sqs_requests, .. } =
            self;
        let per_call = *sqs_requests as f64 / *calls as f64;
        writeln!(f, "calls         {calls} in {seconds:.2} s, {errors} failed")?;
        writeln!(f, "throughput    {calls_per_second:.0} calls/s")?;
        writeln!(f, "latency       p50 {p50_ms:.2} ms, p99 {p99_ms:.2} ms")?;
        write!(f, "SQS requests  {sqs_requests} by this client, {per_call:.2} a call")
    }
}
