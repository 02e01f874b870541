//! Builds and reads the JSON values that tests deal in.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::{Value, json};

pub(crate) const NONE: [&str; 0] = [];
pub(crate) const TRACE: &str =
    "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1";

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The items of a list, which SQS leaves out when it is empty.
pub(crate) fn items(list: &Value) -> Vec<Value> {
    assert_ne!(*list, json!([]));
    list.as_array().cloned().unwrap_or_default()
}

/// The sorted keys of a map, which SQS leaves out when it is empty.
pub(crate) fn keys(map: &Value) -> Vec<&str> {
    assert_ne!(*map, json!({}));
    let mut keys: Vec<_> = map.as_object().into_iter().flatten().map(|(key, _)| &**key).collect();
    keys.sort_unstable();
    keys
}

pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("{more} is not an object") };
    base.as_object_mut().unwrap().extend(more);
    base
}

/// One member of each item.
pub(crate) fn each(list: &[Value], member: &str) -> Vec<String> {
    list.iter().map(|item| text(&item[member]).to_owned()).collect()
}

pub(crate) fn bodies(messages: &[Value]) -> Vec<String> {
    each(messages, "Body")
}

pub(crate) fn receive_count(message: &Value) -> u32 {
    text(&message["Attributes"]["ApproximateReceiveCount"]).parse().unwrap()
}

/// A batch request whose entries have the ids 0, 1, 2 and so on, unless they bring their own.
pub(crate) fn batch(entries: impl IntoIterator<Item = Value>) -> Value {
    let numbered = (0..).zip(entries).map(|(id, it)| merged(json!({"Id": id.to_string()}), it));
    json!({"Entries": numbered.collect::<Vec<_>>()})
}

pub(crate) fn handle(message: &Value) -> Value {
    json!({"ReceiptHandle": message["ReceiptHandle"]})
}

pub(crate) fn typed(data_type: &str, value: &str) -> Value {
    let field = if data_type.starts_with("Binary") { "BinaryValue" } else { "StringValue" };
    json!({"DataType": data_type, field: value})
}

pub(crate) fn string(value: &str) -> Value {
    typed("String", value)
}

pub(crate) fn arn(name: &str) -> String {
    format!("arn:aws:sqs:us-east-1:000000000000:{name}")
}

/// The attributes of a queue that dead-letters into `target`.
pub(crate) fn redrive(target: &str, max_receives: u32) -> Value {
    let policy = json!({"deadLetterTargetArn": arn(target), "maxReceiveCount": max_receives});
    json!({"RedrivePolicy": policy.to_string()})
}

pub(crate) fn is_uuid(id: &str) -> bool {
    uuid::Uuid::parse_str(id).is_ok_and(|uuid| uuid.hyphenated().to_string() == id)
}

/// The header with which a browser gives a key whose id is also its secret.
pub(crate) fn basic(key: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{key}:{key}")))
}
