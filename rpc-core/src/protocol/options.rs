//! The attribute `Options`: a JSON object, of which each reader takes the fields that it knows.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::attribute::Attribute;
use super::item_count::may_have_more_items;
use super::message::{OutgoingMessage, ReceivedMessage};
use crate::contract::to_json;

const MAX_FIELDS: usize = 100;

/// How often the request was delivered in all, before it was copied and since.
pub fn receives_in_all(message: &ReceivedMessage) -> u32 {
    #[derive(Deserialize)]
    struct Earlier {
        receives: u32,
    }
    let earlier = Attribute::Options.get(message).and_then(|it| serde_json::from_str(it).ok());
    earlier.map_or(0, |Earlier { receives }| receives).saturating_add(message.receive_count)
}

/// Gives `copy` the options of `original`, and its count of receives if that is wanted.
///
/// A copy is sent with the server's rights, so it must not vouch for a `sender` that anyone wrote.
pub fn copy_options(original: &ReceivedMessage, copy: &mut OutgoingMessage, with_receives: bool) {
    copy.attributes.remove(Attribute::Options.name());
    let text = Attribute::Options.get(original).map_or("{}", |text| text);
    if may_have_more_items(text, MAX_FIELDS) {
        return;
    }
    let Ok(mut fields) = serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(text) else {
        // Another program's attribute of that name.
        if !text.trim_start().starts_with('{') {
            Attribute::Options.set(copy, text);
        }
        return;
    };
    fields.remove("sender");
    if with_receives {
        let count = to_raw_value(&receives_in_all(original)).expect("a number is JSON");
        fields.insert("receives".to_owned(), count);
    }
    if !fields.is_empty() {
        Attribute::Options.set(copy, to_json(&fields).expect("it was read as JSON"));
    }
}
