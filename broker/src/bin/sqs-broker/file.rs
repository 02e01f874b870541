//! From the configuration file's bytes to its keys, in either format.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use toml::Table;

use crate::elasticmq;
use crate::options::Options;

const NOT_UTF_8: &str = "this is not UTF-8 text; save the file as UTF-8";

/// A `.conf` file is ElasticMQ's, and any other is our TOML.
pub(crate) fn read(path: &Path, flags: &Options) -> Result<Table> {
    let bytes = std::fs::read(path)?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), NOT_UTF_8);
    let toml = parse_toml(&text);
    if path.extension().is_none_or(|extension| extension != "conf") {
        ensure!(
            toml.is_ok() || !text.contains("include classpath"),
            "this looks like ElasticMQ's format, which is read from a file whose name ends in .conf"
        );
        return toml;
    }
    if let Ok(table) = toml
        && !table.iter().any(|(key, it)| elasticmq::is_its_key(key, it))
    {
        ensure!(
            table.is_empty(),
            "this has none of ElasticMQ's keys; if it is TOML, end its name in .toml"
        );
        return Ok(table);
    }
    ensure!(encoding == encoding_rs::UTF_8, NOT_UTF_8);
    elasticmq::translate(path, &text, flags.data_dir.is_some() || flags.database_url.is_some())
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
