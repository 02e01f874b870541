//! Takes as many requests as can start soon, and at shutdown hands back the last to come.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::{MAX_BATCH_ENTRIES, is_fifo};
use sqs_rpc_core::runtime::{Budget, LogLimit, Poller, Received, SqsClient};
use sqs_rpc_core::{ReceiveOptions, warn_limited};
use tokio::time::Instant;

use super::arrival::Arrival;
use super::fifo::Fifo;
use super::lease::Leases;
use crate::delivery::{Delivery, Pace, RELEASE_DELAYS, Run, Slot};
use crate::queue::{RequestQueue, find_or_create};
use crate::settings::Settings;

/// How long after a long stall requests are taken singly.
const CAUTION: Duration = Duration::from_secs(5);

pub(crate) struct Intake<'a> {
    sqs: &'a SqsClient,
    queue: &'a RequestQueue,
    settings: &'a Settings,
    leases: &'a Arc<Leases>,
    poller: Poller,
    pace: Arc<Pace>,
    fifo: Option<Fifo>,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(
        sqs: &'a Arc<SqsClient>,
        queue: &'a RequestQueue,
        settings: &'a Settings,
        leases: &'a Arc<Leases>,
        budget: &Arc<Budget>,
        most_ahead: usize,
    ) -> Self {
        let mut options = ReceiveOptions::new(MAX_BATCH_ENTRIES, settings.poll_wait);
        options.visibility_timeout = Some(settings.visibility_timeout);
        let (slots, health) = (settings.max_concurrency, leases.monitor.health.clone());
        let poller =
            Poller::new(sqs.clone(), queue.url.clone(), options, slots, budget.clone(), health);
        let fifo = is_fifo(&queue.url).then(|| Fifo::new(queue));
        Self { sqs, queue, settings, leases, poller, pace: Pace::new(slots, most_ahead), fifo }
    }

    /// Waits for a poll to succeed, and gives what it brought. Cancel safe.
    pub(crate) async fn next(&mut self) -> Vec<Arrival> {
        // Handlers that run outside tokio can stall while this goes on.
        self.leases.monitor.stalls.over().await;
        let received = self.poll().await;
        let leased_at = self.leased_at(&received);
        let Received { messages, mut slots, at, .. } = received;
        // Each stall costs a receive of every request that is caught in it. So after a long one we
        // take one request at a time, or a backlog behind blocking handlers would be dead-lettered.
        let (stalls, lease) = (&self.leases.monitor.stalls, self.settings.visibility_timeout);
        let stall = stalls.last_stall(Instant::now()).filter(|it| it.end - it.start > lease / 2);
        self.poller.go_singly(stall.map(|stall| stall.end + CAUTION));
        let arrivals = messages.into_iter().filter_map(|mut message| {
            let (handle, run) =
                (std::mem::take(&mut message.receipt_handle), Arc::<Run>::default());
            let lease = self.leases.take(handle, leased_at, run.clone());
            // A message beyond those asked for has no slot; dropping its lease releases it.
            let slot = Slot::timed(slots.split(1)?, &self.pace, at);
            let delivery = Delivery::new(message, at, || self.sqs.transport().now());
            Some(Arrival { delivery, lease, slot, run, followers: Vec::new() })
        });
        match &mut self.fifo {
            Some(fifo) => fifo.line_up(arrivals),
            None => arrivals.collect(),
        }
    }

    fn leased_at(&self, &Received { at, took, .. }: &Received) -> Instant {
        self.leases.monitor.stalls.earliest_arrival(at - took..at)
    }

    /// While polls fail, this makes a queue that has vanished again.
    async fn poll(&mut self) -> Received {
        let log = LogLimit::default();
        loop {
            if let Some(fifo) = &self.fifo {
                self.poller.set_batch(fifo.batch(self.pace.ahead()));
            }
            match (self.poller.next(|| self.pace.ahead()).await, &self.queue.creatable) {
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
