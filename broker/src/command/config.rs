//! The configuration file. Its plain keys go through the same parser as the flags.

use std::error::Error as _;
use std::ffi::OsString;
use std::path::Path;

use crate::{Broker, BrokerBuilder, Faults, Forwards};
use anyhow::{Context, Result, anyhow, bail};
use clap::{Command, CommandFactory, FromArgMatches};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::declared::{self, DeclaredQueue};
use super::elasticmq::Properties;
use super::fault_table::FaultTable;
use super::file;
use super::identities::{self, KeyHolder};
use super::options::Options;

pub(crate) struct Config {
    pub(crate) options: Options,
    /// Where the queues are declared, for messages.
    origin: String,
    queues: Vec<DeclaredQueue>,
    identities: Vec<KeyHolder>,
    forwards: Forwards,
    faults: FaultTable,
}

impl Config {
    /// Adds the file and the `-D` arguments, if any, beneath the flags and variables.
    pub(crate) fn load(options: Options, arguments: &[OsString]) -> Result<Self> {
        let properties = Properties::new(&options)?;
        Self::read(&properties, &options, arguments).with_context(|| properties.origin())
    }

    fn read(properties: &Properties, flags: &Options, arguments: &[OsString]) -> Result<Self> {
        let mut table = file::read(properties, flags)?;
        let queues: Vec<_> = take(&mut table, "queues")?;
        let identities: Vec<_> = take(&mut table, "identities")?;
        let faults = take(&mut table, "faults")?;
        let mut command = Options::command();
        for (key, value) in table {
            command = with_default(command, &key.replace('_', "-"), value).context(key)?;
        }
        let options = Options::from_arg_matches(&command.get_matches_from(arguments))?;
        let folder = properties.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        Ok(Self {
            origin: properties.origin(),
            identities: identities::read(&identities, folder, &options)?,
            forwards: declared::forwards(&queues, options.account)?,
            options,
            queues,
            faults,
        })
    }

    pub(crate) fn builder(&self) -> BrokerBuilder {
        let builder = self.options.builder().forwards(self.forwards.clone());
        self.identities.iter().fold(builder, |builder, KeyHolder { identity, key, .. }| {
            builder.identity(identity.clone(), &key.0, &key.1)
        })
    }

    /// There is no STS to ask for them.
    pub(crate) fn log_senders(&self, broker: &Broker) {
        for KeyHolder { name, identity, .. } in &self.identities {
            tracing::info!(
                "the identity {name} sends as {}",
                broker.transport_as(identity).sender()
            );
        }
    }

    pub(crate) async fn declare_queues(&self, broker: &Broker) -> Result<()> {
        declared::declare(&self.queues, self.options.account, broker)
            .await
            .with_context(|| self.origin.clone())
    }

    pub(crate) fn faults(&self) -> Faults {
        self.faults.over(if self.options.like_aws { Faults::like_aws() } else { Faults::new() })
    }
}

fn take<T: DeserializeOwned + Default>(table: &mut Table, key: &str) -> Result<T> {
    let Some(value) = table.remove(key) else { return Ok(T::default()) };
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = format!("{key}.{}", error.path()).replace(".[", "[");
        anyhow!("{}: {}", place.trim_end_matches('.'), error.inner().message())
    })
}

/// Makes the file's value the default of a flag, once that flag has accepted it.
fn with_default(command: Command, key: &str, value: Value) -> Result<Command> {
    let keys = || command.get_arguments().filter(|flag| flag.get_id() != "config");
    let Some(flag) = keys().find(|flag| flag.get_long() == Some(key)) else {
        let known: Vec<_> = keys().filter_map(|flag| flag.get_long()).collect();
        bail!("unknown key; the keys are {}, queues, identities and faults", known.join(", "));
    };
    let as_text = |value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let values: Vec<_> = match value {
        Value::Array(values) => values.into_iter().map(as_text).collect(),
        Value::Table(_) => bail!("expected a value, not a table"),
        single => vec![as_text(single)],
    };
    let arguments = values.iter().map(|value| format!("--{key}={value}"));
    if let Err(error) = command.clone().no_binary_name(true).try_get_matches_from(arguments) {
        let shown = error.to_string();
        let summary = shown.lines().next().unwrap_or_default().trim_start_matches("error: ");
        bail!("{}", error.source().map_or(summary.to_owned(), ToString::to_string));
    }
    let id = flag.get_id().clone();
    Ok(command.mut_arg(id, |flag| flag.default_values(values)))
}
