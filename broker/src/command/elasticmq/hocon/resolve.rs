//! From definitions to values: substitutions are made, and sections are merged.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

use super::bounds::{MAX_STEPS, Room, check_levels};
use super::tree::{Keys, Node, Place, Substitution};

/// `variable` gives the value of a name that is no key. Every single value comes back as text.
pub(in crate::command::elasticmq) fn resolve(
    top: &Keys,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<Map<String, Value>> {
    let mut resolver = Resolver {
        top,
        variable,
        room: Room::new(),
        steps: 0,
        begun: BTreeSet::new(),
        redefining: BTreeSet::new(),
        done: BTreeMap::new(),
        has_met_itself: false,
    };
    resolver.section(top, &[])
}

struct Resolver<'a> {
    top: &'a Keys,
    variable: &'a dyn Fn(&str) -> Option<String>,
    room: Room,
    steps: usize,
    /// The substitutions that wait for the value at hand.
    begun: BTreeSet<usize>,
    /// The first substitution of each definition at hand that follows others of its key.
    redefining: BTreeSet<usize>,
    done: BTreeMap<(usize, Vec<String>), Option<Value>>,
    has_met_itself: bool,
}

/// In each method, a section gets only the keys on the path `only`, or all keys if that is empty.
/// That lets one key of a section refer to another. `None` is an unset `${?…}`.
impl Resolver<'_> {
    fn section(&mut self, keys: &Keys, only: &[String]) -> Result<Map<String, Value>> {
        let mut members = Map::new();
        if let Some((key, rest)) = only.split_first() {
            let all = keys.get(key).map_or(&[][..], Vec::as_slice);
            self.room.take(key.len() + all.iter().map(|node| parts(node).len()).sum::<usize>())?;
            // A definition that refers to its own key means those before it.
            let earlier = all.iter().take_while(|node| !self.is_begun(node)).count();
            self.has_met_itself |= earlier < all.len();
            members.extend(self.latest(&all[..earlier], rest)?.map(|it| (key.clone(), it)));
        } else {
            for (key, definitions) in keys {
                self.room.take(key.len())?;
                members.extend(self.latest(definitions, &[])?.map(|it| (key.clone(), it)));
            }
        }
        Ok(members)
    }

    fn is_begun(&self, node: &Node) -> bool {
        substitutions(node).any(|id| self.begun.contains(&id) || self.redefining.contains(&id))
    }

    /// Sections merge. Any other value hides the definitions before it, which are never resolved.
    fn latest(&mut self, definitions: &[Node], only: &[String]) -> Result<Option<Value>> {
        let mut counting = Vec::new();
        for (earlier, definition) in definitions.iter().enumerate().rev() {
            let id = substitutions(definition).next().filter(|_| earlier > 0);
            let added = id.filter(|&id| self.redefining.insert(id));
            counting.extend(self.value(definition, only)?);
            if let Some(id) = added {
                self.redefining.remove(&id);
            }
            if counting.last().is_some_and(|value| !value.is_object()) {
                break;
            }
        }
        Ok(counting.into_iter().rev().reduce(merge))
    }

    fn value(&mut self, node: &Node, only: &[String]) -> Result<Option<Value>> {
        self.steps += 1;
        ensure!(self.steps <= MAX_STEPS, "a chain of substitutions takes over {MAX_STEPS} steps");
        self.room.take(0)?;
        let value = match node {
            Node::Null => Some(Value::Null),
            Node::Text(text) | Node::Space(text) => {
                self.room.take(text.len())?;
                Some(text.as_str().into())
            }
            Node::List(items) => {
                let values = items.iter().filter_map(|item| self.value(item, &[]).transpose());
                Some(Value::Array(values.collect::<Result<_>>()?))
            }
            Node::Section(keys) => Some(self.section(keys, only)?.into()),
            Node::Joined(parts, place) => self.join(parts, place, only)?,
            Node::Substitution(substitution) => self.substitute(substitution, only)?,
        };
        self.steps -= 1;
        Ok(value)
    }

    fn join(&mut self, parts: &[Node], place: &Place, only: &[String]) -> Result<Option<Value>> {
        let mut values = Vec::new();
        for part in parts {
            values.extend(self.value(part, only)?.map(|it| (matches!(part, Node::Space(_)), it)));
        }
        let is_one_value = matches!(values[..], [] | [(false, _)]);
        if !is_one_value && values.iter().all(|(_, it)| !it.is_object() && !it.is_array()) {
            let text: String = values.iter().map(|(_, it)| it.as_str().unwrap_or("null")).collect();
            return Ok(Some(text.into()));
        }
        let mut values = values.into_iter().filter(|(is_space, _)| !is_space).map(|(_, it)| it);
        let Some(first) = values.next() else { return Ok(None) };
        let joined = values.try_fold(first, |joined, next| match (joined, next) {
            (Value::Array(mut items), Value::Array(more)) => {
                items.extend(more);
                Ok(Value::Array(items))
            }
            (joined @ Value::Object(_), next @ Value::Object(_)) => Ok(merge(joined, next)),
            _ => Err(place.error(
                "a section or a list cannot be joined to another kind of value; is a comma missing?",
            )),
        });
        joined.map(Some)
    }

    fn substitute(&mut self, it: &Substitution, only: &[String]) -> Result<Option<Value>> {
        self.room.take_path(only)?;
        let key = (it.id, only.to_vec());
        if !self.done.contains_key(&key) {
            let value = self.look_up(it, only)?;
            self.done.insert(key.clone(), value);
        }
        let Some(Some(value)) = self.done.get(&key) else { return Ok(None) };
        measure(value, 0, &mut self.room).map_err(|error| it.place.error(error))?;
        Ok(Some(value.clone()))
    }

    fn look_up(&mut self, it: &Substitution, only: &[String]) -> Result<Option<Value>> {
        let written = &it.path[it.written_from..];
        let name = written.join(".");
        let refuse = |what| it.place.error(format_args!("${{{name:.200}}} {what}"));
        let circle = "refers to itself, and has no earlier value";
        if !self.begun.insert(it.id) {
            return if it.is_optional { Ok(None) } else { Err(refuse(circle)) };
        }
        self.has_met_itself = false;
        let mut found = self.at(&it.path, only)?;
        if found.is_none() && it.written_from > 0 {
            found = self.at(written, only)?;
        }
        self.begun.remove(&it.id);
        let found = found.or_else(|| (self.variable)(&name).map(Value::from));
        if found.is_none() && !it.is_optional {
            bail!(refuse(if self.has_met_itself {
                circle
            } else {
                "is neither a key nor a variable"
            }));
        }
        Ok(found)
    }

    fn at(&mut self, path: &[String], only: &[String]) -> Result<Option<Value>> {
        let whole = [path, only].concat();
        self.room.take_path(&whole)?;
        let top = Value::Object(self.section(self.top, &whole)?);
        Ok(path.iter().try_fold(top, |mut value, key| value.get_mut(key).map(Value::take)))
    }
}

fn parts(node: &Node) -> &[Node] {
    match node {
        Node::Joined(parts, _) => parts,
        single => std::slice::from_ref(single),
    }
}

fn substitutions(node: &Node) -> impl Iterator<Item = usize> {
    parts(node).iter().filter_map(|part| match part {
        Node::Substitution(it) => Some(it.id),
        _ => None,
    })
}

fn merge(earlier: Value, later: Value) -> Value {
    match (earlier, later) {
        (Value::Object(mut members), Value::Object(more)) => {
            for (key, value) in more {
                let member = members.entry(key).or_insert(Value::Null);
                *member = merge(member.take(), value);
            }
            members.into()
        }
        (_, later) => later,
    }
}

/// Takes the room for a copy, before it is made.
fn measure(value: &Value, levels: usize, room: &mut Room) -> Result<()> {
    check_levels(levels)?;
    room.take(value.as_str().map_or(0, str::len))?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| measure(item, levels + 1, room)),
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            room.take(key.len())?;
            measure(member, levels + 1, room)
        }),
        _ => Ok(()),
    }
}
