//! The flags. Each is also an environment variable and a key of the configuration file.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command, Parser, Subcommand};
use clap_complete::Shell;
use hyper::Uri;

use crate::model::account::is_account;
use crate::{Broker, BrokerBuilder, Limits};

/// Amazon SQS on your own machine.
///
/// Every flag is also a variable and a key of the configuration file. A flag wins over a variable,
/// and a variable over the file.
#[derive(Parser)]
#[command(name = "sqs-broker", version, mut_args = with_variable)]
pub(crate) struct Options {
    #[command(subcommand)]
    pub(crate) task: Option<Task>,

    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,

    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 9324)]
    pub(crate) port: u16,

    /// A TOML file of settings, queues to create, identities and faults to inject, or ElasticMQ's .conf file
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// Override a key of ElasticMQ's file, or name that file with -Dconfig.file=FILE
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    pub(crate) properties: Vec<String>,

    /// Such as -Xmx512m, which is ignored
    #[arg(short = 'X', hide = true)]
    pub(crate) java_options: Vec<String>,

    /// Such as -J-Xmx512m, which is ignored
    #[arg(short = 'J', hide = true, allow_hyphen_values = true)]
    pub(crate) launcher_options: Vec<String>,

    /// Keep queues in this folder, so that they survive a restart [default: in memory]
    #[arg(long, value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,

    /// Keep queues in PostgreSQL, where several nodes can share them; prefer the variable or the
    /// file, since other users can see flags
    #[arg(long, value_name = "URL", hide_env_values = true)]
    pub(crate) database_url: Option<String>,

    /// The database's own address, if database-url is a pooler's, so that polls wake at once
    #[arg(long, value_name = "URL", hide_env_values = true)]
    pub(crate) database_listen_url: Option<String>,

    /// Administrators' keys; with any, requests must be signed. Prefer the variable or the file,
    /// since other users can see flags
    #[arg(long, value_name = "ID:SECRET", value_delimiter = ',', hide_env_values = true)]
    #[arg(value_parser = AccessKeyParser)]
    pub(crate) access_keys: Vec<(String, String)>,

    /// How queue URLs start; the host * stands for each request's [default: http://*]
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,

    /// Let web pages from these origins make SQS requests; * lets every page
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', value_parser = origin)]
    allow_origin: Vec<String>,

    /// The account in queue URLs and ARNs
    #[arg(long, default_value = "000000000000", value_parser = account)]
    pub(crate) account: u64,

    /// The region in ARNs
    #[arg(long, default_value = "us-east-1", value_parser = region)]
    region: String,

    /// Allow a deleted queue's name, and a second purge, without AWS's wait of 60 seconds
    #[arg(long)]
    no_cooldowns: bool,

    /// Create a missing queue when it is looked up, sent to or received from
    #[arg(long)]
    auto_create: bool,

    /// Take any account in a queue's URL, and unknown attributes in CreateQueue, as ElasticMQ does
    #[arg(long)]
    lenient: bool,

    /// Behave as untidily as AWS does: partial receives, latency, lagging counts, duplicates and more
    #[arg(long)]
    pub(crate) like_aws: bool,

    /// Make injected faults the same on every run
    #[arg(long)]
    seed: Option<u64>,

    /// Take messages of any size or number of attributes, and receives that ask for too much
    #[arg(long, help_heading = "Limits")]
    relaxed_limits: bool,

    /// The memory for queues and messages [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_stored_bytes: Option<usize>,

    /// The largest request body [default: 8MiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_request_bytes: Option<usize>,

    /// The memory for requests and responses on their way [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_buffered_bytes: Option<usize>,

    /// The most open connections [default: 20000]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_connections: Option<NonZeroUsize>,

    /// The most queues, up to 500000 [default: 100000]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_queues: Option<NonZeroUsize>,

    /// The most connections to the database, beside one to listen on [default: 10]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_database_connections: Option<NonZeroUsize>,

    /// The time that a client has to send a request [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Limits")]
    request_timeout: Option<Duration>,
}

#[derive(Subcommand)]
pub(crate) enum Task {
    /// Copy a data folder, whether or not its broker is running
    Backup {
        /// The data folder
        #[arg(long, value_name = "DIR", env = "SQS_BROKER_DATA_DIR")]
        from: PathBuf,
        /// A folder to create, or that of an earlier backup to replace
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
    },
    /// Copy a stopped broker's data folder into a database, whole or not at all
    Migrate {
        /// The data folder, which keeps what it has
        #[arg(long, value_name = "DIR")]
        from: PathBuf,
        /// The database
        #[arg(long, value_name = "URL", env = "SQS_BROKER_DATABASE_URL", hide_env_values = true)]
        to: String,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Options {
    pub(crate) fn builder(&self) -> BrokerBuilder {
        let mut builder = Broker::builder()
            .account(self.account)
            .region(&self.region)
            .cooldowns(!self.no_cooldowns)
            .auto_create(self.auto_create)
            .lenient(self.lenient)
            .limits(self.limits());
        builder = self.database_listen_url.iter().fold(builder, BrokerBuilder::database_listen_url);
        builder = self.public_url.as_deref().into_iter().fold(builder, BrokerBuilder::public_url);
        builder = self.allow_origin.iter().fold(builder, |builder, it| builder.allow_origin(it));
        builder = self.seed.into_iter().fold(builder, BrokerBuilder::seed);
        self.access_keys
            .iter()
            .fold(builder, |builder, (id, secret)| builder.access_key(id, secret))
    }

    fn limits(&self) -> Limits {
        let counts: [(_, fn(_, _) -> _); 6] = [
            (self.max_stored_bytes, Limits::max_stored_bytes),
            (self.max_request_bytes, Limits::max_request_bytes),
            (self.max_buffered_bytes, Limits::max_buffered_bytes),
            (self.max_connections.map(usize::from), Limits::max_connections),
            (self.max_queues.map(usize::from), Limits::max_queues),
            (self.max_database_connections.map(usize::from), Limits::max_database_connections),
        ];
        let limits = Limits::new().relaxed(self.relaxed_limits);
        let limits = self.request_timeout.into_iter().fold(limits, Limits::request_timeout);
        counts.into_iter().fold(limits, |limits, (given, set)| given.into_iter().fold(limits, set))
    }
}

/// Gives a flag its variable, and lets a switch take a value so that it can be turned off again.
fn with_variable(flag: Arg) -> Arg {
    let Some(name) = flag.get_long() else { return flag };
    let variable = format!("SQS_BROKER_{name}").to_uppercase().replace('-', "_");
    // Kubernetes sets SQS_BROKER_PORT=tcp://… in every pod beside a service named sqs-broker.
    let is_a_link = std::env::var(&variable).is_ok_and(|value| value.starts_with("tcp://"));
    let flag = if is_a_link { flag } else { flag.env(variable) };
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
    let is_base = |url: Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && !text.contains(['?', '#'])
            && url.authority().is_some_and(|it| it == "*" || !it.as_str().contains('*'))
    };
    (text.parse().is_ok_and(is_base).then(|| text.to_owned()))
        .ok_or("expected a scheme, a host and perhaps a path, such as https://example.com/sqs")
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_origin =
        |url: Uri| url.scheme().is_some() && url.path() == "/" && !text.contains(['?', '#', '*']);
    (text == "*" || text.parse().is_ok_and(is_origin))
        .then(|| text.to_owned())
        .ok_or("expected * or an origin with no path, such as http://localhost:3000")
}

pub(crate) fn account(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|_| is_account(text)).ok_or("expected twelve digits")
}

fn region(text: &str) -> Result<String, &'static str> {
    let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=32).contains(&text.len()) && text.bytes().all(is_legal) {
        Ok(text.to_owned())
    } else {
        Err("expected a name such as eu-west-1")
    }
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 512MiB")
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or("expected a time such as 30s")
}

/// Reads `ID:SECRET`.
pub(crate) fn access_key(text: &str) -> Option<(String, String)> {
    let (id, secret) = text.trim().split_once(':')?;
    (!id.is_empty() && !id.contains('/') && !secret.is_empty()).then(|| (id.into(), secret.into()))
}

/// Unlike clap's own parsers, it does not quote what it refuses.
#[derive(Clone)]
struct AccessKeyParser;

impl TypedValueParser for AccessKeyParser {
    type Value = (String, String);

    fn parse_ref(
        &self,
        _: &Command,
        _: Option<&Arg>,
        text: &OsStr,
    ) -> clap::error::Result<Self::Value> {
        let refusal =
            || clap::Error::raw(ErrorKind::InvalidValue, "access keys have the form ID:SECRET\n");
        text.to_str().and_then(access_key).ok_or_else(refusal)
    }
}
