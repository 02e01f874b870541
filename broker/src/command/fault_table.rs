//! The `[faults]` table of the configuration file.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::Faults;
use serde::Deserialize;

/// Each key sets one of [`Faults`].
#[derive(Default, Deserialize, derive_more::Debug)]
#[debug("FaultTable")]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FaultTable {
    duplicates: Option<Chance>,
    reordering: Option<Chance>,
    throttling: Option<Chance>,
    #[serde(alias = "server_errors")]
    server_errors: Option<Chance>,
    #[serde(alias = "lost_responses")]
    lost_responses: Option<Chance>,
    #[serde(alias = "failed_entries")]
    failed_entries: Option<Chance>,
    latency: Option<Latency>,
    #[serde(alias = "lingering_polls")]
    lingering_polls: Option<bool>,
    #[serde(alias = "partial_receives")]
    partial_receives: Option<Chance>,
    #[serde(alias = "new_queue_delay")]
    new_queue_delay: Option<Span>,
    #[serde(alias = "deleted_queue_delay")]
    deleted_queue_delay: Option<Span>,
    #[serde(alias = "count_lag")]
    count_lag: Option<Span>,
    #[serde(alias = "rate_limits")]
    rate_limits: Option<bool>,
    denials: Option<Chance>,
    #[serde(alias = "clock_skew")]
    clock_skew: Option<Span>,
}

impl FaultTable {
    /// `faults`, with the values that the table gives in place of its own.
    pub fn over(&self, mut faults: Faults) -> Faults {
        macro_rules! set {
            ($($key:ident),+) => {$(
                if let Some(value) = self.$key {
                    faults = faults.$key(value.into());
                }
            )+};
        }
        set!(duplicates, reordering, throttling, server_errors, lost_responses, failed_entries);
        set!(latency, lingering_polls, partial_receives, new_queue_delay, deleted_queue_delay);
        set!(count_lag, rate_limits, denials, clock_skew);
        faults
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Chance(f64);

impl TryFrom<f64> for Chance {
    type Error = &'static str;

    fn try_from(chance: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&chance).then_some(Self(chance)).ok_or("expected a chance from 0 to 1")
    }
}

impl From<Chance> for f64 {
    fn from(Chance(chance): Chance) -> Self {
        chance
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Span(Duration);

impl TryFrom<toml::Value> for Span {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let span = value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        span.map(Self).ok_or(r#"expected a time such as "1500ms" or "0s""#)
    }
}

impl From<Span> for Duration {
    fn from(Span(span): Span) -> Self {
        span
    }
}

/// The least and the most.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Latency(Duration, Duration);

impl TryFrom<String> for Latency {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (least, most) = text.split_once("..").unwrap_or((&text, &text));
        match (humantime::parse_duration(least), humantime::parse_duration(most)) {
            (Ok(least), Ok(most)) if least <= most => Ok(Self(least, most)),
            _ => Err(r#"expected a time such as "10ms", or a range such as "5ms..50ms""#),
        }
    }
}

impl From<Latency> for RangeInclusive<Duration> {
    fn from(Latency(least, most): Latency) -> Self {
        least..=most
    }
}
