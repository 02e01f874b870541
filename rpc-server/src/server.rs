//! The running server: the loop that hands requests to the pipeline, and the order of shutdown.

use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::{HealthCell, Link, Receipts};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::intake::{Intake, Leases};
use crate::monitor::Monitor;
use crate::pipeline::Pipeline;
use crate::provision::RequestQueue;
use crate::settings::Settings;

/// How long shutdown waits for the last replies, and then again for the last deletes.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one request queue. Any number of servers can share a queue.
#[must_use = "a server does nothing until `run` is awaited"]
pub struct Server {
    link: Arc<Link>,
    queue: RequestQueue,
    settings: Settings,
    leases: Arc<Leases>,
    pipeline: Arc<Pipeline>,
}

/// The server stopped without SQS confirming its last replies, deletes or releases.
///
/// Nothing is lost: those requests will be delivered again, and may run again.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the server stopped before SQS confirmed all its work; some requests will be redelivered")]
#[non_exhaustive]
pub struct ShutdownError;

impl Server {
    pub(crate) fn new(queue: RequestQueue, settings: Settings, pipeline: Pipeline) -> Self {
        let link = pipeline.link.clone();
        let leases = Leases {
            queue: queue.url.clone(),
            visibility_timeout: settings.visibility_timeout,
            receipts: Receipts::new(&link, &queue.url),
            monitor: Monitor::new(link.clone()),
        };
        Self { link, queue, settings, leases: Arc::new(leases), pipeline: Arc::new(pipeline) }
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
        let budget = &self.pipeline.settlement.replies.budget;
        let mut intake = Intake::new(&self.link, &self.queue, &self.settings, &self.leases, budget);
        let mut requests = JoinSet::new();
        let mut shutdown = pin!(shutdown);
        let running = Running::start(&self.leases.monitor.health);
        loop {
            let arrivals = tokio::select! {
                biased;
                _ = &mut shutdown => break,
                arrivals = intake.next() => arrivals,
            };
            while requests.try_join_next().is_some() {}
            // Boxed, since spawning copies a future several times.
            requests.extend(arrivals.map(|it| Box::pin(self.pipeline.clone().serve(it))));
        }
        drop(running);

        let receipts = &self.leases.receipts;
        let given_up_before = receipts.given_up();
        self.pipeline.surroundings.stopping.cancel();
        let (replied, ()) = tokio::join!(biased; self.finish(requests), intake.wind_down(cutoff));
        let (flushed, ()) =
            tokio::join!(biased; timeout(FLUSH_TIMEOUT, receipts.flush()), self.close_control());
        if let Some(store) = self.pipeline.store() {
            store.flush().await;
        }
        let clean = replied && flushed.is_ok() && receipts.given_up() == given_up_before;
        if clean { Ok(()) } else { Err(ShutdownError) }
    }

    async fn close_control(&self) {
        if let Some(control) = &self.pipeline.control {
            control.close().await;
        }
    }

    /// Lets running requests end, and says whether every reply was dealt with.
    async fn finish(&self, mut requests: JoinSet<()>) -> bool {
        if timeout(self.settings.grace_period, join_all(&mut requests)).await.is_ok() {
            return true;
        }
        self.pipeline.grace_over.cancel();
        let replied = timeout(FLUSH_TIMEOUT, join_all(&mut requests)).await.is_ok();
        requests.shutdown().await;
        replied
    }
}

/// Lets a server be healthy until this is dropped.
struct Running<'a>(&'a HealthCell);

impl<'a> Running<'a> {
    fn start(health: &'a HealthCell) -> Self {
        health.set_running(true);
        Self(health)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.set_running(false);
    }
}

async fn join_all(requests: &mut JoinSet<()>) {
    while requests.join_next().await.is_some() {}
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("queue", &self.queue.url).finish_non_exhaustive()
    }
}
