//! What SQS accepts.

use std::time::Duration;

use super::message::{OutgoingMessage, ReceivedMessage};

/// Entries in one batch, and messages in one receive.
pub const MAX_BATCH_ENTRIES: usize = 10;
/// Bytes in one message, and in all messages of a batch.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// No queue's `MaximumMessageSize` can be less.
pub(crate) const ALWAYS_FITS_BYTES: usize = 1024;
pub const MAX_POLL_WAIT: Duration = Duration::from_secs(20);
/// How long a message can be hidden as it is sent.
pub const MAX_MESSAGE_DELAY: Duration = Duration::from_mins(15);
/// How long one delivery can stay invisible in all.
pub const MAX_INVISIBILITY: Duration = Duration::from_secs(12 * 60 * 60);
/// How long a queue can keep a message, and so the longest meaningful timeout.
pub const MAX_RETENTION: Duration = Duration::from_secs(14 * 24 * 60 * 60);
/// How long a queue of unknown age may be reported missing only because it is new. AWS asks for a
/// wait of one second. It is short, since a queue that really is missing is retried as long.
pub const NEW_QUEUE_DELAY: Duration = Duration::from_secs(2);
/// The same for a queue that we have just created, and so know to exist.
pub const CREATED_QUEUE_DELAY: Duration = Duration::from_secs(10);

/// Rounded up, since SQS takes nothing finer.
pub fn whole_seconds_in(span: Duration) -> Duration {
    Duration::from_secs(span.as_secs() + u64::from(span.subsec_nanos() > 0))
}

/// The bytes that one `String` attribute adds to a message.
pub(super) const fn attribute_size(name: &str, value_bytes: usize) -> usize {
    name.len() + "String".len() + value_bytes
}

/// The size of a message as SQS counts it.
pub fn message_size(message: &OutgoingMessage) -> usize {
    let attributes = message.attributes.iter();
    message.body.len()
        + attributes.map(|(name, value)| attribute_size(name, value.len())).sum::<usize>()
}

/// The text that a received message holds.
pub fn received_size(message: &ReceivedMessage) -> usize {
    message.body.len() + message.attributes.iter().map(|(_, value)| value.len()).sum::<usize>()
}

/// Checks a body or attribute value. The error completes a sentence that starts with its name.
pub fn check_text(text: &str) -> Result<(), String> {
    if text.is_empty() {
        return Err("is empty, which SQS forbids".to_owned());
    }
    // Every forbidden character starts with such a byte, and a scan without branches vectorises.
    if !text.bytes().fold(false, |suspect, byte| suspect | (byte < 0x20) | (byte == 0xef)) {
        return Ok(());
    }
    let allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    match text.chars().find(|&c| !allowed(c)) {
        Some(c) => Err(format!("contains U+{:04X}, which SQS forbids; escape it", u32::from(c))),
        None => Ok(()),
    }
}

/// Whether SQS accepts `id` as a group or deduplication id.
pub fn is_fifo_id(id: &str) -> bool {
    (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_checked_against_the_characters_that_sqs_allows() {
        assert_eq!(check_text("\t\r\n \u{7f}\u{fffd}\u{10000}"), Ok(()));
        for (text, named) in [("", "empty"), ("a\0", "U+0000"), ("\u{fffe}", "U+FFFE")] {
            assert!(check_text(text).unwrap_err().contains(named));
        }
    }
}
