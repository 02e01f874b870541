//! `sqs-rpc call`.

use std::io::{self, Write};
use std::time::Duration;
use std::{iter, thread};

use sqs_rpc_client::{CallError, Retry, StreamEvent, Streaming};
use tokio::sync::{mpsc, oneshot};

use crate::client::with_service;
use crate::connect::Aws;
use crate::exit::{EXIT_SUCCESS, failed};
use crate::request::{Request, with_options};
use crate::result::report;
use crate::store::StoreArg;

/// Call a method and print its response
///
/// Exits with 0 for a response, 1 for the method's own error (also printed on stdout), 2 for a
/// mistake in the arguments, and 3 for anything else.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) request: Request,
    /// How long to wait for the reply, and before that (but at least 3s) for start-up
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Try again while the server is overloaded or lacks the method, or whenever that is safe
    #[arg(long)]
    retry: bool,
    /// Ask for the reply at a virtual queue, for AWS's Temporary Queue Client for Java
    #[arg(long)]
    virtual_reply: bool,
    /// Print the method's items, one a line, and then its response. The timeout covers them all
    #[arg(long)]
    stream: bool,
    /// Begin the items again if their handler does, as after a crash. By default that is a failure
    #[arg(long, requires = "stream")]
    restartable: bool,
    #[command(flatten)]
    store: StoreArg,
}

pub(crate) async fn run(body: String, args: Args, aws: Aws) -> anyhow::Result<u8> {
    let request = &args.request;
    let mut client = request.client(aws, &args.store).await?;
    if args.retry {
        client = client.retry(Retry::default());
    }
    with_service(client, &request.queue, args.timeout, async |_, mut service| {
        if args.virtual_reply {
            service = service.with_virtual_reply_addresses();
        }
        let result = if args.stream {
            let stream = with_options!(service.stream_raw(&request.method, body), request);
            let stream = if args.restartable { stream.restartable() } else { stream }.await;
            let Some(result) = print_items(stream.map_err(|failure| failed(&failure))?).await?
            else {
                return Ok(EXIT_SUCCESS);
            };
            result
        } else {
            with_options!(service.call_raw(&request.method, body), request).await
        };
        report(result, &format!("the method {}", request.method))
    })
    .await
}

/// Gives the result, or none if nobody reads stdout any more.
async fn print_items(
    mut stream: Streaming<String, String, String>,
) -> anyhow::Result<Option<Result<String, CallError<String>>>> {
    // A write that blocks must not keep a signal from being seen, or the process from ending.
    let ((print, mut lines), (printed, done)) = (mpsc::channel::<String>(1), oneshot::channel());
    thread::spawn(move || {
        let written = iter::from_fn(|| lines.blocking_recv())
            .try_for_each(|line| writeln!(io::stdout(), "{line}"));
        printed.send(written)
    });
    let result = loop {
        match stream.next().await.transpose() {
            // In JSON a line break can only be white space.
            Ok(Some(StreamEvent::Item(item)))
                if print.send(item.replace(['\n', '\r'], " ")).await.is_err() =>
            {
                break None;
            }
            Ok(Some(StreamEvent::Restarted)) => {
                eprintln!("restarted: the items so far are void, and begin again")
            }
            Ok(Some(StreamEvent::Done(response))) => break Some(Ok(response)),
            Ok(Some(_)) => {}
            Ok(None) => break None,
            Err(error) => break Some(Err(error)),
        }
    };
    drop(print);
    match done.await? {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
        written => Ok(written.map(|()| result)?),
    }
}
