//! What a request carries beside its body.

use std::time::Duration;

use super::attribute::Attribute;
use super::item_count::may_have_more_items;
use super::limits::{MAX_RETENTION, attribute_size};
use super::message::{OutgoingMessage, ReceivedMessage};
use crate::contract::Metadata;

/// The entry of [`Metadata`] that holds the idempotency key.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The most that [`with_timeout`] adds to a message.
pub const TIMEOUT_BYTES: usize =
    attribute_size(Attribute::TimeoutMs.name(), MAX_RETENTION.as_millis().ilog10() as usize + 1);

/// Whether `word` is among those of `Accept`.
pub fn accepts(message: &ReceivedMessage, word: &str) -> bool {
    Attribute::Accept.get(message).is_some_and(|words| words.split(',').any(|it| it.trim() == word))
}

/// A copy of `message` with `TimeoutMs`, rounded up so that a server never gives up before its caller.
pub fn with_timeout(message: &OutgoingMessage, left: Duration) -> OutgoingMessage {
    let mut copy = message.clone();
    let millis = left.min(MAX_RETENTION).as_nanos().div_ceil(1_000_000);
    Attribute::TimeoutMs.set(&mut copy, itoa::Buffer::new().format(millis));
    copy
}

/// Reads `TimeoutMs`. One that is zero or negative has run out.
pub fn read_timeout(message: &ReceivedMessage) -> Result<Option<Duration>, String> {
    let Some(text) = Attribute::TimeoutMs.get(message) else { return Ok(None) };
    let millis = text.parse::<f64>().ok().filter(|millis| millis.is_finite());
    let millis = millis.ok_or("the attribute TimeoutMs must be a number of milliseconds")?;
    Ok(Some(Duration::from_secs_f64((millis / 1000.0).clamp(0.0, MAX_RETENTION.as_secs_f64()))))
}

/// As a map, so many take about a megabyte.
pub const MAX_METADATA_ENTRIES: usize = 10_000;

pub fn read_metadata(message: &ReceivedMessage) -> Result<Metadata, String> {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::contract::to_json;
    use crate::protocol::{ReceivedMessage, Reply, Status, check_text};

    fn with(name: &'static str, value: &str) -> ReceivedMessage {
        ReceivedMessage { attributes: [(name, value)].into_iter().collect(), ..Default::default() }
    }

    #[test]
    fn an_absent_status_is_ok_and_an_unknown_one_is_internal() {
        assert_eq!(Reply::read(&ReceivedMessage::default()).status, Status::Ok);
        assert_eq!(Reply::read(&with("Status", "too_large")).status, Status::TooLarge);
        assert_eq!(Reply::read(&with("Status", "teapot")).status, Status::Internal);
    }

    #[test]
    fn any_finite_number_is_a_timeout() {
        let read = |text| read_timeout(&with("TimeoutMs", text));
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
            prop_assert_eq!(read_metadata(&message), Ok(headers));
            prop_assert_eq!(Reply::read(&message).explanation(), explanation);
            let read = read_timeout(&message).unwrap().unwrap();
            prop_assert!(read.abs_diff(Duration::from_millis(millis)) < Duration::from_micros(1));
        }
    }
}
