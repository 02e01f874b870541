//! Echo calls in a closed loop, with the server in the same process as its callers.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
use futures_util::StreamExt;
use sqs_rpc_client::{Client, SqsTransport, Transport};
use sqs_rpc_server::{Server, ServerBuilder};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::figures::{Figures, body, gather};
use crate::textbook::Textbook;

#[derive(Clone, clap::Args)]
pub(crate) struct Args {
    address: String,
    #[arg(long)]
    via: Via,
    #[arg(long)]
    concurrency: usize,
    /// Each caller makes one call even if this is 0
    #[arg(long)]
    seconds: u64,
    /// The server's `max_concurrency` [default: the library's]
    #[arg(long)]
    slots: Option<usize>,
    /// How long the handler sleeps
    #[arg(long, default_value_t = 0)]
    handler_ms: u64,
    /// On a FIFO queue, each caller has a group of its own
    #[arg(long, default_value = "echo")]
    queue: String,
    #[arg(long, default_value_t = 100)]
    size: usize,
    /// The callers are spread over this many clients
    #[arg(long, default_value_t = 1)]
    clients: usize,
    /// Only serve, for this many seconds, or only call
    #[arg(long)]
    role: Option<Role>,
    /// Afterwards, count the SQS requests of this many idle seconds
    #[arg(long)]
    idle_seconds: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Via {
    Sdk,
    Textbook,
    InProcess,
    Nats,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    Server,
    Caller,
}

pub(crate) async fn run(args: Args) -> Result<Figures> {
    match args.via {
        Via::Sdk => ours(SqsTransport::new(sdk(&args.address)), &args).await,
        Via::InProcess => ours(sqs_broker::Broker::new().transport(), &args).await,
        Via::Nats => nats(&args).await,
        Via::Textbook => {
            let pair = Textbook::start(sdk(&args.address), args.concurrency).await?;
            keep_calling(&args, move |_, body| pair.clone().call(body)).await
        }
    }
}

fn sdk(address: &str) -> aws_sdk_sqs::Client {
    let config = aws_sdk_sqs::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(format!("http://{address}"))
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("test", "test", None, None, "bench"));
    aws_sdk_sqs::Client::from_conf(config.build())
}

async fn ours(sqs: impl Transport + Clone, args: &Args) -> Result<Figures> {
    let server = Server::builder(sqs.clone(), &args.queue).create_queue();
    let server = args.slots.into_iter().fold(server, ServerBuilder::max_concurrency);
    let (pause, is_fifo) = (Duration::from_millis(args.handler_ms), args.queue.ends_with(".fifo"));
    let echo = move |body, _| async move {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        Ok(body)
    };
    let server = server.route_raw("echo", echo).build().await?;
    let monitor = server.monitor();
    match args.role {
        Some(Role::Server) => {
            server.run_with_cutoff(sleep(Duration::from_secs(args.seconds)), async {}).await?;
            return gather(JoinSet::new(), 1).await;
        }
        Some(Role::Caller) => {}
        None => drop(tokio::spawn(server.run(pending::<()>()))),
    }
    let (mut clients, mut services) = (Vec::new(), Vec::new());
    for _ in 0..args.clients {
        let client =
            Client::builder(sqs.clone()).timeout(Duration::from_secs(100)).connect().await?;
        services.push(client.service(&args.queue).await?);
        clients.push(client);
    }
    let call = move |caller: usize, body| {
        let call = services[caller % services.len()].call_raw("echo", body);
        let call = if is_fifo { call.group(caller.to_string()) } else { call };
        async { Ok(call.await?) }
    };
    let mut figures = keep_calling(args, call).await?;
    if let Some(seconds) = args.idle_seconds {
        let requests = || clients[0].stats().sqs_requests + monitor.sqs_requests();
        sleep(Duration::from_secs(1)).await; // The last deletes belong to the calls.
        let before = requests();
        sleep(Duration::from_secs(seconds)).await;
        figures.idle_requests = requests() - before;
    }
    Ok(figures)
}

async fn nats(args: &Args) -> Result<Figures> {
    let server = async_nats::connect(&args.address).await?;
    let mut requests = server.subscribe("echo").await?;
    let client = async_nats::connect(&args.address).await?;
    // A round trip of its own shows that the subscription has arrived.
    let _no_responders = server.request("nobody", "".into()).await;
    tokio::spawn(async move {
        while let Some(request) = requests.next().await
            && let Some(reply_to) = request.reply
            && server.publish(reply_to, request.payload).await.is_ok()
        {}
    });
    let client = Arc::new(client);
    keep_calling(args, move |_, body| {
        let client = client.clone();
        async move { Ok(String::from_utf8(client.request("echo", body.into()).await?.payload.into())?) }
    })
    .await
}

async fn keep_calling<F: Future<Output = Result<String>> + Send>(
    args: &Args,
    call: impl Fn(usize, String) -> F + Send + Sync + 'static,
) -> Result<Figures> {
    let end = Instant::now() + Duration::from_secs(args.seconds);
    let (call, size) = (Arc::new(call), args.size);
    let caller = |caller: usize| {
        let call = call.clone();
        async move {
            let mut timings = Vec::new();
            while let started = Instant::now()
                && (started < end || timings.is_empty())
            {
                // Made twice, so that a waiting caller holds no copy.
                let request = || body((caller << 32 | timings.len()) as u64, size);
                let reply = call(caller, request()).await?;
                ensure!(reply == request(), "a call got another's reply");
                timings.push(started.elapsed());
            }
            Ok(timings)
        }
    };
    gather((0..args.concurrency).map(caller).collect::<JoinSet<_>>(), 1).await
}
