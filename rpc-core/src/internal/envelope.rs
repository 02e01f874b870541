//! How requests and replies are written into SQS messages.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::json::may_have_more_items;
use super::limits::{MAX_RETENTION, attribute_size, is_fifo_id};
use super::{Entropy, is_fifo, split_address};
use crate::{Metadata, OutgoingMessage, ReceivedMessage, Rejection, to_json};

/// The entry of [`Metadata`] that holds the idempotency key.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// How the names of reply queues start, unless the user chooses otherwise.
pub const REPLY_QUEUE_PREFIX: &str = "rpc-reply-";
/// The most that [`with_timeout`] adds to a message.
pub const TIMEOUT_BYTES: usize =
    attribute_size(Attribute::TimeoutMs.name(), MAX_RETENTION.as_millis().ilog10() as usize + 1);

/// The message attributes of the protocol.
#[derive(Clone, Copy, Debug)]
pub enum Attribute {
    /// The method's name.
    Method,
    /// What ties a reply to its request.
    CorrelationId,
    /// The reply address.
    ResponseQueueUrl,
    /// What was left of the caller's timeout when the request was sent.
    TimeoutMs,
    /// W3C trace context.
    Traceparent,
    /// W3C trace state.
    Tracestate,
    /// The caller's headers, as a JSON object.
    Metadata,
    /// What kind of reply this is.
    Status,
    /// The virtual queue that the message is for.
    VirtualQueue,
    /// The forms of reply that the caller can read.
    Accept,
    /// The record of a job.
    JobId,
    /// Where a run can be reached.
    ControlQueueUrl,
    /// The run that a reply is from.
    Run,
    /// The number of a reply's first item, or in the last reply the count of items.
    Sequence,
    /// The size of the payload that the body points at.
    PayloadSize,
    /// The older name of that, which is only read.
    LegacyPayloadSize,
    /// A JSON object for all else, since a message has room for only ten attributes.
    Options,
}

impl Attribute {
    const NAMES: [&str; 17] = [
        "Method",
        "CorrelationId",
        "ResponseQueueUrl",
        "TimeoutMs",
        "traceparent",
        "tracestate",
        "Metadata",
        "Status",
        "__AmazonSQSVirtualQueuesClient.QueueName",
        "Accept",
        "JobId",
        "ControlQueueUrl",
        "Run",
        "Sequence",
        "ExtendedPayloadSize",
        "SQSLargePayloadSize",
        "Options",
    ];

    /// The name on the wire.
    pub const fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// This attribute's value in `message`.
    pub fn get(self, message: &ReceivedMessage) -> Option<&Arc<str>> {
        message.attributes.iter().find(|(name, _)| **name == *self.name()).map(|(_, value)| value)
    }

    /// Adds this attribute to `message`.
    pub fn set(self, message: &mut OutgoingMessage, value: impl Into<Arc<str>>) {
        message.attributes.push((self.name().into(), value.into()));
    }
}

/// The SQS type of the attribute `name`. AWS's extended clients write a payload's size as a number.
pub fn data_type(name: &str) -> &'static str {
    if name == Attribute::PayloadSize.name() { "Number" } else { "String" }
}

/// Whether the body of `message` is a pointer to its payload.
pub fn is_pointer(message: &ReceivedMessage) -> bool {
    payload_size(message).is_some()
}

/// How large a pointer says that its payload is; 0 if it is none, or says nothing likely.
pub fn stated_size(message: &ReceivedMessage) -> usize {
    payload_size(message).and_then(|size| size.parse::<u32>().ok()).map_or(0, |size| size as usize)
}

fn payload_size(message: &ReceivedMessage) -> Option<&Arc<str>> {
    Attribute::PayloadSize.get(message).or(Attribute::LegacyPayloadSize.get(message))
}

/// Whether `word` is among those of `Accept`.
pub fn accepts(message: &ReceivedMessage, word: &str) -> bool {
    Attribute::Accept.get(message).is_some_and(|words| words.split(',').any(|it| it.trim() == word))
}

/// A copy of `message` with `TimeoutMs`, rounded up so that a server never gives up before its caller.
pub fn with_timeout(message: &OutgoingMessage, left: Duration) -> OutgoingMessage {
    let mut attributes = Vec::with_capacity(message.attributes.len() + 1);
    attributes.extend_from_slice(&message.attributes);
    let mut copy = OutgoingMessage {
        body: message.body.clone(),
        attributes,
        group_id: message.group_id.clone(),
        deduplication_id: message.deduplication_id.clone(),
    };
    let millis = left.min(MAX_RETENTION).as_nanos().div_ceil(1_000_000);
    Attribute::TimeoutMs.set(&mut copy, itoa::Buffer::new().format(millis));
    copy
}

/// Reads `TimeoutMs`. One that is zero or negative has run out.
pub fn timeout(message: &ReceivedMessage) -> Result<Option<Duration>, String> {
    let Some(text) = Attribute::TimeoutMs.get(message) else { return Ok(None) };
    let millis = text.parse::<f64>().ok().filter(|millis| millis.is_finite());
    let millis = millis.ok_or("the attribute TimeoutMs must be a number of milliseconds")?;
    Ok(Some(Duration::from_secs_f64((millis / 1000.0).clamp(0.0, MAX_RETENTION.as_secs_f64()))))
}

/// As a map, so many take about a megabyte.
pub const MAX_METADATA_ENTRIES: usize = 10_000;

/// Reads `Metadata`.
pub fn metadata(message: &ReceivedMessage) -> Result<Metadata, String> {
    let Some(json) = Attribute::Metadata.get(message) else { return Ok(Metadata::new()) };
    if may_have_more_items(json, MAX_METADATA_ENTRIES) {
        return Err(format!(
            "the attribute Metadata must be a JSON object of at most {MAX_METADATA_ENTRIES} strings"
        ));
    }
    serde_json::from_str(json).map_err(|error| {
        format!("the attribute Metadata must be a JSON object of strings: {error}")
    })
}

/// Readies `message` for a plain or virtual address, and gives the queue to send it to.
///
/// A FIFO queue needs a group and a deduplication id: `id` serves as both, where SQS accepts it.
pub fn address_to(
    message: &mut OutgoingMessage,
    address: &Arc<str>,
    id: &str,
    entropy: &Entropy,
) -> Arc<str> {
    let (queue, virtual_queue) = split_address(address);
    if is_fifo(queue) {
        let id = if is_fifo_id(id) { id.to_owned() } else { entropy.id().to_string() };
        message.group_id.get_or_insert_with(|| id.clone());
        message.deduplication_id = Some(id);
    }
    let Some(name) = virtual_queue else { return address.clone() };
    Attribute::VirtualQueue.set(message, name);
    queue.into()
}

/// What kind of reply a message is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// The body is the response.
    #[default]
    Ok,
    /// The body is the method's error.
    Error,
    /// The server could not read the request.
    BadRequest,
    /// The server has no such method.
    UnknownMethod,
    /// The response did not fit in a message.
    TooLarge,
    /// The server failed in another way.
    Internal,
    /// The body is a [`Rejection`].
    Rejected,
    /// A handler is running. This does not end the call.
    Started,
    /// The body is an array of a stream's items. This does not end the call.
    Items,
}

impl Status {
    /// The name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::BadRequest => "bad_request",
            Self::UnknownMethod => "unknown_method",
            Self::TooLarge => "too_large",
            Self::Internal => "internal",
            Self::Rejected => "rejected",
            Self::Started => "started",
            Self::Items => "items",
        }
    }

    /// Whether it ends its call.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Started | Self::Items)
    }

    /// One that we do not know is `internal`.
    pub fn parse(name: &str) -> Self {
        use Status::{BadRequest, Error, Items, Ok, Rejected, Started, TooLarge, UnknownMethod};
        let known = [Ok, Error, BadRequest, UnknownMethod, TooLarge, Rejected, Started, Items];
        known.into_iter().find(|status| status.name() == name).unwrap_or(Self::Internal)
    }
}

/// The answer to a request.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// How to read the body.
    pub status: Status,
    /// The response, the method's error, or an explanation.
    pub body: Arc<str>,
    /// Whether the body is only a pointer to that.
    pub is_pointer: bool,
}

#[derive(Serialize, Deserialize)]
struct Explanation {
    message: String,
}

/// An explanation can quote the request, and must fit in a message even so.
const MAX_EXPLANATION_BYTES: usize = 1024;

impl Reply {
    /// One that carries its body.
    pub fn new(status: Status, body: impl Into<Arc<str>>) -> Self {
        Self { status, body: body.into(), is_pointer: false }
    }

    /// A reply that explains why there is neither a response nor a method's error.
    pub fn failure(status: Status, explanation: impl Into<String>) -> Self {
        let mut message = explanation.into();
        message.truncate(message.floor_char_boundary(MAX_EXPLANATION_BYTES));
        let body = to_json(&Explanation { message }).expect("a string is always valid JSON");
        Self::new(status, body)
    }

    /// The reply that carries `rejection`.
    pub fn rejected(mut rejection: Rejection) -> Self {
        let message = &mut rejection.message;
        message.truncate(message.floor_char_boundary(MAX_EXPLANATION_BYTES));
        let body = to_json(&rejection).expect("a rejection is always valid JSON");
        Self::new(Status::Rejected, body)
    }

    /// The rejection that this carries, unless its code is one that we do not know.
    pub fn rejection(&self) -> Option<Rejection> {
        (self.status == Status::Rejected).then(|| serde_json::from_str(&self.body).ok())?
    }

    /// Reads any message as a reply.
    pub fn read(message: &ReceivedMessage) -> Self {
        let status = Attribute::Status.get(message).map_or(Status::Ok, |name| Status::parse(name));
        Self { status, body: message.body.clone(), is_pointer: is_pointer(message) }
    }

    /// The explanation in a [`failure`](Self::failure), or the whole body if it has another form.
    pub fn explanation(&self) -> String {
        serde_json::from_str(&self.body)
            .map_or_else(|_| self.body.to_string(), |Explanation { message }| message)
    }

    /// The message that answers the request with this correlation id.
    pub fn into_message(self, correlation_id: Option<&Arc<str>>) -> OutgoingMessage {
        let mut message = OutgoingMessage::new(self.body);
        Attribute::Status.set(&mut message, self.status.name());
        if let Some(id) = correlation_id {
            Attribute::CorrelationId.set(&mut message, id.clone());
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::internal::limits::check_text;

    fn with(name: &'static str, value: &str) -> ReceivedMessage {
        ReceivedMessage { attributes: vec![(name.into(), value.into())], ..Default::default() }
    }

    #[test]
    fn an_absent_status_is_ok_and_an_unknown_one_is_internal() {
        assert_eq!(Reply::read(&ReceivedMessage::default()).status, Status::Ok);
        assert_eq!(Reply::read(&with("Status", "too_large")).status, Status::TooLarge);
        assert_eq!(Reply::read(&with("Status", "teapot")).status, Status::Internal);
    }

    #[test]
    fn any_finite_number_is_a_timeout() {
        let read = |text| timeout(&with("TimeoutMs", text));
        assert_eq!(read("1500"), Ok(Some(Duration::from_millis(1500))));
        assert_eq!(read("-3"), Ok(Some(Duration::ZERO)));
        assert_eq!(read("1e300"), Ok(Some(MAX_RETENTION)));
        assert!(read("NaN").is_err() && read("soon").is_err());
    }

    fn delivered(message: OutgoingMessage) -> ReceivedMessage {
        ReceivedMessage { body: message.body, attributes: message.attributes, ..Default::default() }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(2012),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_written_is_legal_in_sqs_and_reads_back(
            headers in prop::collection::btree_map("(?s).{0,9}", "(?s)[\\x{fffe}\\x{ffff}]?.*", 0..5),
            explanation in "(?s).{0,200}",
            millis in 0..1_000_000_000u64,
        ) {
            let mut message = Reply::failure(Status::BadRequest, &explanation).into_message(None);
            Attribute::Metadata.set(&mut message, to_json(&headers).unwrap());
            let message = delivered(with_timeout(&message, Duration::from_millis(millis)));

            let mut texts = message.attributes.iter().map(|(_, value)| value).chain([&message.body]);
            prop_assert!(texts.all(|text| check_text(text).is_ok()));
            prop_assert_eq!(metadata(&message), Ok(headers));
            prop_assert_eq!(Reply::read(&message).explanation(), explanation);
            let read = timeout(&message).unwrap().unwrap();
            prop_assert!(read.abs_diff(Duration::from_millis(millis)) < Duration::from_micros(1));
        }
    }
}
