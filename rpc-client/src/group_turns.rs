//! Keeps the requests of a FIFO group in their order, while each is made ready to send.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// A queue's URL and a group.
pub(crate) type Group = (Arc<str>, String);
type Line = Arc<tokio::sync::Mutex<()>>;

/// The line of each group that has one, with how many stand in it.
#[derive(Debug, Default)]
pub(crate) struct GroupTurns {
    lines: Mutex<BTreeMap<Group, (Line, usize)>>,
    joining: Mutex<()>,
}

/// The group's next request waits until this is dropped.
pub(crate) struct Turn<'a> {
    turns: &'a GroupTurns,
    group: Group,
    first_in_line: Option<OwnedMutexGuard<()>>,
}

impl GroupTurns {
    /// Waits for a turn and for `permit`, in both lines at once.
    pub(crate) async fn wait_with<P>(
        &self,
        group: Group,
        permit: impl Future<Output = P>,
    ) -> (Turn<'_>, P) {
        let mut both = pin!(async { tokio::join!(biased; self.wait(group), permit) });
        // Two requests that joined the lines in different orders could wait for each other.
        let poll = poll_fn(|context| {
            let _alone = self.joining.lock();
            both.as_mut().poll(context)
        });
        poll.await
    }

    async fn wait(&self, group: Group) -> Turn<'_> {
        let line = {
            let mut lines = self.lines.lock();
            let (line, standing) = lines.entry(group.clone()).or_default();
            *standing += 1;
            line.clone()
        };
        let mut turn = Turn { turns: self, group, first_in_line: None };
        turn.first_in_line = Some(line.lock_owned().await);
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut lines = self.turns.lines.lock();
        match lines.get_mut(&self.group) {
            Some((_, standing @ 2..)) => *standing -= 1,
            _ => drop(lines.remove(&self.group)),
        }
    }
}

/// The number of each group's latest request, while any of its requests may be retried.
#[derive(Debug, Default)]
pub(crate) struct GroupOrder(Mutex<BTreeMap<Group, Arc<AtomicU64>>>);

/// A request's number in its group.
pub(crate) struct Place<'a> {
    order: &'a GroupOrder,
    group: Group,
    latest: Option<Arc<AtomicU64>>,
    number: u64,
}

impl GroupOrder {
    pub(crate) fn join(&self, group: Group) -> Place<'_> {
        let latest = self.0.lock().entry(group.clone()).or_default().clone();
        Place { order: self, group, number: latest.fetch_add(1, Relaxed) + 1, latest: Some(latest) }
    }
}

impl Place<'_> {
    /// Whether a retry would now run behind a request that was made after it.
    pub(crate) fn is_followed(&self) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.load(Relaxed) != self.number)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut groups = self.order.0.lock();
        if self.latest.take().is_some_and(|latest| Arc::strong_count(&latest) == 2) {
            groups.remove(&self.group);
        }
    }
}
