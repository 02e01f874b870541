//! The order of a FIFO queue: only the leading run of a group's visible messages can be taken.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::model::expiring::shrink_if_sparse;
use crate::model::message::{Phase, Progress};
use crate::model::receipt::Key;

#[derive(Clone, Debug, Default)]
pub(super) struct Groups {
    by_id: HashMap<Arc<str>, Group>,
    /// The first message of each group that can deliver, in the order the groups became ready.
    ready: BTreeMap<u64, Key>,
    last_ticket: u64,
}

#[derive(Clone, Debug, Default)]
struct Group {
    /// Each message and whether it is visible, in key order. Messages leave near the front.
    line: VecDeque<(Key, bool)>,
    /// Its place among the ready groups.
    ticket: Option<u64>,
}

impl Group {
    /// The place of the first message with this key or a later one.
    fn place_of(&self, key: Key) -> usize {
        // Nearly every search ends among the ten messages at the front, however long the line is.
        let near_front = self.line.iter().take(11).position(|&(other, _)| other >= key);
        near_front.unwrap_or_else(|| self.line.partition_point(|&(other, _)| other < key))
    }
}

impl Groups {
    /// Follows a message's arrival (no `before`), change or departure (no `after`).
    pub(super) fn track(
        &mut self,
        key: Key,
        id: &Arc<str>,
        before: Option<&Progress>,
        after: Option<&Progress>,
    ) {
        let group = self.by_id.entry(id.clone()).or_default();
        match (before, after.map(|progress| (key, progress.phase == Phase::Visible))) {
            (None, Some(entry)) => group.line.push_back(entry),
            (Some(_), Some(entry)) => {
                let place = group.place_of(key);
                group.line[place] = entry;
            }
            (_, None) => {
                group.line.remove(group.place_of(key));
                if group.line.capacity() > 4 * group.line.len().max(4) {
                    group.line.shrink_to(2 * group.line.len());
                }
            }
        }

        if let Some(&(first, true)) = group.line.front() {
            let ticket = *group.ticket.get_or_insert_with(|| {
                self.last_ticket += 1;
                self.last_ticket
            });
            self.ready.insert(ticket, first);
        } else if let Some(ticket) = group.ticket.take() {
            self.ready.remove(&ticket);
        }
        if group.line.is_empty() {
            self.by_id.remove(id);
            shrink_if_sparse(&mut self.by_id);
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next message for a receive, which drains the group that it last took from first.
    pub(super) fn next(&self, last_taken: Option<(&str, Key)>) -> Option<Key> {
        let in_same_run = last_taken.and_then(|(id, key)| {
            let group = self.by_id.get(id)?;
            let &(next, visible) = group.line.get(group.place_of(key + 1))?;
            visible.then_some(next)
        });
        in_same_run.or_else(|| self.ready.values().next().copied())
    }
}
