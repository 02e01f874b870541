//! The operators of a statement's `Condition`.

use std::cmp::Ordering;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ipnet::IpNet;
use time::format_description::well_known::Iso8601;
use time::{Date, OffsetDateTime};

use super::document::Json;
use super::pattern::{Keys, Pattern};

/// One operator on one key.
#[derive(Clone, Debug)]
pub(super) struct Condition {
    /// In lower case.
    key: Box<str>,
    test: Test,
    is_negated: bool,
    /// Whether each of the request's values must pass, and not just one. It then passes with none.
    is_for_all: bool,
    if_exists: bool,
}

/// Each has the values that are listed, of which one must match.
#[derive(Clone, Debug)]
enum Test {
    Equals(Vec<Pattern>),
    EqualsIgnoreCase(Vec<Pattern>),
    Like(Vec<Pattern>),
    Arn(Vec<Pattern>),
    Compare { read: fn(&str) -> Option<f64>, passes: fn(Ordering) -> bool, to: Vec<f64> },
    Binary(Vec<Vec<u8>>),
    Address(Vec<IpNet>),
    Null(Vec<bool>),
}

impl Condition {
    /// Reads a statement's whole `Condition`.
    pub(super) fn read_all(block: &Json, has_variables: bool) -> Result<Vec<Self>, String> {
        let mut conditions = Vec::new();
        for (operator, keys) in block.distinct_members()? {
            let place = |problem| format!("{operator}: {problem}");
            // Or an unknown operator with no key would pass.
            Self::read(operator, "", &Json::List(Vec::new()), has_variables).map_err(place)?;
            for (key, values) in keys.distinct_members().map_err(place)? {
                conditions.push(Self::read(operator, key, values, has_variables).map_err(place)?);
            }
        }
        Ok(conditions)
    }

    fn read(operator: &str, key: &str, values: &Json, has_variables: bool) -> Result<Self, String> {
        let (set, name) =
            operator.split_once(':').map_or((None, operator), |(set, it)| (Some(set), it));
        let (name, if_exists) =
            name.strip_suffix("IfExists").map_or((name, false), |it| (it, true));
        let is_negated = name.contains("Not");
        let unknown = || "no such operator".to_owned();
        let patterns = || {
            values.each(|text| match has_variables {
                true => Pattern::with_variables(text, 0),
                false => Ok(Pattern::plain(text)),
            })
        };
        let booleans =
            || each_as("true or false", values, |it| it.to_ascii_lowercase().parse().ok());
        let compare = |how, what, read: fn(&str) -> Option<f64>| {
            let passes = match how {
                "Equals" | "NotEquals" => Ordering::is_eq,
                "LessThan" => Ordering::is_lt,
                "LessThanEquals" => Ordering::is_le,
                "GreaterThan" => Ordering::is_gt,
                "GreaterThanEquals" => Ordering::is_ge,
                _ => return Err(unknown()),
            };
            Ok(Test::Compare { read, passes, to: each_as(what, values, read)? })
        };
        let test = match name {
            "StringEquals" | "StringNotEquals" => Test::Equals(patterns()?),
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" => {
                Test::EqualsIgnoreCase(patterns()?)
            }
            "StringLike" | "StringNotLike" => Test::Like(patterns()?),
            "ArnEquals" | "ArnNotEquals" | "ArnLike" | "ArnNotLike" => Test::Arn(patterns()?),
            "Bool" => booleans().and(patterns()).map(Test::EqualsIgnoreCase)?,
            "BinaryEquals" => {
                Test::Binary(each_as("base64", values, |it| BASE64_STANDARD.decode(it).ok())?)
            }
            "IpAddress" | "NotIpAddress" => {
                Test::Address(each_as("an IP address or range", values, network)?)
            }
            "Null" if !if_exists => Test::Null(booleans()?),
            _ if let Some(how) = name.strip_prefix("Numeric") => compare(how, "a number", number)?,
            _ if let Some(how) = name.strip_prefix("Date") => compare(how, "a date", seconds)?,
            _ => return Err(unknown()),
        };
        let is_for_all = match set {
            None => is_negated,
            Some("ForAllValues") => true,
            Some("ForAnyValue") => false,
            Some(_) => return Err(unknown()),
        };
        Ok(Self { key: key.to_lowercase().into(), test, is_negated, is_for_all, if_exists })
    }

    pub(super) fn holds(&self, keys: Keys<'_>) -> bool {
        let values = keys(&self.key);
        let passes = |value: &String| self.test.matches(value, keys) != self.is_negated;
        match &self.test {
            Test::Null(listed) => listed.contains(&values.is_empty()),
            _ if self.if_exists && values.is_empty() => true,
            _ if self.is_for_all => values.iter().all(passes),
            _ => values.iter().any(passes),
        }
    }
}

impl Test {
    fn matches(&self, value: &str, keys: Keys<'_>) -> bool {
        match self {
            Self::Equals(listed) => {
                listed.iter().filter_map(|it| it.text(keys)).any(|it| it == value)
            }
            Self::EqualsIgnoreCase(listed) => (listed.iter().filter_map(|it| it.text(keys)))
                .any(|it| it.to_lowercase() == value.to_lowercase()),
            Self::Like(listed) => listed.iter().any(|it| it.matches(value, keys)),
            Self::Arn(listed) => listed.iter().any(|it| it.matches_arn(value, keys)),
            Self::Compare { read, passes, to } => read(value)
                .is_some_and(|value| to.iter().any(|it| value.partial_cmp(it).is_some_and(passes))),
            Self::Binary(listed) => listed.iter().any(|it| it == value.as_bytes()),
            Self::Address(listed) => (value.parse::<IpAddr>())
                .is_ok_and(|address| listed.iter().any(|it| it.contains(&address))),
            Self::Null(_) => false,
        }
    }
}

fn each_as<T>(what: &str, values: &Json, read: fn(&str) -> Option<T>) -> Result<Vec<T>, String> {
    values.each(|text| read(text).ok_or_else(|| format!("{text:?} is not {what}")))
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Since 1970, of a time in ISO 8601 or in seconds.
fn seconds(text: &str) -> Option<f64> {
    number(text).or_else(|| {
        let day = || Date::parse(text, &Iso8601::DEFAULT).ok().filter(|_| !text.contains('T'));
        let time = OffsetDateTime::parse(text, &Iso8601::DEFAULT).ok();
        let time = time.or_else(|| Some(day()?.midnight().assume_utc()))?;
        Some((time - OffsetDateTime::UNIX_EPOCH).as_seconds_f64())
    })
}

fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}
