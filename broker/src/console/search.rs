//! Finding the messages in a queue that have some text in them.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::backend::{Backend, Peek};
use crate::error::Result;
use crate::model::definition::Definition;
use crate::model::message::Message;
use crate::model::message_attributes::Value;
use crate::model::receipt::Key;

/// One look stops after so much, and says where the next can go on.
const MAX_MESSAGES: usize = 2000;
const MAX_BYTES: usize = 16 << 20;
const AT_ONCE: usize = 50;

/// What one look at a part of a queue found.
pub(super) struct Look {
    /// With the messages that match, and no others.
    pub(super) found: Peek,
    /// How many messages were searched.
    pub(super) searched: usize,
    /// Where the next look goes on. At the end of the queue, later arrivals will start there.
    pub(super) resume: Key,
    pub(super) is_at_end: bool,
}

/// Looks for up to `most` messages from this key on. With no text, every message matches.
pub(super) async fn look(
    backend: &dyn Backend,
    queue: &Definition,
    from: Key,
    text: &str,
    most: usize,
) -> Result<Look> {
    let (text, mut messages) = (folded(text), Vec::new());
    let at_once = if text.is_empty() { AT_ONCE.min(most + 1) } else { AT_ONCE };
    let (mut resume, mut searched, mut bytes) = (from, 0, 0);
    loop {
        let mut peek = backend.peek(queue, resume, at_once).await?;
        let mut is_at_end = peek.messages.len() < at_once;
        for (key, message) in peek.messages.drain(..) {
            if messages.len() == most {
                is_at_end = false;
                break;
            }
            (resume, searched) = (key + 1, searched + 1);
            bytes += message.content.footprint();
            if text.is_empty() || mentions(&message, &text) {
                messages.push((key, message));
            }
        }
        if is_at_end || messages.len() == most || searched >= MAX_MESSAGES || bytes >= MAX_BYTES {
            return Ok(Look { found: Peek { messages, ..peek }, searched, resume, is_at_end });
        }
    }
}

/// Covers each text that the console shows of a message. An attribute's type is left out, or
/// "string" would match nearly all.
fn mentions(message: &Message, text: &str) -> bool {
    let has = |part: &str| folded(part).contains(text);
    let extras = message.content.extras();
    let ids = [&extras.group, &extras.deduplication_id, &extras.trace_header, &extras.sender];
    has(&message.content.body)
        || has(&message.id.to_string())
        || ids.into_iter().flatten().any(|id| has(id))
        || extras.source.as_ref().is_some_and(|source| has(source.path()))
        || extras.attributes.iter().any(|attribute| {
            has(&attribute.name)
                || match &attribute.value {
                    Value::Text(value) => has(value),
                    Value::Binary(bytes) => {
                        has(&BASE64_STANDARD.encode(bytes)) || has(&String::from_utf8_lossy(bytes))
                    }
                }
        })
}

/// Text without its case and layout. What is copied from the console has JSON indented, and a
/// search field turns line breaks into spaces.
fn folded(text: &str) -> String {
    const JSON_MARKS: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    let mut folded = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !(folded.is_empty() || folded.ends_with(JSON_MARKS) || word.starts_with(JSON_MARKS)) {
            folded.push(' ');
        }
        folded.push_str(word);
    }
    // How a sigma is lowered depends on whether its word goes on.
    folded.to_lowercase().replace('ς', "σ")
}
