//! Query parameters such as `MessageAttribute.1.Value.DataType`, read into the tree that the JSON
//! protocol would have sent.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::model::action::ActionName;
use crate::model::message_attributes::{SentValue, repeated_name};
use crate::model::quota::MAX_BATCH_ENTRIES;

/// The fullest legal batch has about 400 parameters.
const MAX_PARAMETERS: usize = 2500;
/// Twice the longest legal name. The rest is cut off, so that sorting stays quick.
const MAX_NAME_BYTES: usize = 200;

const INTEGERS: [&str; 6] = [
    "DelaySeconds",
    "MaxNumberOfMessages",
    "MaxNumberOfMessagesPerSecond",
    "MaxResults",
    "VisibilityTimeout",
    "WaitTimeSeconds",
];

#[derive(Clone, Copy)]
enum Shape {
    Texts,
    Entries,
    /// Pairs of a text under this name, and a text under `Value`.
    TextMap(&'static str),
    /// Pairs of a `Name` and a typed `Value`.
    AttributeMap,
}

/// What a name is a member of. Nothing is read deeper than a request can go, since each object
/// takes many times the length of its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Request,
    Entry,
    Attribute,
}

impl Shape {
    fn deepest(self) -> Level {
        match self {
            Self::Entries | Self::TextMap(_) => Level::Request,
            Self::AttributeMap => Level::Entry,
            Self::Texts => Level::Attribute,
        }
    }
}

/// The JSON member of a flattened list or map. The member's own name is accepted as well.
fn collection(name: &str) -> Option<(&'static str, Shape)> {
    Some(match name.strip_suffix('s').unwrap_or(name) {
        "Attribute" => ("Attributes", Shape::TextMap("Name")),
        "Tag" | "tag" => ("Tags", Shape::TextMap("Key")),
        "MessageAttribute" => ("MessageAttributes", Shape::AttributeMap),
        "MessageSystemAttribute" => ("MessageSystemAttributes", Shape::AttributeMap),
        "AttributeName" => ("AttributeNames", Shape::Texts),
        "MessageAttributeName" => ("MessageAttributeNames", Shape::Texts),
        "MessageSystemAttributeName" => ("MessageSystemAttributeNames", Shape::Texts),
        "TagKey" => ("TagKeys", Shape::Texts),
        "AWSAccountId" => ("AWSAccountIds", Shape::Texts),
        "StringListValue" => ("StringListValues", Shape::Texts),
        "BinaryListValue" => ("BinaryListValues", Shape::Texts),
        _ if name == "ActionName" || name == "Actions" => ("Actions", Shape::Texts),
        _ if name == "Entries" || name.ends_with("BatchRequestEntry") => {
            ("Entries", Shape::Entries)
        }
        _ => return None,
    })
}

/// Names and values, in the order of the names' parts.
#[derive(Debug)]
pub(crate) struct Parameters(Vec<(String, String)>);

impl Parameters {
    /// Reads URL-encoded forms. Of two parameters with one name, the later wins.
    pub(crate) fn parse(forms: &[&[u8]]) -> Result<Self> {
        let mut all = Vec::new();
        let pairs = forms.iter().flat_map(|form| form.split(|&byte| byte == b'&'));
        for pair in pairs.filter(|pair| !pair.is_empty()) {
            if all.len() == MAX_PARAMETERS {
                let message = format!("the request has more than {MAX_PARAMETERS} parameters");
                return Err(Error::malformed(message));
            }
            let mut halves = pair.splitn(2, |&byte| byte == b'=');
            let mut next_half = || decode(halves.next().unwrap_or_default());
            let (mut name, value) = (next_half()?, next_half()?);
            name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
            all.push((name, value));
        }
        let dot_first = |byte| (byte != b'.', byte);
        all.sort_by(|(a, _), (b, _)| a.bytes().map(dot_first).cmp(b.bytes().map(dot_first)));
        Ok(Self(all))
    }

    pub(crate) fn action(&self) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == "Action").map(|(_, value)| value.as_str())
    }

    pub(crate) fn into_request(mut self, action: ActionName) -> Result<Map<String, Value>> {
        let root = Node { value: None, below: &mut self.0, shared_bytes: 0 };
        let mut request = root.into_members(Level::Request)?;
        if action.right() != action {
            // Older SDKs write nothing at all for an empty list.
            request.entry("Entries").or_insert(Value::Array(Vec::new()));
        }
        Ok(request)
    }
}

/// The parameters whose names start alike, up to a dot. It is a view, and so builds no tree.
#[derive(Default)]
struct Node<'a> {
    /// Of the one whose name ends there.
    value: Option<String>,
    below: &'a mut [(String, String)],
    shared_bytes: usize,
}

impl<'a> Node<'a> {
    /// By the next part of their names.
    fn into_children(self) -> impl Iterator<Item = (String, Self)> {
        fn part(name: &str, start: usize) -> &str {
            name[start..].split('.').next().unwrap_or_default()
        }

        let start = self.shared_bytes;
        let runs = self.below.chunk_by_mut(move |(a, _), (b, _)| part(a, start) == part(b, start));
        runs.map(move |run| {
            let part = part(&run[0].0, start).to_owned();
            let end = start + part.len();
            let (here, below) =
                run.split_at_mut(run.partition_point(|(name, _)| name.len() == end));
            let value = here.last_mut().map(|(_, value)| std::mem::take(value));
            (part, Self { value, below, shared_bytes: end + 1 })
        })
    }

    fn into_members(self, level: Level) -> Result<Map<String, Value>> {
        let mut members = Map::new();
        for (name, node) in self.into_children() {
            if let Some((member, shape)) = collection(&name) {
                if level <= shape.deepest() {
                    members.insert(member.to_owned(), node.into_collection(&name, shape)?);
                }
            } else if let Some(text) = node.value {
                let value = match text.parse::<i64>() {
                    _ if !INTEGERS.contains(&name.as_str()) => text.into(),
                    Ok(number) => number.into(),
                    Err(_) => return Err(Error::invalid_value(&name, text, "Must be an integer.")),
                };
                members.insert(name, value);
            }
        }
        Ok(members)
    }

    fn into_collection(self, name: &str, shape: Shape) -> Result<Value> {
        let items = self.into_items(name)?.into_iter();
        let key_name = match shape {
            Shape::Texts => return Ok(items.filter_map(|item| item.value).collect()),
            Shape::Entries => {
                // Of a batch that has too many, only the count is needed.
                let entry = |(item, number): (Self, _)| match number {
                    ..=MAX_BATCH_ENTRIES => item.into_members(Level::Entry).map(Value::Object),
                    _ => Ok(Value::Null),
                };
                return items.zip(1..).map(entry).collect();
            }
            Shape::TextMap(key_name) => key_name,
            Shape::AttributeMap => "Name",
        };
        let mut map = Map::new();
        for item in items {
            let (mut key, mut value) = (None, Self::default());
            for (part, node) in item.into_children() {
                if part == key_name {
                    key = node.value;
                } else if part == "Value" {
                    value = node;
                }
            }
            let key = key.ok_or_else(|| Error::missing(&format!("{name}.{key_name}")))?;
            let value = match shape {
                Shape::AttributeMap if map.contains_key(&key) => return Err(repeated_name(&key)),
                Shape::AttributeMap => {
                    // serde reads a struct from a list too, which takes a quarter of the memory.
                    let mut members = value.into_members(Level::Attribute)?;
                    SentValue::MEMBERS.map(|name| members.remove(name)).into()
                }
                _ => value.value.unwrap_or_default().into(),
            };
            map.insert(key, value);
        }
        Ok(map.into())
    }

    /// The items in the order of their numbers. Old clients leave out the number of a lone item.
    fn into_items(self, name: &str) -> Result<Vec<Self>> {
        let Self { value, below, shared_bytes } = self;
        let letters_from = below.partition_point(|(name, _)| &name[shared_bytes..] < "A");
        let (below, unnumbered) = below.split_at_mut(letters_from);
        if unnumbered.iter().any(|(name, _)| name[shared_bytes..].starts_with("member.")) {
            return Err(Error::malformed(format!("{name} is a flattened list: write {name}.1")));
        }
        let lone =
            Self { value: value.filter(|text| !text.is_empty()), below: unnumbered, shared_bytes };
        let mut numbered = Vec::new();
        for (part, node) in (Self { value: None, below, shared_bytes }).into_children() {
            let number: u32 = part.parse().map_err(|_| {
                Error::malformed(format!("{name}.{part} does not end in a valid list index"))
            })?;
            numbered.push((number, node));
        }
        numbered.sort_by_key(|&(number, _)| number);
        let lone = Some(lone).filter(|lone| lone.value.is_some() || !lone.below.is_empty());
        Ok(lone.into_iter().chain(numbered.into_iter().map(|(_, node)| node)).collect())
    }
}

/// Unlike `form_urlencoded`, this refuses bytes that are not UTF-8, which would alter a body.
fn decode(text: &[u8]) -> Result<String> {
    let spaced: Vec<_> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    let decoded = match Cow::from(percent_decode(&spaced)) {
        Cow::Owned(decoded) => decoded,
        Cow::Borrowed(_) => spaced,
    };
    String::from_utf8(decoded).map_err(Error::malformed)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(form: &str) -> Result<Map<String, Value>> {
        Parameters::parse(&[form.as_bytes()])?.into_request(ActionName::SendMessageBatch)
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn entries_come_back_in_the_order_of_their_numbers_with_their_text_intact(
            texts in prop::collection::btree_map(any::<u32>(), any::<String>(), 0..=10),
        ) {
            let form = texts.iter().rev().map(|(number, text)| {
                let text = utf8_percent_encode(text, NON_ALPHANUMERIC);
                format!("Entries.{number}.MessageAttribute.1.Name={text}&Entries.{number}.Id={text}&")
            });
            let entries = texts.values().map(|text| json!({"Id": text, "MessageAttributes": {text: [null, null, null, null, null]}}));
            prop_assert_eq!(&read(&form.collect::<String>()).unwrap()["Entries"], &Value::from_iter(entries));
        }
    }
}
