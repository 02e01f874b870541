//! The tags of a queue.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::name::QueueName;
use crate::model::text::is_allowed;

const MAX_TAGS: usize = 50;

pub(crate) type Tags = BTreeMap<String, String>;

/// Adds tags, overwriting equal keys.
pub(crate) fn merge(
    tags: &mut Tags,
    added: Vec<(String, String)>,
    queue: &QueueName,
) -> Result<()> {
    for (key, value) in added {
        if key.is_empty() || !is_tag_text(&key, 128) {
            return Err(invalid("key", &key, "1 to 128"));
        }
        if !is_tag_text(&value, 256) {
            return Err(invalid("value", &value, "0 to 256"));
        }
        tags.insert(key, value);
    }
    if tags.len() > MAX_TAGS {
        return Err(Error::invalid(format!("Too many tags added for queue {queue}.")));
    }
    Ok(())
}

fn is_tag_text(text: &str, most_chars: usize) -> bool {
    let is_legal = |c: char| c.is_alphanumeric() || c.is_whitespace() || "_.:/=+-@".contains(c);
    let is_reserved = text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"));
    // Some whitespace, such as a form feed, cannot be written in XML.
    let is_text = text.chars().all(|c| is_legal(c) && is_allowed(c));
    text.chars().count() <= most_chars && is_text && !is_reserved
}

fn invalid(part: &str, text: &str, length: &str) -> Error {
    Error::invalid(format!(
        "The tag {part} '{text}' is invalid. It must be {length} letters, digits, spaces or \
         characters of _.:/=+-@ and must not start with 'aws:'."
    ))
}
