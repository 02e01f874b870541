//! The Query protocol's answers: XML, or the same envelope as JSON.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::error::Error;
use crate::model::action::ActionName;
use crate::model::text::is_allowed;

const PROLOGUE: &str = r#"<?xml version="1.0"?>"#;
const NAMESPACE: &str = r#"xmlns="http://queue.amazonaws.com/doc/2012-11-05/""#;

/// Elements that come before their siblings, as on AWS. Streaming parsers can depend on it.
const LEADING: [&str; 6] = ["Id", "MessageId", "ReceiptHandle", "Name", "Key", "QueueUrls"];

pub(super) fn result_as_xml(action: ActionName, result: Value, id: Uuid) -> String {
    let action = action.as_str();
    let mut xml = format!("{PROLOGUE}<{action}Response {NAMESPACE}>");
    write_element(&mut xml, &format!("{action}Result"), &with_maps_as_lists(result), action);
    xml + &format!(
        "<ResponseMetadata><RequestId>{id}</RequestId></ResponseMetadata></{action}Response>"
    )
}

pub(super) fn result_as_json(action: ActionName, result: Value, id: Uuid) -> String {
    let action = action.as_str();
    let mut response = json!({"ResponseMetadata": {"RequestId": id}});
    if let Value::Object(mut result) = with_maps_as_lists(result) {
        for (name, here) in [("Messages", "messages"), ("QueueUrls", "queueUrls")] {
            result.remove(name).map(|list| result.insert(here.to_owned(), list));
        }
        response[format!("{action}Result")] = result.into();
    }
    json!({format!("{action}Response"): response}).to_string()
}

pub(super) fn error_as_xml(error: &Error, message: &str, id: Uuid) -> String {
    let (blamed, code) = (error.blamed(), error.code());
    let mut xml = format!(
        "{PROLOGUE}<ErrorResponse {NAMESPACE}><Error><Type>{blamed}</Type><Code>{code}</Code><Message>"
    );
    write_text(&mut xml, message);
    xml + &format!("</Message><Detail/></Error><RequestId>{id}</RequestId></ErrorResponse>")
}

pub(super) fn error_as_json(error: &Error, message: &str, id: Uuid) -> String {
    let error = json!({"Code": error.code(), "Message": message, "Type": error.blamed()});
    json!({"Error": error, "RequestId": id}).to_string()
}

/// This protocol has no maps: each is a list of pairs.
fn with_maps_as_lists(value: Value) -> Value {
    let pairs = |key_name: &str, map: Map<_, _>| -> Value {
        map.into_iter().map(|(key, value)| json!({key_name: key, "Value": value})).collect()
    };
    match value {
        Value::Array(items) => items.into_iter().map(with_maps_as_lists).collect(),
        Value::Object(members) => (members.into_iter())
            .map(|(name, value)| {
                let value = match (name.as_str(), value) {
                    ("Attributes" | "MessageAttributes", Value::Object(map)) => pairs("Name", map),
                    ("Tags", Value::Object(map)) => pairs("Key", map),
                    (_, value) => with_maps_as_lists(value),
                };
                (name, value)
            })
            .collect(),
        scalar => scalar,
    }
}

/// The element that a list repeats for each of its items.
fn item_name(list: &str, action: &str) -> String {
    match list {
        "Successful" | "Results" => format!("{action}ResultEntry"),
        "Failed" => "BatchResultErrorEntry".to_owned(),
        "queueUrls" => "QueueUrl".to_owned(),
        plural => plural.trim_end_matches('s').to_owned(),
    }
}

fn write_element(xml: &mut String, name: &str, value: &Value, action: &str) {
    let mut enclose = |write_content: &dyn Fn(&mut String)| {
        xml.extend(["<", name, ">"]);
        write_content(xml);
        xml.extend(["</", name, ">"]);
    };
    match value {
        Value::Null => {}
        Value::Array(items) => {
            let name = item_name(name, action);
            items.iter().for_each(|item| write_element(xml, &name, item, action));
        }
        Value::Object(members) if members.is_empty() => xml.extend(["<", name, "/>"]),
        Value::Object(members) => enclose(&|xml| {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(name, _)| !LEADING.contains(&name.as_str()));
            members.into_iter().for_each(|(name, value)| write_element(xml, name, value, action));
        }),
        Value::String(text) => enclose(&|xml| write_text(xml, text)),
        scalar => enclose(&|xml| xml.push_str(&scalar.to_string())),
    }
}

/// Escapes exactly as SQS does, which differs from the XML libraries in `'` and carriage return.
fn write_text(xml: &mut String, text: &str) {
    for c in text.chars() {
        match c {
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            '"' => xml.push_str("&quot;"),
            // A parser would turn a raw one into a line feed, and the body's digest would fail.
            '\r' => xml.push_str("&#xD;"),
            _ if is_allowed(c) => xml.push(c),
            // An error can quote what XML cannot hold.
            _ => xml.push(char::REPLACEMENT_CHARACTER),
        }
    }
}
