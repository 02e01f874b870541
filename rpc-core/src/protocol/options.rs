//! The attribute `Options`: a JSON object, of which each reader takes the fields that it knows.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::attribute::Attribute;
use super::item_count::may_have_more_items;
use super::message::{Attributes, OutgoingMessage, ReceivedMessage};
use crate::contract::to_json;

const MAX_FIELDS: usize = 100;

type Fields = BTreeMap<String, Box<RawValue>>;

/// How often the request was delivered in all, before it was copied and since.
pub fn receives_in_all(message: &ReceivedMessage) -> u32 {
    #[derive(Deserialize)]
    struct Earlier {
        receives: u32,
    }
    let earlier = Attribute::Options.get(message).and_then(|it| serde_json::from_str(it).ok());
    earlier.map_or(0, |Earlier { receives }| receives).saturating_add(message.receive_count)
}

/// Lets `copy` go on with the count of receives that `original` has reached.
pub fn carry_receives(original: &ReceivedMessage, copy: &mut OutgoingMessage) {
    set_option(&mut copy.attributes, "receives", receives_in_all(original));
}

pub(super) fn read_options<T: DeserializeOwned>(attributes: &Attributes) -> Result<T, String> {
    let text = text_of(attributes);
    // A struct would also be read from an array, which no copy could keep.
    fields_of(text)?;
    serde_json::from_str(text).map_err(|error| error.to_string())
}

pub(super) fn set_option(attributes: &mut Attributes, name: &str, value: impl Serialize) {
    let value = to_raw_value(&value).expect("it is a text or an integer");
    edit_options(attributes, |fields| drop(fields.insert(name.to_owned(), value)));
}

/// An object that cannot be read is dropped. Other text is another program's, and stays.
pub(super) fn edit_options(attributes: &mut Attributes, edit: impl FnOnce(&mut Fields)) {
    let text = text_of(attributes);
    let mut fields = match fields_of(text) {
        Err(_) if !text.trim_start().starts_with('{') => return,
        fields => fields.unwrap_or_default(),
    };
    edit(&mut fields);
    match fields.is_empty() {
        true => attributes.remove(Attribute::Options.name()),
        false => attributes
            .insert(Attribute::Options.name(), to_json(&fields).expect("it was read as JSON")),
    }
}

fn text_of(attributes: &Attributes) -> &str {
    attributes.get(Attribute::Options.name()).map_or("{}", |text| text)
}

pub(super) fn fields_of(text: &str) -> Result<Fields, String> {
    if may_have_more_items(text, MAX_FIELDS) {
        return Err(format!("they have over {MAX_FIELDS} fields"));
    }
    serde_json::from_str(text).map_err(|error| error.to_string())
}
