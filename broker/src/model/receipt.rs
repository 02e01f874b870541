//! Receipt handles. Each names its queue, message and delivery, so that the broker can tell
//! "never valid" from "another queue's" and "message gone" without remembering deleted messages.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BufMut};

use super::name::QueueName;

const FIELD_BYTES: usize = 28;
const HANDLE_BYTES: usize = FIELD_BYTES + 4;

/// One incarnation of a queue: a new queue of the same name has another id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(pub(crate) u64);

impl QueueId {
    const RANDOM_BITS: u32 = 40;

    /// Its high bits come from the name, so that a receipt shows which deleted queue it is from.
    pub(crate) fn new(name: &QueueName, random: u64) -> Self {
        let mark = u64::from(crc32fast::hash(name.key().as_bytes())) << Self::RANDOM_BITS;
        Self(mark | (random & ((1 << Self::RANDOM_BITS) - 1)))
    }

    /// Whether it is, almost surely, the id of some queue that has or had this name.
    pub(crate) fn is_of(self, name: &QueueName) -> bool {
        self == Self::new(name, self.0)
    }
}

/// A message's place in its queue. Keys rise in the order of arrival.
pub(crate) type Key = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub(crate) queue: QueueId,
    pub(crate) key: Key,
    /// Part of the message id. A crash can lose a send, and its key then serves another message.
    pub(crate) message_mark: u32,
    pub(crate) receive_count: u32,
    /// Part of the time of delivery. A crash can lose a receive, and its count is then used again.
    pub(crate) time_mark: u32,
}

/// What is to be done with the message that a receipt names.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Settlement {
    Delete,
    ChangeVisibility(Duration),
}

/// Why a receipt handle did nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReceiptError {
    NotAHandle,
    OtherQueue,
    /// On a FIFO queue, the delivery has ended.
    Expired,
    MessageGone,
    BeyondTwelveHours,
}

impl Receipt {
    pub(crate) fn parse(handle: &str) -> Option<Self> {
        let mut bytes = [0; HANDLE_BYTES];
        if BASE64_STANDARD.decode_slice(handle, &mut bytes).ok()? != HANDLE_BYTES {
            return None;
        }
        let (mut fields, checksum) = bytes.split_at(FIELD_BYTES);
        (crc32fast::hash(fields).to_be_bytes() == checksum).then(|| Self {
            queue: QueueId(fields.get_u64()),
            key: fields.get_u64(),
            message_mark: fields.get_u32(),
            receive_count: fields.get_u32(),
            time_mark: fields.get_u32(),
        })
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = [0; HANDLE_BYTES];
        let (fields, checksum) = bytes.split_at_mut(FIELD_BYTES);
        let mut unwritten = &mut *fields;
        unwritten.put_u64(self.queue.0);
        unwritten.put_u64(self.key);
        unwritten.put_u32(self.message_mark);
        unwritten.put_u32(self.receive_count);
        unwritten.put_u32(self.time_mark);
        checksum.copy_from_slice(&crc32fast::hash(fields).to_be_bytes());
        let mut text = [0; HANDLE_BYTES.div_ceil(3) * 4];
        BASE64_STANDARD.encode_slice(bytes, &mut text).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn receipts() -> impl Strategy<Value = Receipt> {
        any::<(u64, u64, u32, u32, u32)>().prop_map(
            |(queue, key, message_mark, receive_count, time_mark)| Receipt {
                queue: QueueId(queue),
                key,
                message_mark,
                receive_count,
                time_mark,
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_handle_reads_back_and_an_altered_one_does_not(
            receipt in receipts(),
            place in 0..44usize,
            patch in "\\PC{0,2}",
        ) {
            let handle = receipt.to_string();
            prop_assert_eq!(Receipt::parse(&handle), Some(receipt));
            let mut altered = handle.clone();
            altered.replace_range(place..=place, &patch);
            prop_assert_eq!(Receipt::parse(&altered).is_some(), altered == handle);
        }
    }
}
