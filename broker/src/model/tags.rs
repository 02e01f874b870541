//! The tags of a queue.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::text::is_allowed;

const MAX_TAGS: usize = 50;

pub(crate) type Tags = BTreeMap<String, String>;

/// Adds tags, overwriting equal keys.
pub(crate) fn merge(tags: &mut Tags, added: Vec<(String, String)>, queue: &str) -> Result<()> {
    for (key, value) in added {
        check_key_length(&key)?;
        if value.chars().count() > 256 {
            return Err(Error::invalid(
                "Tag values must be between 0 and 256 characters in length.",
            ));
        }
        if is_reserved(&key) {
            return Err(Error::invalid(
                "Caller is an end user and not allowed to mutate system tags",
            ));
        }
        check_text("key", &key).and(check_text("value", &value))?;
        tags.insert(key, value);
    }
    if tags.len() > MAX_TAGS {
        return Err(Error::invalid(format!("Too many tags added for queue {queue}.")));
    }
    Ok(())
}

pub(crate) fn check_key_length(key: &str) -> Result<()> {
    match key.chars().count() {
        1..=128 => Ok(()),
        _ => Err(Error::invalid("Tag keys must be between 1 and 128 characters in length.")),
    }
}

fn is_reserved(text: &str) -> bool {
    text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"))
}

fn check_text(part: &str, text: &str) -> Result<()> {
    let is_legal = |c: char| c.is_alphanumeric() || c.is_whitespace() || "_.:/=+-@".contains(c);
    // Some whitespace, such as a form feed, cannot be written in XML.
    if text.chars().all(|c| is_legal(c) && is_allowed(c)) && !is_reserved(text) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "The tag {part} '{text}' is invalid. It must be letters, digits, spaces or characters of \
         _.:/=+-@ and must not start with 'aws:'."
    )))
}
