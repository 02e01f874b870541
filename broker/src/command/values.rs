//! Values that queues and identities both have in the configuration file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::options::account;

/// Twelve digits, with or without quotes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct AccountId(pub(crate) u64);

impl TryFrom<toml::Value> for AccountId {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        account(&as_text(&value)).map(Self)
    }
}

/// SQS takes only text, but a file is easier to write with numbers, booleans and tables.
pub(crate) fn as_texts(table: &BTreeMap<String, toml::Value>) -> BTreeMap<&str, String> {
    table.iter().map(|(key, value)| (key.as_str(), as_text(value))).collect()
}

/// Why the broker has refused a value, without SQS's code for that.
pub(crate) fn its_text(error: crate::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{}", error.message())
}

fn as_text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Datetime(time) => time.to_string(),
        other => json!(other).to_string(),
    }
}
