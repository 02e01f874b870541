//! Messages as a peer in another language would read them.

use serde_json::Value;
use sqs_rpc_core::Attributes;

/// The value of one attribute.
pub fn attribute<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name).map(|value| &**value)
}

/// The correlation id of a message, or each of those in a pack.
pub fn correlation_ids(attributes: &Attributes, body: &str) -> Vec<String> {
    if attribute(attributes, "Status") != Some("pack") {
        return Vec::from_iter(attribute(attributes, "CorrelationId").map(str::to_owned));
    }
    let entries: Vec<Value> = serde_json::from_str(body).expect("a pack is an array");
    entries.iter().map(|entry| entry["id"].as_str().expect("an id").to_owned()).collect()
}
