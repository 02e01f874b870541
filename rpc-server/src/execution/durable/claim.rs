//! A server's claim on a record: renewed while it works, and ended with a result or given back.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sqs_rpc_core::protocol::{Record, Reply, millis};
use sqs_rpc_core::runtime::StoreClient;
use sqs_rpc_core::store::StoreError;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::records::Records;
use crate::delivery::{Cancellation, Run};

/// How long a claim outlasts its server.
const TERM: Duration = Duration::from_secs(15);
/// The handler is stopped this long before, since others read the queue's clock to a second or so.
const MARGIN: Duration = Duration::from_secs(3);
pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// A request that hangs must leave time for another.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(3);
const THREAD_CHECK: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

/// It is renewed for as long as it lives, whatever its handler does with its thread. Dropping it
/// gives the record back.
pub(crate) struct Claim {
    result: oneshot::Sender<Conclusion>,
    keeper: JoinHandle<Result<Finished, StoreError>>,
}

/// What a run has come to.
#[derive(Clone)]
struct Conclusion {
    reply: Reply,
    /// The hash of the request's headers, if it is for those that it may have been rejected.
    rejected_start: Option<String>,
}

/// What has become of the record.
pub(crate) enum Finished {
    Ended,
    /// It is a job with another start, whose token may be better.
    LeftOpen,
    Lost,
}

impl Claim {
    /// Writes the result, unless the claim has been lost.
    pub(crate) async fn finish(
        self,
        reply: Reply,
        rejected_start: Option<String>,
    ) -> Result<Finished, StoreError> {
        let _ = self.result.send(Conclusion { reply, rejected_start });
        self.keeper.await.map_err(StoreError::transient)?
    }
}

impl Records {
    /// Claims the record that `choose` gives, if it gives one. Otherwise gives the record as it is.
    ///
    /// A claimed record is looked at every `interval`: to renew the claim, to write progress, and to
    /// see whether it is cancelled.
    pub(super) async fn claim(
        &self,
        key: &str,
        run: &Arc<Run>,
        interval: Duration,
        as_of: Option<SystemTime>,
        choose: impl Fn(Option<&Record>, u64) -> Option<Record>,
    ) -> Result<Result<Claim, Option<Record>>, StoreError> {
        // Made first, since a write that fails or is dropped may have taken effect.
        let mut keeper = ClaimKeeper {
            store: self.renewal_store.clone(),
            key: key.to_owned(),
            id: self.store.sqs.entropy().id(),
            run: run.clone(),
            renewed_at: Instant::now(),
            result: None,
            may_be_held: false,
        };
        let change = |record: Option<&Record>, now| {
            if record.is_some_and(|record| record.belongs_to(&keeper.id)) {
                return None;
            }
            let mut chosen = choose(record, now)?;
            if chosen.is_open() {
                (chosen.run, chosen.time, chosen.progress) =
                    (Some(keeper.id.clone()), now + millis(TERM), None);
                (keeper.renewed_at, keeper.may_be_held) = (Instant::now(), true);
            }
            Some(chosen)
        };
        let record = self.store.update_as_of(as_of, key, change).await?;
        keeper.may_be_held = record.as_ref().is_some_and(|record| record.belongs_to(&keeper.id));
        if !keeper.may_be_held {
            return Ok(Err(record));
        } else if Instant::now() + interval >= keeper.valid_until() {
            return Err(StoreError::transient("the claim took too long"));
        }
        let (result, awaited) = oneshot::channel();
        Ok(Ok(Claim { result, keeper: self.renewal_store.spawn(keeper.keep(interval, awaited)) }))
    }
}

/// Dropping it gives the record back in the background, or writes its result if that has failed.
struct ClaimKeeper {
    store: Arc<StoreClient>,
    key: String,
    id: Arc<str>,
    run: Arc<Run>,
    renewed_at: Instant,
    result: Option<Conclusion>,
    may_be_held: bool,
}

impl ClaimKeeper {
    async fn keep(
        mut self,
        interval: Duration,
        result: oneshot::Receiver<Conclusion>,
    ) -> Result<Finished, StoreError> {
        let run = self.run.clone();
        let until_done = async {
            let reply = result.await.ok();
            // A thread runs on even if its request has been dropped.
            while reply.is_none() && run.has_thread.get() && !run.has_thread_ended.get() {
                sleep(THREAD_CHECK).await;
            }
            reply
        };
        let reply = tokio::select! {
            biased;
            reply = until_done => reply,
            () = self.renew_until_lost(interval) => {
                self.run.stop(Cancellation::ClaimLost);
                None
            }
        };
        match reply {
            Some(reply) => self.finish(reply).await,
            None => Ok(Finished::Lost),
        }
    }

    fn valid_until(&self) -> Instant {
        self.renewed_at + TERM - MARGIN
    }

    /// It goes on after it has had to stop the run, since a handler that blocks does not stop.
    async fn renew_until_lost(&mut self, interval: Duration) {
        let mut pause = interval;
        while self.run.reason() != Some(Cancellation::Stalled) {
            let is_in_time = Instant::now() + pause < self.valid_until();
            if !is_in_time {
                self.run.stop(Cancellation::ClaimLost);
            }
            sleep(if is_in_time { pause } else { interval }).await;
            let (began, progress) = (Instant::now(), self.run.items.progress());
            let (is_due, mut has_written) = (began >= self.renewed_at + RENEWAL_INTERVAL, false);
            let renew = |record: Option<&Record>, now| {
                let renewed = record
                    .filter(|it| it.belongs_to(&self.id) && (is_due || it.progress != progress));
                has_written = renewed.is_some();
                let mut renewed = renewed?.clone();
                (renewed.time, renewed.progress) = (now + millis(TERM), progress.clone());
                Some(renewed)
            };
            let limit = began + RENEWAL_TIMEOUT;
            let limit = if is_in_time { limit.min(self.valid_until()) } else { limit };
            let Ok(Ok(record)) = timeout_at(limit, self.store.update(&self.key, renew)).await
            else {
                pause = PAUSE_AFTER_FAILURE;
                continue;
            };
            let Some(record) = record.filter(|record| record.belongs_to(&self.id)) else { return };
            if record.cancel {
                self.run.stop(Cancellation::Unwanted);
            }
            if has_written {
                self.renewed_at = began;
            }
            pause = interval;
        }
    }

    async fn finish(&mut self, mut conclusion: Conclusion) -> Result<Finished, StoreError> {
        conclusion.reply = self.store.fit(conclusion.reply);
        let Conclusion { reply, rejected_start } = self.result.insert(conclusion).clone();
        let (store, change, longer) =
            (&self.store, self.ending(), StoreClient::allowance(reply.body.len()));
        // A renewal during the write would make that fail, so a large one gets its time beforehand.
        let extend = |record: Option<&Record>, now| {
            let mut extended = record.filter(|record| record.belongs_to(&self.id))?.clone();
            extended.time = now + millis(TERM + longer);
            Some(extended)
        };
        let write = || async {
            if !longer.is_zero() || self.renewed_at.elapsed() > RENEWAL_INTERVAL + MARGIN {
                store.update(&self.key, extend).await?;
            }
            store.update(&self.key, &change).await
        };
        let record = store.persist(Instant::now() + TERM, write).await?;
        self.may_be_held = false;
        if rejected_start.is_some() && record.as_ref().is_some_and(Record::is_open) {
            return Ok(Finished::LeftOpen);
        }
        let is_once = record.as_ref().and_then(|it| it.job.as_ref()).is_some_and(|job| job.is_once);
        if !is_once
            && record.as_ref().and_then(Record::reply).is_none_or(|it| it.body != reply.body)
        {
            tracing::warn!(
                key = self.key,
                "a claim was lost before its result was stored, so the work may be repeated"
            );
        }
        Ok(if record.is_some_and(|it| !it.is_open()) { Finished::Ended } else { Finished::Lost })
    }

    fn ending(&self) -> impl Fn(Option<&Record>, u64) -> Option<Record> + use<> {
        let (id, result, progress) =
            (self.id.clone(), self.result.clone(), self.run.items.progress());
        let has_started = self.run.has_started.get();
        move |record, now| {
            let mut record = record.filter(|record| record.belongs_to(&id))?.clone();
            let mut result = result.as_ref();
            if let Some(job) = &mut record.job {
                job.has_begun |= has_started;
                if let Some(start) = result.and_then(|it| it.rejected_start.as_ref()) {
                    job.starts.retain(|it| it != start);
                    result = result.filter(|_| job.starts.is_empty());
                }
            }
            (record.run, record.time, record.progress) = (None, now, progress.clone());
            let done = result.map(|it| record.done(&it.reply, now));
            Some(done.or_else(|| record.due_end(now)).unwrap_or(record))
        }
    }
}

impl Drop for ClaimKeeper {
    fn drop(&mut self) {
        if self.may_be_held {
            let (key, change) = (std::mem::take(&mut self.key), self.ending());
            self.store.clean_up(|store, give_up_at| async move {
                store.persist(give_up_at, || store.update(&key, &change)).await.map(drop)
            });
        }
    }
}
