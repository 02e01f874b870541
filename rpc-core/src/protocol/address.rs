//! Queue URLs and virtual queue addresses.

use std::sync::Arc;

use super::attribute::Attribute;
use super::limits::is_fifo_id;
use super::message::OutgoingMessage;

/// How the names of reply queues start, unless the user chooses otherwise.
pub const REPLY_QUEUE_PREFIX: &str = "rpc-reply-";

/// Splits an address into the queue to send to and the name of a virtual queue on it.
pub fn split_address(address: &str) -> (&str, Option<&str>) {
    match address.split_once('#') {
        Some((queue, name)) => (queue, Some(name)),
        None => (address, None),
    }
}

/// Readies `message` for a plain or virtual address, and gives the queue to send it to.
///
/// A FIFO queue needs a group and a deduplication id: `id` serves as both, where SQS accepts it.
pub fn address_to(
    message: &mut OutgoingMessage,
    address: &Arc<str>,
    id: &str,
    new_id: impl FnOnce() -> Arc<str>,
) -> Arc<str> {
    let (queue, virtual_queue) = split_address(address);
    if is_fifo(queue) {
        let id = if is_fifo_id(id) { id.to_owned() } else { new_id().to_string() };
        message.group_id.get_or_insert_with(|| id.clone());
        message.deduplication_id = Some(id);
    }
    let Some(name) = virtual_queue else { return address.clone() };
    Attribute::VirtualQueue.set(message, name);
    queue.into()
}

pub fn queue_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

/// Whether this name or URL is that of a FIFO queue.
pub fn is_fifo(queue: &str) -> bool {
    queue.ends_with(".fifo")
}

/// Whether SQS accepts `name` as the name of a queue.
pub fn is_queue_name(name: &str) -> bool {
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    !stem.is_empty() && name.len() <= 80 && stem.bytes().all(allowed)
}

/// The part of a queue URL that SQS goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueuePath<'a> {
    /// The owner. `None` for a bare name, which means the account of whoever uses it.
    pub account: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> QueuePath<'a> {
    /// Reads `scheme://host/account/name` or a bare name.
    ///
    /// Nothing looser passes, so that SQS cannot read a URL as another queue than we do.
    pub fn parse(queue: &'a str) -> Option<Self> {
        let Some(rest) = queue.strip_prefix("https://").or_else(|| queue.strip_prefix("http://"))
        else {
            return is_queue_name(queue).then_some(Self { account: None, name: queue });
        };
        let (host, path) = rest.split_once('/')?;
        let (account, name) = path.split_once('/')?;
        let plain = !host.is_empty()
            && !host.bytes().any(|byte| matches!(byte, b'?' | b'#' | b'\\'))
            && account.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (plain && is_queue_name(name)).then_some(Self { account: Some(account), name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_urls_and_names_parse() {
        assert_eq!(
            QueuePath::parse("https://sqs.eu-west-1.amazonaws.com/123/jobs.fifo"),
            Some(QueuePath { account: Some("123"), name: "jobs.fifo" })
        );
        assert_eq!(QueuePath::parse("jobs"), Some(QueuePath { account: None, name: "jobs" }));
        for odd in ["", "a b", "http://h/1/a/../b", "http://h?/1/a", "http://h/1/a?b", "http://h/a"]
        {
            assert_eq!(QueuePath::parse(odd), None, "{odd}");
        }
    }
}
