//! Settings and bodies, which cross as JSON.

use std::time::Duration;

use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::errors::invalid;

pub(crate) fn read<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let mut json = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let text = error.to_string();
        invalid(text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem))
    })
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) struct Seconds(pub(crate) Duration);

impl TryFrom<serde_json::Value> for Seconds {
    type Error = &'static str;

    /// The bound keeps sums of times from overflowing.
    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let seconds = value.as_f64().unwrap_or(f64::NAN);
        let span = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds < 1e12);
        span.map(Self).ok_or("expected a finite number of seconds, and no negative one")
    }
}

impl From<Seconds> for Duration {
    fn from(Seconds(span): Seconds) -> Self {
        span
    }
}

/// Calls the builder's setter of each name, with the field of that name if `settings` has it.
macro_rules! set {
    ($builder:ident, $settings:ident: $($name:ident),+) => {$(
        if let Some(value) = $settings.$name.clone() {
            $builder = $builder.$name(value.into());
        }
    )+};
}

/// The same for setters that take any text, and for those that take a name and a value.
macro_rules! set_each {
    ($builder:ident: $($setter:ident($($part:ident),+) in $values:expr),+) => {$(
        #[allow(unused_parens)]
        for ($($part),+) in $values {
            $builder = $builder.$setter($($part),+);
        }
    )+};
}

pub(crate) use {set, set_each};
