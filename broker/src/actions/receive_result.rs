//! The result of `ReceiveMessage`: each message, with just the attributes that were asked for.

use std::fmt::Display;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::model::message::{Delivery, sequence_number};
use crate::model::message_attributes::{self, Digest, MessageAttribute, TRACE_HEADER, Value};
use crate::node::Node;

#[derive(Debug)]
pub(crate) struct Received {
    pub(crate) deliveries: Vec<Delivery>,
    pub(super) selection: Selection,
    pub(super) fifo: bool,
    pub(super) node: Arc<Node>,
}

const SYSTEM_ATTRIBUTES: [&str; 9] = [
    "SenderId",
    "SentTimestamp",
    "ApproximateReceiveCount",
    "ApproximateFirstReceiveTimestamp",
    "MessageGroupId",
    "MessageDeduplicationId",
    "SequenceNumber",
    TRACE_HEADER,
    "DeadLetterQueueSourceArn",
];

/// A name of 256 characters in bytes, and `.*`. A longer pattern matches nothing.
const LONGEST_PATTERN: usize = 4 * 256 + 2;

/// The attributes that a receive asked for. It is compact, because a parked poll holds on to it.
#[derive(Debug)]
pub(super) struct Selection {
    /// By their place in [`SYSTEM_ATTRIBUTES`].
    system: [bool; SYSTEM_ATTRIBUTES.len()],
    /// Names and patterns, separated by spaces, which no attribute's name has.
    user: String,
}

impl Selection {
    pub(super) fn new(system: impl Iterator<Item = String>, mut user: Vec<String>) -> Self {
        let mut chosen = [false; _];
        for asked in system {
            for (is_chosen, name) in chosen.iter_mut().zip(SYSTEM_ATTRIBUTES) {
                *is_chosen |= asked == "All" || asked == name;
            }
        }
        user.retain(|asked| asked.len() <= LONGEST_PATTERN && !asked.contains(' '));
        Self { system: chosen, user: user.join(" ") }
    }

    fn has_user(&self, name: &str) -> bool {
        self.user.split(' ').any(|asked| match asked.strip_suffix(".*") {
            Some(prefix) => name.starts_with(prefix),
            None => asked == "All" || asked == "*" || asked == name,
        })
    }
}

impl Serialize for Received {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        if !self.deliveries.is_empty() {
            let messages = self.deliveries.iter().map(|delivery| Shown { delivery, of: self });
            map.serialize_entry("Messages", &messages.collect::<Vec<_>>())?;
        }
        map.end()
    }
}

struct Shown<'a> {
    delivery: &'a Delivery,
    of: &'a Received,
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Delivery { receipt, message } = self.delivery;
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("MessageId", &message.id)?;
        map.serialize_entry("ReceiptHandle", &AsText(receipt))?;
        map.serialize_entry("MD5OfBody", &Hex(message.content.digest()))?;
        map.serialize_entry("Body", &message.content.body)?;

        if self.of.selection.system.contains(&true) {
            self.with_system_attributes(|values| {
                let all = SYSTEM_ATTRIBUTES.into_iter().zip(values).zip(self.of.selection.system);
                let chosen = all.filter_map(|((name, value), is_chosen)| {
                    Some((name, AsText(value.filter(|_| is_chosen)?)))
                });
                match chosen.clone().next() {
                    Some(_) => map.serialize_entry("Attributes", &AsMap(chosen)),
                    None => Ok(()),
                }
            })?;
        }

        let chosen = (message.content.extras().attributes.iter())
            .filter(|attribute| self.of.selection.has_user(&attribute.name));
        if let Some(digest) = message_attributes::digest(chosen.clone()) {
            map.serialize_entry("MD5OfMessageAttributes", &Hex(digest))?;
            let values = chosen.map(|attribute| (&attribute.name, TypedValue(attribute)));
            map.serialize_entry("MessageAttributes", &AsMap(values))?;
        }
        map.end()
    }
}

impl Shown<'_> {
    /// Lends the message's value for each of [`SYSTEM_ATTRIBUTES`], if it has one.
    fn with_system_attributes<T>(
        &self,
        lend: impl FnOnce([Option<&dyn Display>; SYSTEM_ATTRIBUTES.len()]) -> T,
    ) -> T {
        fn shown(value: &Option<impl Display>) -> Option<&dyn Display> {
            value.as_ref().map(|value| value as _)
        }

        let Delivery { receipt, message } = self.delivery;
        let (account, extras) = (&self.of.node.account, message.content.extras());
        lend([
            Some(extras.sender.as_ref().unwrap_or(&account.sender_id)),
            Some(&message.sent_at.0),
            Some(&message.progress.receive_count),
            Some(&message.progress.first_received_at.0),
            shown(&extras.group),
            shown(&extras.deduplication_id),
            shown(&self.of.fifo.then(|| sequence_number(receipt.queue, receipt.key))),
            shown(&extras.trace_header),
            shown(&extras.source.as_ref().map(|it| account.arn(it))),
        ])
    }
}

struct TypedValue<'a>(&'a MessageAttribute);

impl Serialize for TypedValue<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(Some(2))?;
        map.serialize_entry("DataType", &self.0.data_type)?;
        match &self.0.value {
            Value::Text(text) => map.serialize_entry("StringValue", text)?,
            Value::Binary(bytes) => {
                map.serialize_entry("BinaryValue", &BASE64_STANDARD.encode(bytes))?
            }
        }
        map.end()
    }
}

pub(super) struct Hex(pub(super) Digest);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(const_hex::Buffer::<16>::new().format(&self.0))
    }
}

struct AsText<T>(T);

impl<T: Display> Serialize for AsText<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&self.0)
    }
}

struct AsMap<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for AsMap<I> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.clone())
    }
}
