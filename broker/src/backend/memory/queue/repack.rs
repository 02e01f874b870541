//! Moving messages to fresh memory.
//!
//! An allocator keeps blocks of one size together, in pages that it can use for nothing else while
//! one block lives. A few survivors so hold on to all that their neighbours have freed, until they
//! are copied side by side.

use std::sync::Arc;

use super::state::Queue;
use super::work_limit::WorkLimit;
use crate::model::message::{Content, Extras, Message};
use crate::model::message_attributes::Value;
use crate::model::receipt::Key;

/// Indexes are copied in one go or not at all. They are a fifth of the smallest message's memory.
const MOST_INDEXED: usize = 50_000;

impl Queue {
    /// Copies some messages from this key on, and gives the key to go on from. Nothing that a
    /// client can see changes.
    pub(crate) fn repack(&mut self, from: Key) -> Option<Key> {
        let mut work = WorkLimit::new();
        for (key, place) in self.backlog.places_from(from) {
            if work.is_spent() {
                return Some(key);
            }
            work.spend(place.content.footprint());
            let Content { body, body_digest, extras } = &place.content;
            let extras = extras.as_deref().map(|extras| Arc::new(copy_extras(extras)));
            let content = Content { body: Arc::from(&**body), body_digest: *body_digest, extras };
            let fresh = Box::new(Message { content, ..**place });
            *place = fresh;
        }
        if self.counts().total() <= MOST_INDEXED {
            self.backlog.copy_indexes();
        }
        None
    }
}

/// The group stays where it is, since the indexes share it.
fn copy_extras(extras: &Extras) -> Extras {
    let mut extras = extras.clone();
    for text in [&mut extras.trace_header, &mut extras.deduplication_id].into_iter().flatten() {
        *text = Arc::from(&**text);
    }
    for attribute in &mut extras.attributes {
        match &mut attribute.value {
            Value::Text(text) => *text = Arc::from(&**text),
            Value::Binary(bytes) => *bytes = Arc::from(&**bytes),
        }
    }
    extras
}
