//! The order of a standard queue: oldest first, but quiet tenants before noisy ones.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::model::expiring::shrink_if_sparse;
use crate::model::message::{Phase, Progress};
use crate::model::quota::{BUSY_WINDOW, NOISY_BUSY_TIME, NOISY_IN_FLIGHT};
use crate::model::receipt::Key;
use crate::model::time::Timestamp;

type Turn = (u64, Key);

#[derive(Clone, Debug, Default)]
pub(super) struct Tenants {
    /// Every visible message with no tenant, and the oldest visible one of each quiet tenant.
    quiet: BTreeSet<Turn>,
    by_id: HashMap<Arc<str>, Tenant>,
    /// Short: each of them holds over a tenth of the messages in flight or of the processing time.
    noisy: Vec<Arc<str>>,
    total: Load,
}

#[derive(Clone, Debug, Default)]
struct Tenant {
    visible: BTreeSet<Turn>,
    noisy: bool,
    load: Load,
}

#[derive(Clone, Copy, Debug, Default)]
struct Load {
    in_flight: usize,
    /// Time that messages spent in flight, in the window that ends at `window_end`.
    busy: Duration,
    window_end: Timestamp,
}

impl Load {
    fn busy_at(&self, now: Timestamp) -> Duration {
        if now < self.window_end { self.busy } else { Duration::ZERO }
    }

    fn track(&mut self, before: Option<&Progress>, after: Option<&Progress>, now: Timestamp) {
        let in_flight = |progress: &&Progress| progress.phase == Phase::InFlight;
        match (before.filter(in_flight), after.filter(in_flight)) {
            (None, Some(_)) => self.in_flight += 1,
            (Some(flight), None) => {
                self.in_flight -= 1;
                self.busy =
                    self.busy_at(now) + now.min(flight.visible_at).since(flight.received_at);
                if now >= self.window_end {
                    self.window_end = now + BUSY_WINDOW;
                }
            }
            _ => {}
        }
    }
}

impl Tenant {
    /// Once noisy, a tenant stays so until its shares fall, however small its load becomes.
    fn is_noisy(&self, total: &Load, now: Timestamp) -> bool {
        let (in_flight, busy) = (self.load.in_flight, self.load.busy_at(now));
        let crowds =
            in_flight * 10 > total.in_flight && (self.noisy || in_flight >= NOISY_IN_FLIGHT);
        let hogs = busy * 10 > total.busy_at(now) && (self.noisy || busy >= NOISY_BUSY_TIME);
        !self.visible.is_empty() && (crowds || hogs)
    }

    /// What this tenant has among the quiet turns.
    fn offer(&self) -> Option<Turn> {
        self.visible.first().copied().filter(|_| !self.noisy)
    }
}

impl Tenants {
    /// Follows a message's arrival (no `before`), change or departure (no `after`).
    pub(super) fn track(
        &mut self,
        key: Key,
        tenant: Option<&Arc<str>>,
        before: Option<&Progress>,
        after: Option<&Progress>,
        now: Timestamp,
    ) {
        let turn = |progress: &Progress| {
            (progress.phase == Phase::Visible).then_some((progress.turn, key))
        };
        let (old_turn, new_turn) = (before.and_then(turn), after.and_then(turn));
        self.total.track(before, after, now);
        let Some(id) = tenant else {
            return replace(&mut self.quiet, old_turn, new_turn);
        };
        let window_end = self.total.window_end;
        self.revise(id, now, |tenant| {
            replace(&mut tenant.visible, old_turn, new_turn);
            tenant.load.track(before, after, now);
            tenant.load.window_end = tenant.load.window_end.min(window_end);
        });
    }

    /// Changes a tenant, and then judges it afresh.
    fn revise(&mut self, id: &Arc<str>, now: Timestamp, change: impl FnOnce(&mut Tenant)) {
        let tenant = self.by_id.entry(id.clone()).or_default();
        let old_offer = tenant.offer();
        change(tenant);
        let noisy = tenant.is_noisy(&self.total, now);
        match (std::mem::replace(&mut tenant.noisy, noisy), noisy) {
            (false, true) => self.noisy.push(id.clone()),
            (true, false) => self.noisy.retain(|other| other != id),
            _ => {}
        }
        replace(&mut self.quiet, old_offer, tenant.offer());
        if tenant.visible.is_empty() && tenant.load.in_flight == 0 {
            self.by_id.remove(id);
            shrink_if_sparse(&mut self.by_id);
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.quiet.is_empty() || !self.noisy.is_empty()
    }

    pub(super) fn next(&mut self, now: Timestamp) -> Option<Key> {
        for id in self.noisy.clone() {
            self.revise(&id, now, |_| {});
        }
        let (_, key) = self.quiet.first().or_else(|| {
            let noisy = self.noisy.iter().filter_map(|id| self.by_id.get(id));
            noisy
                .min_by_key(|tenant| (tenant.load.in_flight, tenant.visible.first()))?
                .visible
                .first()
        })?;
        Some(*key)
    }
}

fn replace(turns: &mut BTreeSet<Turn>, old: Option<Turn>, new: Option<Turn>) {
    if old != new {
        if let Some(old) = old {
            turns.remove(&old);
        }
        turns.extend(new);
    }
}
