//! From the configuration file's text to its keys, in either format.

use anyhow::{Result, anyhow, ensure};
use toml::Table;

use super::elasticmq::{self, Properties};
use super::options::Options;
use super::text;

const MAX_TOML_MIB: usize = 64;

/// A `.conf` file is ElasticMQ's, as is one that `-D` names. Any other is our TOML.
pub(crate) fn read(properties: &Properties, flags: &Options) -> Result<Table> {
    let text = match &properties.file {
        None => String::new(),
        Some(path) if properties.has_named_file || text::has_ending(path, ".conf") => {
            text::read(path, elasticmq::MAX_TEXT_MIB)?
        }
        Some(path) => return ours(&text::read(path, MAX_TOML_MIB)?, properties),
    };
    if let Ok(table) = parse_toml(&text)
        && !table.iter().any(|(key, it)| elasticmq::is_its_key(key, it))
    {
        ensure!(table.is_empty(), elasticmq::NOT_ITS_FORMAT);
        if properties.overrides.is_empty() {
            return Ok(table);
        }
    }
    elasticmq::translate(
        &text,
        properties,
        flags.data_dir.is_some() || flags.database_url.is_some(),
    )
}

fn ours(text: &str, properties: &Properties) -> Result<Table> {
    let toml = parse_toml(text);
    ensure!(
        toml.is_ok() || !text.contains("include classpath"),
        "this looks like ElasticMQ's format, which is read from a file whose name ends in .conf"
    );
    ensure!(
        properties.overrides.is_empty(),
        "-D is for ElasticMQ's keys, and cannot override TOML; use a flag"
    );
    toml
}

fn parse_toml(text: &str) -> Result<Table> {
    // The error's own display quotes the line, which may hold a secret key.
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        let is_key =
            |text: &&str| text.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c));
        let key = line_start.split_once('=').map(|(key, _)| key.trim()).filter(is_key);
        let key = key.map(|key| format!("{key}: "));
        let line = before.split('\n').count();
        anyhow!("line {line}: {}{}", key.unwrap_or_default(), error.message())
    })
}
