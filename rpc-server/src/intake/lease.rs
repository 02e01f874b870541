//! Keeps a request hidden from other servers while this one works on it.
//!
//! Renewals run on a thread of their own, so they go on whatever a handler does with its thread.
//! A request that ends before its first renewal never involves the other thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::MAX_INVISIBILITY;
use sqs_rpc_core::runtime::{AfterDelete, LogLimit, Receipts, SqsClient};
use sqs_rpc_core::{TransportError, warn_limited};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::delivery::{Cancellation, Disposal, Outcome, Run};
use crate::observe::{Monitor, STALL_CHECK};
use crate::settings::Settings;

/// SQS refuses, rather than shortens, a renewal that passes its cap, so we stay clear of it.
const CAP_MARGIN: Duration = Duration::from_secs(30);

/// What the leases on one queue share.
pub(crate) struct Leases {
    queue: Arc<str>,
    visibility_timeout: Duration,
    run_through_outages: bool,
    pub(crate) receipts: Receipts,
    pub(crate) monitor: Monitor,
    unrenewed: Mutex<Unrenewed>,
    due_sooner: Notify,
    refusals: LogLimit,
}

/// When a lease is first due, and a number that tells it from others.
type Place = (Instant, u64);

/// The leases that have not been renewed yet. Each holds a slot, which bounds them.
#[derive(Default)]
struct Unrenewed {
    by_place: BTreeMap<Place, Arc<LeaseState>>,
    count: u64,
    /// When they are next looked at, if that is planned.
    next_look: Option<Instant>,
}

/// What a lease shares with the task that renews it.
struct LeaseState {
    receipt_handle: String,
    received_at: Instant,
    expires_at: Mutex<Instant>,
    run: Arc<Run>,
    renewing: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// Our hold on one delivery. Dropping it settles the request, as interrupted unless told otherwise.
pub(crate) struct Lease {
    leases: Arc<Leases>,
    place: Place,
    state: Arc<LeaseState>,
    ending: (Outcome, Disposal),
    after_delete: AfterDelete,
}

impl Leases {
    pub(crate) fn new(
        renewal_sqs: &Arc<SqsClient>,
        queue: Arc<str>,
        settings: &Settings,
        monitor: Monitor,
    ) -> Self {
        Self {
            receipts: Receipts::new(renewal_sqs, &queue),
            queue,
            visibility_timeout: settings.visibility_timeout,
            run_through_outages: settings.run_through_outages,
            monitor,
            unrenewed: Mutex::default(),
            due_sooner: Notify::new(),
            refusals: LogLimit::default(),
        }
    }

    /// `run` is stopped if the lease is lost.
    pub(super) fn take(
        self: &Arc<Self>,
        receipt_handle: String,
        received_at: Instant,
        run: Arc<Run>,
    ) -> Lease {
        let expires_at = Mutex::new(received_at + self.visibility_timeout);
        let renewing = Mutex::default();
        let state = Arc::new(LeaseState { receipt_handle, received_at, expires_at, run, renewing });
        let mut unrenewed = self.unrenewed.lock();
        unrenewed.count += 1;
        let place = (received_at + self.visibility_timeout / 2, unrenewed.count);
        if Instant::now() >= self.last_chance(received_at + self.visibility_timeout) {
            state.run.stop(Cancellation::Stalled);
        } else {
            unrenewed.by_place.insert(place, state.clone());
            if unrenewed.next_look.is_none_or(|at| place.0 < at) {
                unrenewed.next_look = Some(place.0);
                self.due_sooner.notify_one();
            }
        }
        let ending = (Outcome::Interrupted, Disposal::Release(Duration::ZERO));
        Lease { leases: self.clone(), place, state, ending, after_delete: AfterDelete::default() }
    }

    /// An old handle still works on SQS, so a change that arrived late would undo the lease of the
    /// request's new owner. A lease in its last quarter is therefore left to run out.
    fn last_chance(&self, expires_at: Instant) -> Instant {
        expires_at - self.visibility_timeout / 4
    }

    pub(super) fn release(&self, handle: String, delay: Duration, expires_at: Instant) {
        self.receipts.release(&self.queue, handle, delay, Some(self.last_chance(expires_at)));
    }

    /// Gives each lease that reaches half time a task that renews it. It never ends.
    pub(crate) async fn keep(self: Arc<Self>) {
        loop {
            match self.start_renewing() {
                Some(next) => drop(timeout_at(next, self.due_sooner.notified()).await),
                None => self.due_sooner.notified().await,
            }
        }
    }

    fn start_renewing(self: &Arc<Self>) -> Option<Instant> {
        let (mut unrenewed, now) = (self.unrenewed.lock(), Instant::now());
        while let Some(first) = unrenewed.by_place.first_entry().filter(|it| it.key().0 <= now) {
            let state = first.remove();
            let task = tokio::spawn(self.clone().renew_until_lost(state.clone()));
            *state.renewing.lock() = Some(AbortOnDropHandle::new(task));
        }
        unrenewed.next_look = unrenewed.by_place.keys().next().map(|(due, _)| *due);
        unrenewed.next_look
    }

    async fn renew_until_lost(self: Arc<Self>, state: Arc<LeaseState>) {
        let cap = state.received_at + MAX_INVISIBILITY - CAP_MARGIN;
        let (mut expires_at, mut refusal) = (*state.expires_at.lock(), None);
        while expires_at + CAP_MARGIN < cap {
            sleep_until(expires_at - self.visibility_timeout / 2).await;
            if !self.is_worth_keeping(&state.run, expires_at).await {
                return state.run.stop(Cancellation::Stalled);
            }
            let until_cap = Duration::from_secs(cap.duration_since(Instant::now()).as_secs());
            let term = self.visibility_timeout.min(until_cap);
            let renewal = self.renew(&state.receipt_handle, term, expires_at);
            match timeout_at(expires_at, renewal).await {
                Ok(Ok(renewed_at)) => expires_at = renewed_at + term,
                failed => {
                    refusal = failed.ok().and_then(Result::err);
                    break;
                }
            }
            *state.expires_at.lock() = expires_at;
        }
        // No more can be had, but what we have still holds.
        sleep_until(expires_at).await;
        // Not sooner, since a renewal is also refused when it loses a race with the delete.
        if let Some(error) = refusal {
            warn_limited!(self.refusals, %error, "SQS refused to renew a lease");
        }
        // A job that started again would only meet the cap again.
        let outlasts_the_cap = expires_at + CAP_MARGIN >= cap && state.run.is_claimed_job.get();
        if !(outlasts_the_cap || self.run_through_outages && state.run.has_started.get()) {
            state.run.stop(Cancellation::LeaseLost);
        }
    }

    /// Not if it is stuck behind other handlers, or one deadlock would hide it for 12 hours.
    async fn is_worth_keeping(&self, run: &Run, expires_at: Instant) -> bool {
        let is_under_way = || run.has_started.get() || run.is_being_polled.get();
        while !is_under_way() && self.monitor.stalls.is_stalled(Instant::now()) {
            if Instant::now() >= self.last_chance(expires_at) {
                return false;
            }
            sleep(STALL_CHECK).await;
        }
        true
    }

    /// A request that hangs would outlast the lease, so a second one joins it half way there.
    async fn renew(
        &self,
        handle: &str,
        term: Duration,
        expires_at: Instant,
    ) -> Result<Instant, TransportError> {
        let renew = || self.receipts.renew(&self.queue, handle.to_owned(), term);
        let second = async {
            sleep(expires_at.duration_since(Instant::now()) / 2).await;
            renew().await
        };
        tokio::select! {
            biased;
            renewed_at = renew() => renewed_at,
            renewed_at = second => renewed_at,
        }
    }
}

impl Lease {
    pub(crate) fn settle(
        mut self,
        outcome: Outcome,
        disposal: Disposal,
        after_delete: AfterDelete,
    ) {
        (self.ending, self.after_delete) = ((outcome, disposal), after_delete);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Leases { receipts, queue, monitor, unrenewed, .. } = &*self.leases;
        if unrenewed.lock().by_place.remove(&self.place).is_none() {
            self.state.renewing.lock().take();
        }
        let (handle, (outcome, disposal)) = (self.state.receipt_handle.clone(), self.ending);
        monitor.record(outcome);
        match disposal {
            Disposal::Delete => {
                receipts.delete(queue, handle, std::mem::take(&mut self.after_delete))
            }
            Disposal::Leave => {}
            Disposal::Release(delay) => {
                self.leases.release(handle, delay, *self.state.expires_at.lock())
            }
        }
    }
}
