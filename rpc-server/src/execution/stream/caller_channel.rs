//! What one run sends its caller before its last reply.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use sqs_rpc_core::protocol::{Attribute, Credit, NOTICE_INTERVAL, Reply, Status};
use sqs_rpc_core::runtime::CurrentUrl;
use sqs_rpc_core::{OutgoingMessage, TransportError, TransportErrorKind};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::run_table::RunTable;
use crate::delivery::{Answer, Cancellation, Delivery, Event, ItemBatch, Run};
use crate::settlement::{Replies, StreamEnd};

/// A call that is shorter costs no request more.
const FIRST_NOTICE: Duration = Duration::from_secs(1);
/// After so many notices with no answer a reader counts as dead, although its queue lives on.
const MAX_UNANSWERED: u32 = 6;
const MAX_BATCHES_IN_FLIGHT: usize = 16;

/// A run's way to its caller, and its caller's way back.
pub(crate) struct CallerChannel<'a> {
    pub(super) delivery: &'a Delivery,
    pub(super) caller: &'a Arc<str>,
    pub(super) replies: &'a Replies,
    pub(super) own: &'a CurrentUrl,
    pub(super) runs: &'a RunTable,
    /// Its name in that table, and on the control queue.
    pub(super) name: Arc<str>,
    pub(super) run_id: Arc<str>,
    pub(super) is_stream: bool,
}

impl CallerChannel<'_> {
    /// Keeps in touch while `work` runs, and then until SQS has accepted every item. A run that is
    /// superseded stands by, until `stopping`.
    pub(crate) async fn accompany(
        &self,
        run: &Arc<Run>,
        work: impl Future<Output = Event>,
        stopping: &CancellationToken,
    ) -> (Event, Option<StreamEnd>) {
        self.runs.0.lock().insert(self.name.clone(), run.clone());
        scopeguard::defer!(self.stop_listening());
        if self.is_stream {
            run.items.grant(Credit::FIRST);
        }
        // A handler that uses up the task's budget on every poll would starve the timers.
        let pump = unconstrained(self.pump(run)).shared();
        let event = tokio::select! {
            biased;
            event = work => event,
            never = pump.clone().then(|_| pending()) => never,
        };
        run.items.close();
        match event {
            Event::Cancelled(Cancellation::Superseded) if self.is_stream => {
                let reason = stopping.run_until_cancelled(self.stand_by()).await;
                (reason.map_or(event, Event::Cancelled), None)
            }
            Event::Ran(_) if self.is_stream => {
                let count = if pump.await { run.items.count() } else { 0 };
                let end = Some(StreamEnd { run: self.run_id.clone(), count });
                (Event::after(run).unwrap_or(event), end)
            }
            event => (event, None),
        }
    }

    /// Sends notices and items until the run has no more. Says whether SQS has accepted every item.
    async fn pump(&self, run: &Run) -> bool {
        let sending = async {
            tokio::select! {
                biased;
                sent = self.send_items(run) => sent,
                () = self.send_notices(run, FIRST_NOTICE) => Ok(false),
            }
        };
        let sent = self.delivery.in_time(sending).await.unwrap_or(Ok(false));
        match &sent {
            // Past the deadline the server's own setting counts, and no cancel.
            _ if self.delivery.is_expired() => self.stop_listening(),
            Err(error) if error.kind() == TransportErrorKind::QueueMissing => {
                run.stop(Cancellation::Unwanted)
            }
            Err(error) => run.overrule(Answer::internal(
                "the stream's items could not be sent",
                error.to_string(),
            )),
            Ok(_) => {}
        }
        run.items.close();
        sent.unwrap_or(false)
    }

    async fn send_items(&self, run: &Run) -> Result<bool, TransportError> {
        let (mut sends, mut is_open) = (FuturesUnordered::new(), true);
        // The address is read with the batch in hand, so that waiting for it drops none.
        let mut batch = None;
        loop {
            tokio::select! {
                biased;
                Some(sent) = sends.next() => sent?,
                own = self.own.wait(), if batch.is_some() => {
                    sends.extend(batch.take().map(|ItemBatch { first, json }| {
                        let mut message = self.message(Reply::new(Status::Items, json), &own);
                        Attribute::Sequence.set(&mut message, first.to_string());
                        self.replies.send_part(self.delivery, self.caller, message, self.replies.give_up_at(self.delivery))
                    }));
                }
                next = run.items.next_batch(), if is_open && batch.is_none() && sends.len() < MAX_BATCHES_IN_FLIGHT => {
                    (is_open, batch) = (next.is_some(), next);
                }
                else => return Ok(true),
            }
        }
    }

    /// Ends once it has stopped the run, because the caller is gone.
    async fn send_notices(&self, run: &Run, first_after: Duration) {
        sleep(first_after).await;
        // An item has the address too.
        if run.items.count() > 0 {
            sleep(NOTICE_INTERVAL.saturating_sub(first_after)).await;
        }
        let unanswered = &run.unanswered_notices;
        while !(self.is_stream && unanswered.load(Ordering::Relaxed) >= MAX_UNANSWERED) {
            let notice = self.message(Reply::new(Status::Started, "{}"), &self.own.wait().await);
            let next_at = Instant::now() + NOTICE_INTERVAL;
            match self.replies.send_part(self.delivery, self.caller, notice, next_at).await {
                Ok(()) => _ = unanswered.fetch_add(1, Ordering::Relaxed),
                Err(error) if error.kind() == TransportErrorKind::QueueMissing => {
                    return run.stop(Cancellation::Unwanted);
                }
                Err(_) => {}
            }
            tokio::time::sleep_until(next_at).await;
        }
        run.overrule(Answer::internal(
            "the stream's reader has not been heard for a minute",
            String::new(),
        ));
    }

    /// Keeps the request until the reader is done, or has lost the run that it chose. Our copy must
    /// not be deleted before, as it may be the same message, nor run again at once, as that would
    /// supersede the other run in turn.
    async fn stand_by(&self) -> Cancellation {
        let listening = async {
            loop {
                let listener = Arc::<Run>::default();
                self.runs.0.lock().insert(self.name.clone(), listener.clone());
                let notices = self.send_notices(&listener, NOTICE_INTERVAL);
                listener.cancelled.run_until_cancelled(notices).await;
                match listener.stopped().await {
                    Cancellation::Superseded => {}
                    Cancellation::Restart => return Cancellation::Restart,
                    _ => return Cancellation::Unwanted,
                }
            }
        };
        self.delivery.in_time(listening).await.unwrap_or(Cancellation::Deadline)
    }

    fn stop_listening(&self) {
        self.runs.0.lock().remove(&self.name);
    }

    fn message(&self, reply: Reply, own: &str) -> OutgoingMessage {
        let mut message = reply.into_message(Attribute::CorrelationId.get(&self.delivery.message));
        Attribute::ControlQueueUrl.set(&mut message, format!("{own}#{}", self.name));
        Attribute::Run.set(&mut message, self.run_id.clone());
        message
    }
}
