//! HOCON, read as leniently as ElasticMQ reads it. A key that nobody takes is warned of.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

use super::hocon;
use super::properties::Properties;

pub(super) struct Section<'a> {
    properties: &'a Properties,
    /// Its keys from the top, each with a dot after it.
    place: String,
    left: Map<String, Value>,
}

impl<'a> Section<'a> {
    pub(super) fn read(text: &str, properties: &'a Properties) -> Result<Self> {
        let file = properties.file.as_deref().map(|path| (path, text));
        let written = hocon::load(file, &properties.overrides)?;
        let left = hocon::resolve(&written, &|name| properties.variable(name))?;
        Ok(Self { properties, place: String::new(), left })
    }

    pub(super) fn keys(&self) -> Vec<String> {
        self.left.keys().cloned().collect()
    }

    pub(super) fn warn(&self, key: &str, what: impl Display) {
        tracing::warn!("{}: {}{key}: {what}", self.properties.origin(), self.place);
    }

    /// Whether the key was there.
    pub(super) fn discard(&mut self, key: &str) -> bool {
        self.take(key).is_some()
    }

    pub(super) fn finish(self) {
        for key in self.left.keys() {
            self.warn(key, "ignored, since ElasticMQ has no such key");
        }
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        self.left.remove(key).filter(|value| !value.is_null())
    }

    pub(super) fn expected(&self, key: &str, what: &str) -> anyhow::Error {
        anyhow!("{}{key}: expected {what}", self.place)
    }

    /// Empty if it is not there.
    pub(super) fn section(&mut self, key: &str) -> Result<Self> {
        let left = match self.take(key) {
            Some(Value::Object(members)) => members,
            None => Map::new(),
            Some(_) => return Err(self.expected(key, "a section in braces")),
        };
        Ok(Self { properties: self.properties, place: format!("{}{key}.", self.place), left })
    }

    pub(super) fn text(&mut self, key: &str) -> Result<Option<String>> {
        Ok(match self.take(key) {
            None => None,
            Some(Value::String(text)) => Some(text),
            Some(_) => {
                bail!(self.expected(key, "one value (a name with a dot in it needs quotes)"))
            }
        })
    }

    fn parsed<T>(
        &mut self,
        key: &str,
        what: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let text = self.text(key)?;
        text.map(|text| parse(text.trim()).ok_or_else(|| self.expected(key, what))).transpose()
    }

    pub(super) fn number<T: FromStr>(&mut self, key: &str, what: &str) -> Result<Option<T>> {
        self.parsed(key, what, |text| text.parse().ok())
    }

    pub(super) fn switch(&mut self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, "true or false", |text| match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    pub(super) fn time(&mut self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, "a time such as 10 seconds", hocon::time)
    }
}
