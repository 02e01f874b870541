//! What must hold of each parser for any text. `fuzz/` feeds these at random, and the tests by seed.

use std::time::UNIX_EPOCH;

use crate::contract::to_json;
use crate::protocol::{
    Attribute, Control, Later, MAX_MESSAGE_DELAY, MAX_RETENTION, OutgoingMessage, QueuePath,
    ReceivedMessage, Reply, Unpacked, check_text, is_later, is_queue_name, message_size, pack,
    pointer, read_metadata, read_timeout, split_address,
};

/// Lines of `name=value` are the attributes, and the rest after an empty line is the body.
pub fn envelope(text: &str) {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let attributes = head.lines().filter_map(|line| line.split_once('='));
    let attributes = attributes.map(|(name, value)| (name.to_owned(), value)).collect();
    let message = ReceivedMessage { body: body.into(), attributes, ..Default::default() };

    assert!(read_timeout(&message).ok().flatten().is_none_or(|it| it <= MAX_RETENTION));
    if let Ok(headers) = read_metadata(&message) {
        assert_eq!(check_text(&to_json(&headers).expect("strings are JSON")), Ok(()));
    }
    let reply = Reply::read(&message);
    let explained = Reply::failure(reply.status, reply.explanation());
    assert!(check_text(&explained.body).is_ok() && explained.body.len() < 8192);
    if let Some(rejection) = reply.rejection() {
        assert_eq!(
            Reply::rejected(rejection.clone()).rejection().map(|it| it.code()),
            Some(rejection.code())
        );
    }
    if let Some(address) = Attribute::ResponseQueueUrl.get(&message)
        && let (queue, _) = split_address(address)
        && let Some(path) = QueuePath::parse(queue)
    {
        assert!(is_queue_name(path.name) && queue.ends_with(path.name) && !queue.contains('?'));
    }
    check_delay(message);
}

/// A delayed request that is taken gives a next hop that is another, and in the end an ordinary request.
fn check_delay(mut message: ReceivedMessage) {
    let Ok((later, left)) = Later::read(&message, UNIX_EPOCH) else { return };
    if !left.is_zero() {
        let mut copy = OutgoingMessage::new("");
        copy.attributes.clone_from(&message.attributes);
        let delay = later.pass_on(&mut copy, left);
        assert!(!delay.is_zero() && delay <= left.min(MAX_MESSAGE_DELAY));
        let copy = ReceivedMessage { attributes: copy.attributes, ..Default::default() };
        match Later::read(&copy, UNIX_EPOCH + delay) {
            Ok((next, _)) => assert_ne!(next.stage(), later.stage()),
            Err(problem) => assert!(problem.contains("too low a hop"), "{problem}"),
        }
    }
    later.unwrap(&mut message);
    assert!(!is_later(&message.attributes) && read_timeout(&message).is_ok());
}

/// The replies that are read from a pack can be packed again, in just the room that they claim.
pub fn pack(text: &str) {
    let replies = |body| {
        let reply = |entry| match entry {
            Unpacked::Reply(id, reply) => Some(reply.into_message(Some(&id.into()))),
            Unpacked::Malformed(_) | Unpacked::Unreadable => None,
        };
        pack::read(body).into_iter().filter_map(reply).collect::<Vec<_>>()
    };
    let mut first = replies(text);
    first.retain(|it| {
        let mut texts = it.attributes.iter().map(|(_, value)| value).chain([&it.body]);
        texts.all(|text| check_text(text).is_ok()) && pack::size_of_entry(it).is_some()
    });
    let written = pack::write(first.iter());
    let claimed: usize = first.iter().filter_map(pack::size_of_entry).sum();
    assert_eq!(written.body.len(), 1 + claimed.max(1));
    assert!(message_size(&written) - claimed <= (64 << 10) - pack::ROOM_BYTES);
    let second = replies(&written.body);
    let parts = |it: &OutgoingMessage| (it.body.clone(), it.attributes.clone());
    assert!(first.iter().map(parts).eq(second.iter().map(parts)));
}

/// No pointer leads out of the store, or to a record.
pub fn pointer(text: &str) {
    if let Ok(key) = pointer::key_in(text, ("b", "p/")) {
        let parts: Vec<_> = key.split(['/', '\\']).collect();
        assert!(parts.iter().all(|part| !["", ".", ".."].contains(part)), "{key}");
        assert!(parts.len() == 1 || !parts[0].eq_ignore_ascii_case("records"), "{key}");
    }
}

/// A control message that is read is written as one that means the same.
pub fn control(text: &str) {
    if let Some(control) = Control::read(text) {
        assert_eq!(Control::read(&control.write()), Some(control));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Text of this form, with a few characters put in at some place in half of the cases.
    fn nearly(form: &'static str) -> impl Strategy<Value = String> {
        (form, any::<prop::sample::Index>(), "(|(?s).{1,2})").prop_map(
            |(mut text, place, noise)| {
                text.insert_str(text.floor_char_boundary(place.index(text.len() + 1)), &noise);
                text
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(2012),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn envelope(text in nearly(
            r#"(TimeoutMs=[-+]?([0-9.eE]{1,30}|inf|NaN)\n|Metadata=\{"\\ufff[de]":".?"\}\n|Status=(ok|rejected)\n|ResponseQueueUrl=http://[h?]/1/[q./#]{1,4}\n){0,4}\n\{("code":"overloaded",)?"message":".{0,9}"(,"retry_after_ms":[0-9]{1,22})?\}"#,
        )) {
            super::envelope(&text);
        }

        #[test]
        fn delay(text in nearly(
            r#"Method=rpc\.later\nResponseQueueUrl=#\nOptions=\{"method":"(m|rpc\.later)","due":[1-9][0-9]{0,12},"hop":-?[1-9][0-9]{0,5}(,"timeout_ms":[1-9][0-9]{0,19})?\}"#,
        )) {
            super::envelope(&text);
        }

        #[test]
        fn pack(text in nearly(
            r#"\[(\{"id":"[a-c]\\t","status":"(ok|error|items|new)","body":("(\\[n"\\]|é|x){0,9}"|7)\},){0,4}(\{\}|null|\{"id":"a","status":"ok","body":"1"\})\]"#,
        )) {
            super::pack(&text);
        }

        #[test]
        fn pointer(text in nearly(r#"\["c",\{"s3BucketName":"b","s3Key":"p/([rR]ecords|\.|/|\\\\|k){1,5}"\}\]"#)) {
            super::pointer(&text);
        }

        #[test]
        fn control(text in nearly(
            r#"\{("(cancel|superseded|restart)":(true|false),){0,2}"credit":-?[0-9]{1,21},"bytes":[0-9]{1,3}\}"#,
        )) {
            super::control(&text);
        }
    }
}
