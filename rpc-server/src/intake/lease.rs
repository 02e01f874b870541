//! Keeps a request hidden from other servers while this one works on it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::Receipts;
use sqs_rpc_core::internal::limits::MAX_INVISIBILITY;
use sqs_rpc_core::internal::payload::Payload;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::monitor::Monitor;
use crate::outcome::{Disposal, Outcome};

/// SQS refuses, rather than shortens, a renewal that passes its cap, so we stay clear of it.
const CAP_MARGIN: Duration = Duration::from_secs(30);

/// What the leases on one queue share.
pub(crate) struct Leases {
    pub(crate) queue: Arc<str>,
    pub(crate) visibility_timeout: Duration,
    pub(crate) receipts: Receipts,
    pub(crate) monitor: Monitor,
}

impl Leases {
    /// An old handle still works on SQS, so a release that arrived late would undo the lease of the
    /// request's new owner. A lease in its last quarter is therefore left to run out.
    pub(super) fn release(&self, handle: String, delay: Duration, expires_at: Instant) {
        let last_chance = expires_at - self.visibility_timeout / 4;
        self.receipts.release(&self.queue, handle, delay, Some(last_chance));
    }
}

/// What keeps a request hidden while it is worked on.
pub(crate) trait Hold: Send {
    /// Runs `work` meanwhile. Gives `None` if the hold runs out first.
    fn hold<F: Future<Output: Send> + Send>(
        &mut self,
        work: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>> + Send;
}

/// Our hold on one delivery. Dropping it settles the request, as interrupted unless told otherwise.
pub(crate) struct Lease {
    leases: Arc<Leases>,
    receipt_handle: String,
    received_at: Instant,
    expires_at: Instant,
    ending: (Outcome, Disposal),
    payload: Option<Box<Payload>>,
}

impl Lease {
    pub(super) fn new(leases: Arc<Leases>, receipt_handle: String, received_at: Instant) -> Self {
        let expires_at = received_at + leases.visibility_timeout;
        let ending = (Outcome::Interrupted, Disposal::Release(Duration::ZERO));
        Self { leases, receipt_handle, received_at, expires_at, ending, payload: None }
    }

    async fn renew_until_lost(&mut self) {
        let visibility_timeout = self.leases.visibility_timeout;
        let cap = self.received_at + MAX_INVISIBILITY - CAP_MARGIN;
        while self.expires_at + CAP_MARGIN < cap {
            sleep_until(self.expires_at - visibility_timeout / 2).await;
            let until_cap = Duration::from_secs(cap.duration_since(Instant::now()).as_secs());
            let term = visibility_timeout.min(until_cap);
            // Boxed, so that the many requests that never renew do not carry its state.
            match Box::pin(timeout_at(self.expires_at, self.renew(term))).await {
                Ok(Some(renewed_at)) => self.expires_at = renewed_at + term,
                Ok(None) | Err(_) => break,
            }
        }
        // No more can be had, but what we have still holds.
        sleep_until(self.expires_at).await;
    }

    /// A request that hangs would outlast the lease, so a second one joins it half way there.
    async fn renew(&self, term: Duration) -> Option<Instant> {
        let Leases { receipts, queue, .. } = &*self.leases;
        let renew = || receipts.renew(queue, self.receipt_handle.clone(), term);
        let second = async {
            sleep(self.expires_at.duration_since(Instant::now()) / 2).await;
            renew().await
        };
        tokio::select! {
            biased;
            renewed_at = renew() => renewed_at,
            renewed_at = second => renewed_at,
        }
    }

    /// `payload` is deleted once SQS has confirmed the request's deletion.
    pub(crate) fn settle(
        mut self,
        outcome: Outcome,
        disposal: Disposal,
        payload: Option<Box<Payload>>,
    ) {
        (self.ending, self.payload) = ((outcome, disposal), payload);
    }
}

impl Hold for Lease {
    async fn hold<F: Future<Output: Send> + Send>(
        &mut self,
        work: Pin<&mut F>,
    ) -> Option<F::Output> {
        tokio::select! {
            biased;
            output = work => Some(output),
            // A handler that uses up the task's budget on every poll would starve these timers.
            () = unconstrained(self.renew_until_lost()) => None,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Leases { receipts, queue, monitor, .. } = &*self.leases;
        let (handle, (outcome, disposal)) = (std::mem::take(&mut self.receipt_handle), self.ending);
        monitor.record(outcome);
        match disposal {
            Disposal::Delete => receipts.delete(queue, handle, self.payload.take()),
            Disposal::Leave => {}
            Disposal::Release(delay) => self.leases.release(handle, delay, self.expires_at),
        }
    }
}
