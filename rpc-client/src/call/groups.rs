//! Keeps the requests of a FIFO group in their order, while each is made ready to send or retried.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{join, ready};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::coop::unconstrained;

/// A queue's URL and a group.
pub(super) type Group = (Arc<str>, String);

/// The line of each group that has a request under way.
#[derive(Debug, Default)]
pub(super) struct Groups(Mutex<BTreeMap<Group, Line>>);

#[derive(Debug, Default)]
struct Line {
    turn: Arc<tokio::sync::Mutex<()>>,
    members: usize,
    /// The number of its latest request.
    latest: u64,
}

/// A request's place in its group, through all its attempts.
pub(super) struct Place<'a> {
    groups: &'a Groups,
    group: Group,
    turn: Arc<tokio::sync::Mutex<()>>,
    number: u64,
}

impl Groups {
    pub(super) fn join(&self, group: Group) -> Place<'_> {
        let mut lines = self.0.lock();
        let line = lines.entry(group.clone()).or_default();
        (line.members, line.latest) = (line.members + 1, line.latest + 1);
        Place { groups: self, group, turn: line.turn.clone(), number: line.latest }
    }
}

impl Place<'_> {
    /// Joins the lines for the group's turn and for `permit` now, before a later request can.
    pub(super) fn turn_with<P: Future>(
        &self,
        permit: P,
    ) -> impl Future<Output = (OwnedMutexGuard<()>, P::Output)> + use<P> {
        let mut both = Box::pin(unconstrained(join(self.turn.clone().lock_owned(), permit)));
        // Two requests that joined the lines in different orders could wait for each other.
        let _alone = self.groups.0.lock();
        (&mut both).now_or_never().map_or(both.right_future(), |it| ready(it).left_future())
    }

    /// Whether a retry would now run behind a request that was made after it.
    pub(super) fn is_followed(&self) -> bool {
        self.groups.0.lock().get(&self.group).is_some_and(|line| line.latest != self.number)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lines = self.groups.0.lock();
        match lines.get_mut(&self.group) {
            Some(Line { members: members @ 2.., .. }) => *members -= 1,
            _ => drop(lines.remove(&self.group)),
        }
    }
}
