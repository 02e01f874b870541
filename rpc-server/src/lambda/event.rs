//! Reads the messages in Lambda's SQS event.

use std::collections::BTreeMap;

use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::{is_fifo, queue_name};

/// The messages, in runs that must be served in order: a FIFO queue's groups, or else one each.
pub(super) fn in_order(
    event: SqsEvent,
    queue_url: &str,
) -> Result<Vec<Vec<ReceivedMessage>>, String> {
    let queue = queue_name(queue_url);
    let (mut runs, mut groups) = (Vec::new(), BTreeMap::new());
    for record in event.records {
        // Another queue has other rules, and its receipt handles would not work on ours.
        let source = record.event_source_arn.as_deref().unwrap_or("no queue");
        if source.rsplit(':').next() != Some(queue) {
            return Err(format!("this function serves {queue}, but the event is from {source}"));
        }
        let message = message(record);
        let place = match message.group_id.clone().filter(|_| is_fifo(queue)) {
            Some(group) => *groups.entry(group).or_insert(runs.len()),
            None => runs.len(),
        };
        runs.resize_with(runs.len().max(place + 1), Vec::new);
        runs[place].push(message);
    }
    Ok(runs)
}

fn message(record: SqsMessage) -> ReceivedMessage {
    let attributes = record.message_attributes.into_iter();
    let attributes = attributes.filter_map(|(name, value)| Some((name, value.string_value?)));
    let mut message = ReceivedMessage::default();
    message.message_id = record.message_id.unwrap_or_default();
    message.receipt_handle = record.receipt_handle.unwrap_or_default();
    message.body = record.body.unwrap_or_default().into();
    message.attributes = BTreeMap::from_iter(attributes).into_iter().collect();
    message.read_system_attributes(|name| record.attributes.get(name));
    message
}
