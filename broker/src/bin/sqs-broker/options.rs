//! The flags. Each is also an environment variable and a key of the configuration file.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Parser};
use hyper::Uri;
use sqs_broker::{Broker, BrokerBuilder};

/// Amazon SQS on your own machine.
///
/// Every flag is also a variable and a key of the configuration file. A flag wins over a variable,
/// and a variable over the file.
#[derive(Debug, Parser)]
#[command(name = "sqs-broker", version, mut_args = with_variable)]
pub(crate) struct Options {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,

    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 9324)]
    pub(crate) port: u16,

    /// A TOML file of settings, queues to create and faults to inject
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// How queue URLs start [default: http:// and each request's Host]
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,

    /// The account in queue URLs and ARNs
    #[arg(long, default_value = "000000000000", value_parser = account)]
    account: u64,

    /// The region in ARNs
    #[arg(long, default_value = "us-east-1", value_parser = region)]
    region: String,

    /// Allow a deleted queue's name, and a second purge, without AWS's wait of 60 seconds
    #[arg(long)]
    no_cooldowns: bool,

    /// Create a missing queue when it is looked up, sent to or received from
    #[arg(long)]
    auto_create: bool,

    /// Make injected faults the same on every run
    #[arg(long)]
    seed: Option<u64>,
}

impl Options {
    pub(crate) fn builder(&self) -> BrokerBuilder {
        let mut builder = Broker::builder()
            .account(self.account)
            .region(&self.region)
            .cooldowns(!self.no_cooldowns)
            .auto_create(self.auto_create);
        if let Some(url) = &self.public_url {
            builder = builder.public_url(url);
        }
        if let Some(seed) = self.seed {
            builder = builder.seed(seed);
        }
        builder
    }
}

/// Gives a flag its variable, and lets a switch take a value so that it can be turned off again.
fn with_variable(flag: Arg) -> Arg {
    let variable = format!("SQS_BROKER_{}", flag.get_long().unwrap_or_default());
    let flag = flag.env(variable.to_uppercase().replace('-', "_"));
    match flag.get_action() {
        ArgAction::SetTrue => flag
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL")
            .hide_possible_values(true)
            .value_parser(BoolishValueParser::new()),
        _ => flag,
    }
}

fn public_url(text: &str) -> Result<String, &'static str> {
    match text.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none() => {
            Ok(text.to_owned())
        }
        _ => Err("expected a URL such as https://sqs.example.com"),
    }
}

fn account(text: &str) -> Result<u64, &'static str> {
    let is_id = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_id).ok_or("expected twelve digits")
}

fn region(text: &str) -> Result<String, &'static str> {
    let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=32).contains(&text.len()) && text.bytes().all(is_legal) {
        Ok(text.to_owned())
    } else {
        Err("expected a name such as eu-west-1")
    }
}
