//! Takes as many requests as there are free slots, and at shutdown hands back the last to come.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::{MAX_BATCH_ENTRIES, is_fifo};
use sqs_rpc_core::runtime::{Budget, LogLimit, Poller, Received, SqsClient};
use sqs_rpc_core::{ReceiveOptions, warn_limited};
use tokio::time::Instant;

use super::lease::{Lease, Leases};
use crate::delivery::{Delivery, RELEASE_DELAYS, Run, Slot};
use crate::queue::{RequestQueue, find_or_create};
use crate::settings::Settings;

/// How long after a long stall requests are taken singly.
const CAUTION: Duration = Duration::from_secs(5);

/// A request that was taken from the queue, with the slot that it runs in.
pub(crate) struct Arrival {
    pub(crate) delivery: Delivery,
    pub(crate) lease: Lease,
    pub(crate) slot: Slot,
    pub(crate) run: Arc<Run>,
}

pub(crate) struct Intake<'a> {
    sqs: &'a SqsClient,
    queue: &'a RequestQueue,
    settings: &'a Settings,
    leases: &'a Arc<Leases>,
    poller: Poller,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(
        sqs: &'a Arc<SqsClient>,
        queue: &'a RequestQueue,
        settings: &'a Settings,
        leases: &'a Arc<Leases>,
        budget: &Arc<Budget>,
    ) -> Self {
        // On a FIFO queue, requests received behind a failing one would use up their receives
        // without running.
        let batch = if is_fifo(&queue.url) { 1 } else { MAX_BATCH_ENTRIES };
        let mut options = ReceiveOptions::new(batch, settings.poll_wait);
        options.visibility_timeout = Some(settings.visibility_timeout);
        let (slots, health) = (settings.max_concurrency, leases.monitor.health.clone());
        let poller =
            Poller::new(sqs.clone(), queue.url.clone(), options, slots, budget.clone(), health);
        Self { sqs, queue, settings, leases, poller }
    }

    /// Waits for a poll to succeed, and gives what it brought. Cancel safe.
    pub(crate) async fn next(&mut self) -> impl Iterator<Item = Arrival> {
        let received = self.poll().await;
        let leased_at = self.leased_at(&received);
        let Received { messages, mut slots, at, .. } = received;
        // Each stall costs a receive of every request that is caught in it. So after a long one we
        // take one request at a time, or a backlog behind blocking handlers would be dead-lettered.
        let (stalls, lease) = (&self.leases.monitor.stalls, self.settings.visibility_timeout);
        let stall = stalls.last_stall(Instant::now()).filter(|it| it.end - it.start > lease / 2);
        self.poller.go_singly(stall.map(|stall| stall.end + CAUTION));
        messages.into_iter().filter_map(move |mut message| {
            let (handle, run) =
                (std::mem::take(&mut message.receipt_handle), Arc::<Run>::default());
            let lease = self.leases.take(handle, leased_at, run.clone());
            // A message beyond those asked for has no slot; dropping its lease releases it.
            let slot = Slot::new(slots.split(1)?);
            let delivery = Delivery::new(message, at, || self.sqs.transport().now());
            Some(Arrival { delivery, lease, slot, run })
        })
    }

    fn leased_at(&self, &Received { at, took, .. }: &Received) -> Instant {
        self.leases.monitor.stalls.earliest_arrival(at - took..at)
    }

    /// While polls fail, this makes a queue that has vanished again.
    async fn poll(&mut self) -> Received {
        let log = LogLimit::default();
        loop {
            match (self.poller.next().await, &self.queue.creatable) {
                (Ok(received), _) => return received,
                // The other polls of a vanished queue fail too, and one try is enough for all.
                (Err(error), Some(name)) if error.may_be_missing() && !self.poller.is_polling() => {
                    if let Err(error) = find_or_create(self.sqs, name, self.settings).await {
                        warn_limited!(log, %error, "could not make the queue again");
                    }
                }
                (Err(_), _) => {}
            }
        }
    }

    /// Sees the open polls to their end, or to `cutoff`, and releases what they bring.
    pub(crate) async fn wind_down(mut self, cutoff: impl Future) {
        if !self.sqs.transport().receive_is_cancel_safe() {
            tokio::select! {
                biased;
                () = self.release_arrivals() => {}
                _ = cutoff => {}
            }
        }
        self.poller.abandon();
        self.release_arrivals().await;
    }

    async fn release_arrivals(&mut self) {
        while let Some(received) = self.poller.drain().await {
            let expires_at = self.leased_at(&received) + self.settings.visibility_timeout;
            for message in received.messages {
                // Our own open polls could take it again and again, and use up its receives.
                let delay = match message.receive_count {
                    count @ 2.. if self.poller.is_polling() => {
                        RELEASE_DELAYS.after(count - 1).min(self.settings.poll_wait)
                    }
                    _ => Duration::ZERO,
                };
                self.leases.release(message.receipt_handle, delay, expires_at);
            }
        }
    }
}
