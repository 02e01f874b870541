//! Converts between our messages and the SDK's.

use std::collections::BTreeMap;

use aws_sdk_sqs::error::BuildError;
use aws_sdk_sqs::types::MessageSystemAttributeName::{
    self, ApproximateFirstReceiveTimestamp, ApproximateReceiveCount, MessageGroupId, SenderId,
    SentTimestamp,
};
use aws_sdk_sqs::types::{Message, MessageAttributeValue, SendMessageBatchRequestEntry};

use crate::protocol::{OutgoingMessage, ReceivedMessage, data_type};

/// The system attributes that [`received`] reads.
pub(super) const SYSTEM_ATTRIBUTES: [MessageSystemAttributeName; 5] = [
    ApproximateFirstReceiveTimestamp,
    ApproximateReceiveCount,
    MessageGroupId,
    SenderId,
    SentTimestamp,
];

pub(super) fn send_entry(
    id: String,
    message: &OutgoingMessage,
) -> Result<SendMessageBatchRequestEntry, BuildError> {
    let mut entry = SendMessageBatchRequestEntry::builder()
        .id(id)
        .message_body(&*message.body)
        .set_message_group_id(message.group_id.clone())
        .set_message_deduplication_id(message.deduplication_id.clone())
        .set_delay_seconds(message.delay.map(|it| it.as_secs().try_into().unwrap_or(i32::MAX)));
    for (name, value) in message.attributes.iter() {
        let value =
            MessageAttributeValue::builder().data_type(data_type(name)).string_value(&**value);
        entry = entry.message_attributes(&**name, value.build()?);
    }
    entry.build()
}

pub(super) fn received(message: Message) -> ReceivedMessage {
    let attributes = message.message_attributes.into_iter().flatten();
    let attributes = attributes.filter_map(|(name, value)| Some((name, value.string_value?)));
    let mut received = ReceivedMessage {
        message_id: message.message_id.unwrap_or_default(),
        receipt_handle: message.receipt_handle.unwrap_or_default(),
        body: message.body.unwrap_or_default().into(),
        // Sorted, since the SDK hands them over in a hash map's order.
        attributes: BTreeMap::from_iter(attributes).into_iter().collect(),
        ..ReceivedMessage::default()
    };
    received.read_system_attributes(|name| message.attributes.as_ref()?.get(&name.into()));
    received
}
