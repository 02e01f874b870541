//! The arguments that say what to send.

use std::io;

use serde_json::value::RawValue;
use sqs_rpc_client::{Client, ClientBuilder, SqsTransport, to_json};

use crate::connect::Aws;
use crate::exit::UsageError;
use crate::store::StoreArg;

#[derive(Debug, clap::Args)]
pub(crate) struct Request {
    /// The request queue's name or URL
    pub(crate) queue: String,
    /// The method's name
    pub(crate) method: String,
    /// The request, or - to read it from stdin
    #[arg(default_value = "null", allow_negative_numbers = true)]
    json: String,
    #[command(flatten)]
    pub(crate) headers: Headers,
    /// Names the operation, so that a server with a store does not run a repeat of it
    #[arg(long, value_name = "KEY")]
    pub(crate) idempotency_key: Option<String>,
    /// The FIFO group, or on a standard queue the tenant
    #[arg(long)]
    pub(crate) group: Option<String>,
    /// Let a FIFO queue take the request with no group, in any order
    #[arg(long, conflicts_with = "group")]
    pub(crate) unordered: bool,
}

impl Request {
    /// A client that sends its headers, and has the store.
    pub(crate) async fn client(&self, aws: Aws, store: &StoreArg) -> anyhow::Result<ClientBuilder> {
        let client = self.headers.client(aws.sqs);
        Ok(store.open(&aws.config).await?.into_iter().fold(client, ClientBuilder::store))
    }

    /// Checks the arguments, and gives the body. That is not parsed, so numbers of any size stay as
    /// they are.
    pub(crate) fn body(&self) -> Result<String, UsageError> {
        if self.queue.ends_with(".fifo") && self.group.is_none() && !self.unordered {
            let problem =
                "a FIFO queue keeps order only within a group; give --group or --unordered";
            return Err(UsageError(problem.to_owned()));
        }
        let text = match &*self.json {
            "-" => io::read_to_string(io::stdin())
                .map_err(|error| UsageError(format!("could not read stdin: {error}")))?,
            json => json.to_owned(),
        };
        // Windows programs start a file with a byte order mark.
        let text = text.trim_start_matches('\u{feff}');
        serde_json::from_str::<&RawValue>(text).and_then(to_json).map_err(|error| {
            UsageError(format!("the request is not JSON ({error}); a string is written '\"so\"'"))
        })
    }
}

/// Gives a call, stream, send or job the key and the group of a [`Request`].
macro_rules! with_options {
    ($call:expr, $request:expr) => {{
        let call =
            $request.idempotency_key.iter().fold($call, |call, key| call.idempotency_key(key));
        let call = if $request.unordered { call.unordered() } else { call };
        $request.group.iter().fold(call, |call, group| call.group(group))
    }};
}

pub(crate) use with_options;

#[derive(Debug, clap::Args)]
pub(crate) struct Headers {
    /// A header for the server; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_header)]
    metadata: Vec<(String, String)>,
}

impl Headers {
    /// A client that sends them.
    pub(crate) fn client(&self, sqs: SqsTransport) -> ClientBuilder {
        let headers = self.metadata.iter();
        headers.fold(Client::builder(sqs), |client, (name, value)| client.metadata(name, value))
    }
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = (text.split_once('=').filter(|(name, _)| !name.is_empty()))
        .ok_or("expected a name, an equals sign and a value, as in tenant=acme")?;
    Ok((name.to_owned(), value.to_owned()))
}
