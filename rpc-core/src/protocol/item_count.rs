//! Looking at a message's JSON before it becomes a collection, which can take twenty times its length.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Whether this may hold over `most` items: it is long enough, and is no array or object of fewer.
pub fn may_have_more_items(json: &str, most: usize) -> bool {
    // Each item takes a character and a comma at least.
    let count = || serde_json::Deserializer::from_str(json).deserialize_any(Count);
    json.len() > 2 * most && !count().is_ok_and(|count| count <= most)
}

struct Count;

impl<'de> Visitor<'de> for Count {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<usize, A::Error> {
        let items = std::iter::from_fn(|| list.next_element::<IgnoredAny>().transpose());
        items.map(|item| item.map(|_| 1)).sum()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<usize, A::Error> {
        let items = std::iter::from_fn(|| map.next_entry::<IgnoredAny, IgnoredAny>().transpose());
        items.map(|item| item.map(|_| 1)).sum()
    }
}
