//! The running server: the loop that hands requests to the pipeline, and the order of shutdown.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join, select};
use sqs_rpc_core::runtime::{AfterDelete, SqsClient};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::delivery::Disposal;
use crate::execution::{ControlQueue, Executor};
use crate::intake::{Arrival, Intake, Leases, put_back};
use crate::observe::Monitor;
use crate::pipeline::Pipeline;
use crate::queue::RequestQueue;
use crate::settings::Settings;

/// How long shutdown waits for the last replies, and then again for the last deletes. With the
/// default grace period it then ends before 25 s, and Kubernetes kills at 30.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// The same for a short grace period, as far as that ends no later than a poll.
const LONG_FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one request queue. Any number of servers can share a queue.
#[derive(derive_more::Debug)]
#[must_use = "a server does nothing until `run` is awaited"]
#[debug("Server {{ queue: {:?}, .. }}", self.queue.url)]
pub struct Server {
    pub(crate) queue: RequestQueue,
    pub(crate) settings: Settings,
    pub(crate) pipeline: Arc<Pipeline>,
    /// For leases and claims, which no handler may hold up.
    renewal_sqs: Arc<SqsClient>,
    leases: Arc<Leases>,
}

/// The server stopped without SQS confirming its last replies, deletes or releases.
///
/// Nothing is lost: those requests will be delivered again, and may run again.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the server stopped before SQS confirmed all its work; some requests will be redelivered")]
#[non_exhaustive]
pub struct ShutdownError;

impl Server {
    pub(crate) fn new(
        queue: RequestQueue,
        settings: Settings,
        pipeline: Pipeline,
        renewal_sqs: Arc<SqsClient>,
    ) -> Self {
        let (store, refused_hop) = (pipeline.executor.store(), &pipeline.settlement.refused_hop);
        let monitor = Monitor::new(renewal_sqs.clone(), store.cloned(), refused_hop.clone());
        let leases = Arc::new(Leases::new(&renewal_sqs, queue.url.clone(), &settings, monitor));
        Self { queue, settings, pipeline: Arc::new(pipeline), renewal_sqs, leases }
    }

    /// The URL of the request queue.
    pub fn queue_url(&self) -> &str {
        &self.queue.url
    }

    /// A view of health and counters that stays usable while the server runs, and after.
    pub fn monitor(&self) -> Monitor {
        self.leases.monitor.clone()
    }

    /// Serves until `shutdown` completes. No SQS error stops it: it backs off and tries again.
    ///
    /// It then starts no new poll or handler, tells the running handlers, gives them the grace
    /// period, and flushes replies and deletes. Open polls are waited out, which on SQS takes up to
    /// the [`poll_wait`](crate::ServerBuilder::poll_wait), and what they bring is released to other servers.
    /// It ends within four seconds of the longer of the two, or of the last handler that holds its
    /// thread, even if SQS is down.
    ///
    /// # Errors
    /// When SQS could not be told of the last requests' ends.
    ///
    /// # Cancel safety
    /// Dropping the future is like a crash: handlers are cancelled, and their requests are
    /// delivered again within the visibility timeout.
    pub async fn run(self, shutdown: impl Future) -> Result<(), ShutdownError> {
        self.run_with_cutoff(shutdown, pending::<()>()).await
    }

    /// Like [`run`](Self::run), but stops waiting for open polls when `cutoff` completes.
    ///
    /// `cutoff` is first polled after `shutdown`; pass `async {}` never to wait. On SQS an
    /// abandoned poll can still take a request, which then stays hidden for one visibility timeout.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub async fn run_with_cutoff(
        self,
        shutdown: impl Future,
        cutoff: impl Future,
    ) -> Result<(), ShutdownError> {
        let Executor { sqs, budget, .. } = &self.pipeline.executor;
        let _upkeep = self.start_upkeep();
        let most_ahead = self.pipeline.admission.rooms.room_beyond(self.settings.max_concurrency);
        let mut intake =
            Intake::new(sqs, &self.queue, &self.settings, &self.leases, budget, most_ahead);
        let (mut requests, mut shutdown) = (JoinSet::new(), pin!(shutdown));
        self.leases.monitor.health.set_running(true);
        let running = scopeguard::guard((), |()| self.leases.monitor.health.set_running(false));
        loop {
            let arrivals = tokio::select! {
                biased;
                _ = &mut shutdown => break,
                arrivals = intake.next() => arrivals,
            };
            while requests.try_join_next().is_some() {}
            // Boxed, since spawning copies a future several times.
            requests.extend(arrivals.into_iter().map(|it| Box::pin(self.serve(it))));
        }
        drop(running);
        self.shut_down(requests, intake, cutoff).await
    }

    /// Not an `async fn`, which would hold its argument twice.
    fn serve(&self, mut next: Arrival) -> impl Future<Output = ()> + use<> {
        let pipeline = self.pipeline.clone();
        let mut followers = std::mem::take(&mut next.followers).into_iter();
        next.slot.count(pipeline.executor.hold_bytes(&next.delivery));
        for (behind, Arrival { delivery, slot, .. }) in
            followers.as_mut_slice().iter_mut().rev().enumerate()
        {
            slot.count(pipeline.executor.hold_bytes(delivery));
            // They run one at a time, so the group needs only the last one's slot.
            if behind > 0 {
                pipeline.admission.rooms.try_enter_common(delivery, slot);
            }
        }
        let (lease_time, max_receives) =
            (self.settings.visibility_timeout, self.queue.max_receives);
        async move {
            loop {
                let (outcome, disposal) =
                    pipeline.serve(&next.delivery, &next.run, &mut next.slot).await;
                let payload = pipeline.executor.spent_payload(&next.delivery, &next.run, outcome);
                let (tell, deleted) = (followers.len() > 0).then(oneshot::channel).unzip();
                next.lease.settle(outcome, disposal, AfterDelete { payload, tell });
                drop(next.slot);
                // Until it is deleted it can run again, which must not come after a follower's run.
                let Some(deleted) = deleted else { return };
                let deleted = pipeline.executor.server.stopping.run_until_cancelled(deleted).await;
                next = match (disposal, deleted) {
                    (_, None) => return,
                    (Disposal::Release(delay), _) => {
                        return put_back(followers, delay, max_receives);
                    }
                    (_, Some(Ok(()))) if let Some(follower) = followers.next() => follower,
                    _ => {
                        return put_back(
                            followers,
                            lease_time.min(Duration::from_hours(1)),
                            max_receives,
                        );
                    }
                };
            }
        }
    }

    /// The tasks that look after leases, the runtime and the store, until they are dropped.
    fn start_upkeep(&self) -> Vec<AbortOnDropHandle<()>> {
        let (sqs, server) = (&self.renewal_sqs, self.pipeline.executor.server.clone());
        let mut tasks = vec![sqs.spawn(self.leases.clone().keep())];
        if sqs.has_own_thread() {
            let (stalls, handlers) = (self.leases.monitor.stalls.clone(), Handle::current());
            let spawn_one = move || handlers.spawn(async {}).map(drop).boxed();
            let ping = self.settings.ping.clone().unwrap_or_else(|| Arc::new(spawn_one));
            tasks.push(sqs.spawn(async move { stalls.watch(ping).await }));
        }
        tasks.push(tokio::spawn(async move {
            if let Some(records) = &server.records {
                records.watch().await;
            }
        }));
        tasks.into_iter().map(AbortOnDropHandle::new).collect()
    }

    async fn shut_down(
        &self,
        requests: JoinSet<()>,
        intake: Intake<'_>,
        cutoff: impl Future,
    ) -> Result<(), ShutdownError> {
        let (executor, receipts) = (&self.pipeline.executor, &self.leases.receipts);
        let (given_up_before, polls_end) =
            (receipts.given_up(), Instant::now() + self.settings.poll_wait);
        let flush_by = |later: Duration| {
            let now = Instant::now();
            (polls_end + later).clamp(now + FLUSH_TIMEOUT, now + LONG_FLUSH_TIMEOUT)
        };
        executor.server.stopping.cancel();
        let cutoff = select(Box::pin(cutoff), Box::pin(sleep_until(polls_end + FLUSH_TIMEOUT)));
        let finish = self.finish(requests, || flush_by(FLUSH_TIMEOUT));
        let (replied, ()) = tokio::join!(biased; finish, intake.wind_down(cutoff));

        let end = flush_by(2 * FLUSH_TIMEOUT);
        let closing = OptionFuture::from(executor.control.as_ref().map(ControlQueue::close));
        let (flushed, _) = join(timeout_at(end, receipts.flush()), timeout_at(end, closing)).await;
        if let Some(store) = executor.store() {
            let _left_to_lapse = timeout_at(end, store.flush()).await;
        }
        let clean = replied && flushed.is_ok() && receipts.given_up() == given_up_before;
        if clean { Ok(()) } else { Err(ShutdownError) }
    }

    /// Lets running requests end, and says whether every reply was dealt with.
    async fn finish(&self, mut requests: JoinSet<()>, reply_by: impl Fn() -> Instant) -> bool {
        if timeout(self.settings.grace_period, join_all(&mut requests)).await.is_ok() {
            return true;
        }
        self.pipeline.executor.grace_over.cancel();
        // Only those that hold their threads are left. The process could not end before them either.
        let at_work = &self.pipeline.executor.server.at_work;
        at_work.close();
        at_work.wait().await;
        let replied = timeout_at(reply_by(), join_all(&mut requests)).await.is_ok();
        requests.shutdown().await;
        replied
    }
}

async fn join_all(requests: &mut JoinSet<()>) {
    while requests.join_next().await.is_some() {}
}
