//! Translates between the JSON protocol's shapes and the Query protocol, as an old SDK would.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use roxmltree::{Document, Node};

use super::{Value, json, text};

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string().replace("%20", "+")
}

pub(crate) fn flatten(action: &str, parameters: &Value) -> String {
    let mut pairs = vec![format!("Action={action}&Version=2012-11-05")];
    flatten_into(&mut pairs, action, "", parameters);
    pairs.join("&")
}

fn flatten_into(pairs: &mut Vec<String>, action: &str, path: &str, value: &Value) {
    let members = match value {
        Value::Object(members) => members,
        Value::Null => return,
        Value::String(text) => return pairs.push(format!("{path}={}", encode(text))),
        scalar => return pairs.push(format!("{path}={scalar}")),
    };
    let dot = if path.is_empty() { "" } else { "." };
    for (member, value) in members {
        let item = format!("{path}{dot}{}", item_name(action, member));
        match value {
            Value::Array(list) if list.is_empty() => pairs.push(format!("{path}{dot}{member}=")),
            Value::Array(list) => {
                for (number, value) in (1..).zip(list) {
                    flatten_into(pairs, action, &format!("{item}.{number}"), value);
                }
            }
            Value::Object(map) => {
                let key_name = if item == "Tag" { "Key" } else { "Name" };
                for (number, (key, value)) in (1..).zip(map) {
                    pairs.push(format!("{item}.{number}.{key_name}={}", encode(key)));
                    flatten_into(pairs, action, &format!("{item}.{number}.Value"), value);
                }
            }
            scalar => flatten_into(pairs, action, &format!("{path}{dot}{member}"), scalar),
        }
    }
}

fn item_name(action: &str, member: &str) -> String {
    match member {
        "Entries" => format!("{action}RequestEntry"),
        "Actions" => "ActionName".to_owned(),
        "tags" => "Tag".to_owned(),
        plural => plural.trim_end_matches('s').to_owned(),
    }
}

/// The name of the root element, and what it holds.
pub(super) fn read_xml(xml: &str) -> (String, Value) {
    let document = Document::parse(xml).unwrap_or_else(|error| panic!("{error}: {xml:?}"));
    let root = document.root_element();
    assert_eq!(root.tag_name().namespace(), Some("http://queue.amazonaws.com/doc/2012-11-05/"));
    (root.tag_name().name().to_owned(), read_element(root))
}

fn read_element(element: Node) -> Value {
    let parent = element.tag_name().name();
    if !parent.ends_with("Result") && element.first_element_child().is_none() {
        return read_scalar(parent, element.text().unwrap_or_default());
    }
    let mut object = json!({});
    for child in element.children() {
        assert!(child.is_element(), "text between the elements of {parent}");
        let (name, value) = (child.tag_name().name(), read_element(child));
        if let Some(list) = list_name(parent, name) {
            let list = object.as_object_mut().unwrap().entry(list).or_insert(json!([]));
            list.as_array_mut().unwrap().push(value);
        } else if let "Attribute" | "MessageAttribute" | "Tag" = name {
            let key = text(&value[if name == "Tag" { "Key" } else { "Name" }]);
            object[format!("{name}s")][key] = value["Value"].clone();
        } else {
            assert!(object[name].is_null(), "{name} is repeated in {parent}");
            object[name] = value;
        }
    }
    object
}

fn list_name(parent: &str, child: &str) -> Option<&'static str> {
    let is_own_entry = child.strip_suffix("Entry") == Some(parent);
    match (parent, child) {
        ("ListQueuesResult", "QueueUrl") => Some("QueueUrls"),
        ("ListDeadLetterSourceQueuesResult", "QueueUrl") => Some("queueUrls"),
        ("ReceiveMessageResult", "Message") => Some("Messages"),
        ("ListMessageMoveTasksResult", _) if is_own_entry => Some("Results"),
        (_, "BatchResultErrorEntry") => Some("Failed"),
        _ => is_own_entry.then_some("Successful"),
    }
}

fn read_scalar(name: &str, text: &str) -> Value {
    match name {
        "SenderFault"
        | "StartedTimestamp"
        | "MaxNumberOfMessagesPerSecond"
        | "ApproximateNumberOfMessagesMoved"
        | "ApproximateNumberOfMessagesToMove" => text.parse().unwrap(),
        _ => text.into(),
    }
}
