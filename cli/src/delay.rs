//! The arguments that say when a request is to run.

use std::time::{Duration, SystemTime};

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

#[derive(Debug, clap::Args)]
pub(crate) struct Delay {
    /// Have it run after this time, such as 90s or 2h, and 366days at most
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(crate) delay: Option<Duration>,
    /// Have it run at this time, such as 2030-01-31T09:00:00+01:00
    #[arg(long, value_name = "DATE", value_parser = parse_date, conflicts_with = "delay")]
    pub(crate) at: Option<SystemTime>,
}

fn parse_date(text: &str) -> Result<SystemTime, String> {
    OffsetDateTime::parse(text, &Rfc3339).map(SystemTime::from).map_err(|error| {
        format!(
            "{error}; expected a date, a time and a zone, as in 2030-01-31T09:00:00Z or …+01:00"
        )
    })
}
