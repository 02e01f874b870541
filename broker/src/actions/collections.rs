//! The lists and maps of requests. They refuse to grow without bound: a megabyte of tiny items
//! would otherwise take a hundred times that in memory.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};

const MAX_ITEMS: usize = 1000;

/// A list. Items beyond the first `KEPT` are counted, but not read.
#[derive(Debug)]
pub(crate) struct List<T, const KEPT: usize = MAX_ITEMS> {
    pub(super) items: Vec<T>,
    pub(super) len: usize,
}

/// A map, in the order it was written. Entries beyond the first `KEPT` are dropped.
#[derive(Debug)]
pub(crate) struct Pairs<K = String, V = String, const KEPT: usize = MAX_ITEMS>(
    pub(crate) Vec<(K, V)>,
);

/// The items of a list that may be absent.
pub(super) fn items<T>(list: Option<List<T>>) -> Vec<T> {
    list.map(|list| list.items).unwrap_or_default()
}

/// The entries of a map that may be absent.
pub(super) fn pairs<K, V, const KEPT: usize>(map: Option<Pairs<K, V, KEPT>>) -> Vec<(K, V)> {
    map.map(|map| map.0).unwrap_or_default()
}

/// The Query protocol cannot tell an empty collection from an absent one, so neither does SQS.
pub(super) fn not_empty<T>(items: Vec<T>, parameter: &str) -> Result<Vec<T>> {
    if items.is_empty() { Err(Error::missing(parameter)) } else { Ok(items) }
}

impl<T, const KEPT: usize> FromIterator<T> for List<T, KEPT> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = Vec::from_iter(items);
        Self { len: items.len(), items }
    }
}

struct Reader<T>(PhantomData<T>);

fn too_many() -> String {
    format!("a list or map has more than {MAX_ITEMS} items")
}

impl<'de, T: Deserialize<'de>, const KEPT: usize> Visitor<'de> for Reader<List<T, KEPT>> {
    type Value = List<T, KEPT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::with_capacity(KEPT.min(10));
        while items.len() < KEPT {
            match list.next_element()? {
                Some(item) => items.push(item),
                None => return Ok(List { len: items.len(), items }),
            }
        }
        let mut len = KEPT;
        while list.next_element::<IgnoredAny>()?.is_some() {
            len += 1;
        }
        if len > KEPT && KEPT == MAX_ITEMS {
            return Err(A::Error::custom(too_many()));
        }
        Ok(List { items, len })
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>, const KEPT: usize> Visitor<'de>
    for Reader<Pairs<K, V, KEPT>>
{
    type Value = Pairs<K, V, KEPT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut pairs, mut len) = (Vec::new(), 0);
        while let Some((key, value)) = map.next_entry::<K, Option<V>>()? {
            len += 1;
            if len > MAX_ITEMS {
                return Err(A::Error::custom(too_many()));
            }
            pairs.extend(value.filter(|_| pairs.len() < KEPT).map(|value| (key, value)));
        }
        Ok(Pairs(pairs))
    }
}

impl<'de, T: Deserialize<'de>, const KEPT: usize> Deserialize<'de> for List<T, KEPT> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Reader::<Self>(PhantomData))
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>, const KEPT: usize> Deserialize<'de>
    for Pairs<K, V, KEPT>
{
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Reader::<Self>(PhantomData))
    }
}
