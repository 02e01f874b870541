//! `sqs-rpc echo`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::bail;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use sqs_rpc_server::{Context, Items, Method, Server, ServerBuilder, StreamingMethod};
use tokio::sync::Mutex;

use crate::connect::Aws;
use crate::exit::EXIT_SUCCESS;
use crate::signals::Signals;
use crate::store::StoreArg;

/// Serve test methods on a queue, creating it if needed
///
/// `echo` answers with its input, as does a request that names no method. `sleep` waits {"ms":N}
/// and then does the same; so does `spin`, which holds its thread meanwhile. `fail` gives its input as
/// the method's error. With --control, `count` takes {"to":N,"every_ms":M}, streams 1 to N, and then
/// gives N. No method is declared idempotent, so an idempotency key needs --store.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The request queue's name or URL
    queue: String,
    /// How many requests run at once
    #[arg(long, value_name = "N", default_value_t = 64)]
    concurrency: usize,
    /// How soon another server gets a request if this one dies
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    visibility_timeout: Duration,
    /// How long an idle poll lasts, and so how long stopping can take
    #[arg(long, default_value = "20s", value_parser = humantime::parse_duration)]
    poll_wait: Duration,
    /// Make a control queue, so that dropped calls are cancelled and `count` is served
    #[arg(long)]
    control: bool,
    /// Follow the pointers of AWS's extended clients, which can name any object in the store
    #[arg(long, requires = "store")]
    accept_foreign_payloads: bool,
    #[command(flatten)]
    store: StoreArg,
}

pub(crate) async fn run(args: Args, aws: Aws) -> anyhow::Result<u8> {
    let signals = Mutex::new(Signals::catch()?);
    let mut builder = Server::builder(aws.sqs, &args.queue);
    if args.control {
        builder = builder.cancellable().route_stream(count);
    }
    if args.accept_foreign_payloads {
        builder = builder.accept_foreign_payloads();
    }
    let building =
        (args.store.open(&aws.config).await?.into_iter().fold(builder, ServerBuilder::store))
            .create_queue()
            .max_concurrency(args.concurrency)
            .visibility_timeout(args.visibility_timeout)
            .poll_wait(args.poll_wait)
            .describe()
            .route_raw("echo", |input, _| async { Ok(input) })
            .route_raw("", |input, _| async { Ok(input) })
            .route_raw("fail", |input, _| async { Err(input) })
            .route(|Sleep { pause, input }, _| async move {
                tokio::time::sleep(pause).await;
                Ok(input)
            })
            .route(|Spin(Sleep { pause, input }), _| async move {
                std::thread::sleep(pause);
                Ok(input)
            })
            .build();
    let signal = async || signals.lock().await.next().await;
    let server = tokio::select! {
        biased;
        () = signal() => bail!("interrupted while starting"),
        server = building => server?,
    };
    writeln!(io::stdout(), "serving {}", args.queue)?;

    let first_signal = async {
        signal().await;
        eprintln!("stopping once open polls end; signal again to abandon them");
    };
    server.run_with_cutoff(first_signal, signal()).await?;
    Ok(EXIT_SUCCESS)
}

#[derive(Serialize, Deserialize)]
struct Count {
    to: u64,
    #[serde(default)]
    every_ms: u64,
}

impl Method for Count {
    const NAME: &'static str = "count";
    type Response = u64;
    type Error = ();
}

impl StreamingMethod for Count {
    type Item = u64;
}

async fn count(Count { to, every_ms }: Count, items: Items<Count>, _: Context) -> Result<u64, ()> {
    for number in 1..=to {
        // Even a sleep of no time waits for the timer's next tick.
        if every_ms > 0 {
            tokio::time::sleep(Duration::from_millis(every_ms)).await;
        }
        items.send(number).await;
    }
    Ok(to)
}

/// An object with `ms`, kept whole so that it can be given back unchanged.
#[derive(Deserialize)]
#[serde(try_from = "Box<RawValue>")]
struct Sleep {
    pause: Duration,
    input: Box<RawValue>,
}

impl Method for Sleep {
    const NAME: &'static str = "sleep";
    type Response = Box<RawValue>;
    type Error = ();
}

#[derive(Serialize, Deserialize)]
struct Spin(Sleep);

impl Method for Spin {
    const NAME: &'static str = "spin";
    type Response = Box<RawValue>;
    type Error = ();
}

impl TryFrom<Box<RawValue>> for Sleep {
    type Error = &'static str;

    fn try_from(input: Box<RawValue>) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        struct Fields {
            ms: u64,
        }
        let Fields { ms } = serde_json::from_str(input.get())
            .map_err(|_| r#"expected whole milliseconds, such as {"ms":100}"#)?;
        Ok(Self { pause: Duration::from_millis(ms), input })
    }
}

impl Serialize for Sleep {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.input.serialize(serializer)
    }
}
