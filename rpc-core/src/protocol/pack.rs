//! Several final replies in one message.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::attribute::Attribute;
use super::item_count::may_have_more_items;
use super::message::{OutgoingMessage, ReceivedMessage};
use super::reply::{Reply, Status};
use crate::contract::to_json;

/// The word in `Accept`, and the `Status` of a pack.
pub const PACK: &str = "pack";
/// What a pack's brackets and its attribute add, at most.
pub const WRAPPING_BYTES: usize = 32;
/// The room for entries. A pack is then within the 64 KiB that AWS bills as one request.
pub const ROOM_BYTES: usize = (64 << 10) - WRAPPING_BYTES;
/// Larger replies fill a request as well with a message each.
const LARGEST_ENTRY_BYTES: usize = ROOM_BYTES / 10;
const FRAME_BYTES: usize = r#"{"id":"","status":"","body":""},"#.len();

#[derive(Serialize, Deserialize)]
struct PackedReply<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow)]
    body: Cow<'a, str>,
}

impl<'a> PackedReply<'a> {
    /// `None` if the message has anything that an entry has no place for.
    fn of(message: &'a OutgoingMessage) -> Option<Self> {
        let get = |attribute: Attribute| message.attributes.get(attribute.name());
        let (id, status) = (get(Attribute::CorrelationId)?, get(Attribute::Status)?);
        let is_plain = message.attributes.iter().len() == 2 && message.group_id.is_none();
        let [id, status, body] = [id, status, &message.body].map(|text| Cow::Borrowed(&**text));
        is_plain.then_some(Self { id, status, body })
    }
}

/// The room that the message of a final reply would take in a pack, if it can go in one.
pub fn size_of_entry(message: &OutgoingMessage) -> Option<usize> {
    // Each character that SQS allows and JSON escapes takes two bytes.
    let escaped = |text: &str| {
        let is_escaped = |&byte: &u8| u8::from((byte < b' ') | (byte == b'"') | (byte == b'\\'));
        // Sums of bytes are vectorised.
        let counts =
            text.as_bytes().chunks(128).map(|part| part.iter().map(is_escaped).sum::<u8>());
        text.len() + counts.map(usize::from).sum::<usize>()
    };
    let entry = PackedReply::of(message).filter(|it| it.body.len() <= LARGEST_ENTRY_BYTES)?;
    let size = FRAME_BYTES + escaped(&entry.id) + entry.status.len() + escaped(&entry.body);
    (size <= LARGEST_ENTRY_BYTES).then_some(size)
}

/// The pack of messages that each have a [size](size_of_entry).
pub fn write<'a>(messages: impl Iterator<Item = &'a OutgoingMessage>) -> OutgoingMessage {
    let entries: Vec<_> = messages.filter_map(PackedReply::of).collect();
    let mut pack = OutgoingMessage::new(to_json(&entries).expect("strings are JSON"));
    Attribute::Status.set(&mut pack, PACK);
    pack
}

/// What stood in the place of one reply.
#[derive(Debug)]
pub enum Unpacked<'a> {
    /// The reply to the call with this correlation id.
    Reply(Cow<'a, str>, Reply),
    /// An entry for that call, but no final reply.
    Malformed(Cow<'a, str>),
    /// It names no call.
    Unreadable,
}

/// Whether the message is a pack, and not one for a virtual queue that only has that status.
pub fn is_pack(message: &ReceivedMessage) -> bool {
    Attribute::Status.get(message).is_some_and(|status| **status == *PACK)
        && Attribute::VirtualQueue.get(message).is_none()
}

/// Reads the body of a pack. A bad entry spoils no other.
pub fn read(body: &str) -> Vec<Unpacked<'_>> {
    if may_have_more_items(body, ROOM_BYTES / 2) {
        return vec![Unpacked::Unreadable];
    }
    // A sound pack is read in one pass. Only one with a bad entry is taken apart first.
    if let Ok(entries) = serde_json::from_str::<Vec<PackedReply<'_>>>(body) {
        return entries.into_iter().map(unpack).collect();
    }
    match serde_json::from_str::<Vec<&RawValue>>(body) {
        Ok(entries) => entries.into_iter().map(|entry| read_one(entry.get())).collect(),
        Err(_) => vec![Unpacked::Unreadable],
    }
}

fn read_one(json: &str) -> Unpacked<'_> {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        id: Cow<'a, str>,
    }

    let malformed = |_| serde_json::from_str(json).map(|Named { id }| Unpacked::Malformed(id));
    serde_json::from_str(json).map(unpack).or_else(malformed).unwrap_or(Unpacked::Unreadable)
}

fn unpack(PackedReply { id, status, body }: PackedReply<'_>) -> Unpacked<'_> {
    match Status::parse(&status) {
        status if status.is_final() => Unpacked::Reply(id, Reply::new(status, body)),
        _ => Unpacked::Malformed(id),
    }
}
