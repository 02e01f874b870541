//! A job's record, as its starter writes it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::protocol::{
    IDEMPOTENCY_KEY, JobDetails, Record, RecordState, hash, hash_metadata, job_key, millis,
};
use sqs_rpc_core::runtime::StoreClient;
use sqs_rpc_core::store::StoreError;
use sqs_rpc_core::{Metadata, Rejection};
use tokio::time::Instant;

use super::delay::Due;
use crate::error::{Execution, Failure, FailureKind};

const MAX_STARTS: usize = 8;
const CONFLICT: &str = "the idempotency key has started a job with another request, time or metadata; \
                        to keep users' keys apart, and let their metadata change, name an owner";

/// One start of a job, through all its attempts.
pub(crate) struct NewJob {
    pub(crate) job: JobDetails,
    /// Where its record is, unless it has a key.
    pub(crate) random_place: Arc<str>,
    pub(crate) owner: Option<String>,
    pub(crate) patience: Duration,
    pub(crate) retention: Duration,
    /// Its id, from when its record may exist.
    pub(crate) id: Mutex<Option<String>>,
}

impl NewJob {
    /// With no owner, this is where release 0.1 looks too, so that the two cannot start two jobs.
    fn place(&self, metadata: &Metadata) -> String {
        match (metadata.get(IDEMPOTENCY_KEY), &self.owner) {
            (Some(key), Some(owner)) => hash(&[&self.job.method, key, owner]),
            (Some(key), None) => hash(&[&self.job.method, key]),
            (None, _) => self.random_place.to_string(),
        }
    }

    /// Its id, unless an earlier start has its key.
    pub(crate) fn id_for(&self, metadata: &Metadata) -> String {
        format!("{}.{}", self.place(metadata), self.job.secret)
    }

    /// Writes its record, or restarts the time of an earlier start's. Gives the id to send, unless
    /// the job has ended.
    pub(super) async fn write(
        &self,
        store: &StoreClient,
        queue: &str,
        body: &str,
        metadata: &Metadata,
        due: Option<&Due>,
        give_up_at: Instant,
    ) -> Result<Option<String>, Failure> {
        // A start for another time must not seem to have moved the job.
        let time = due.map(|due| due.when.describe());
        let fingerprint = hash(&Vec::from_iter([body].into_iter().chain(time.as_deref())));
        let own_id = self.id_for(metadata);
        // With no owner named, only its headers tell one tenant's start from another's.
        let start = hash_metadata(metadata);
        let headers = self.owner.is_none().then(|| start.clone());
        let is_ours =
            |it: &Record| it.has_job_id(&own_id) || it.is_for(&fingerprint, headers.as_deref());
        let change = |old: Option<&Record>, now| {
            let mut record = match old.filter(|old| holds_its_key(old, is_ours(old))) {
                Some(old) if !is_ours(old) || !old.is_open() => return None,
                Some(old) => old.clone(),
                None => {
                    let job = Some(self.job.clone());
                    let mut new = Record::new(fingerprint.clone(), now, self.retention, job);
                    new.metadata.clone_from(&headers);
                    new
                }
            };
            if let Some(job) = &mut record.job {
                job.is_shared |= job.secret != self.job.secret;
                if self.owner.is_some() && !job.starts.contains(&start) {
                    job.starts.insert(0, start.clone());
                    job.starts.truncate(MAX_STARTS);
                }
            }
            if !record.is_claimed(now) {
                (record.time, record.patience) = (now, millis(self.patience));
            }
            record.due = record.due.max(due.map(|due| now + millis(due.left())));
            Some(record)
        };
        *self.id.lock() = Some(own_id.clone());
        let key = job_key(queue, &own_id);
        let record = store.persist(give_up_at, || store.update(&key, change)).await;
        let record = record.map_err(|error| {
            Failure::unsent(
                FailureKind::Store,
                format!("could not write the job's record: {error}"),
            )
        })?;
        let Some(record) = record.filter(is_ours) else {
            *self.id.lock() = None;
            return Err(
                Failure::from(Rejection::conflict(CONFLICT)).with_execution(Execution::DidNotRun)
            );
        };
        let id = record.job_id(&self.place(metadata));
        *self.id.lock() = Some(id.clone());
        Ok(record.is_open().then_some(id))
    }

    /// Removes the record of a job whose request was not sent, unless another start has its id.
    ///
    /// Some stores ignore the condition of a delete, which could then take the record of a repeated
    /// start. So if one `may_follow` at any moment, this record only expires, and is left to a sweep.
    pub(crate) async fn withdraw(
        &self,
        store: &StoreClient,
        queue: &str,
        may_follow: bool,
        give_up_at: Instant,
    ) -> Result<(), StoreError> {
        let id = self.id.lock().clone().filter(|id| id.ends_with(&*self.job.secret));
        let Some(id) = id else { return Ok(()) };
        let key = job_key(queue, &id);
        let expire = |record: Option<&Record>, _| {
            let job = record.filter(|it| it.has_job_id(&id))?.job.as_ref()?;
            (!job.is_shared).then(|| Record::new(String::new(), 0, Duration::ZERO, None))
        };
        store.persist(give_up_at, || store.update(&key, expire)).await?;
        if may_follow && !id.starts_with(&*self.random_place) {
            return Ok(());
        }
        store.persist(give_up_at, || store.remove(&key, |it| it.is_expired(store.now()))).await
    }
}

/// A job that never reached its handler must not keep its key from one that will. Nor may a start
/// be given the id of one that is lost, which nothing will run.
fn holds_its_key(record: &Record, is_same_request: bool) -> bool {
    let may_have_begun = record.job.as_ref().is_none_or(|job| job.has_begun);
    match record.state {
        RecordState::Open | RecordState::Cancelled => true,
        RecordState::Lost => may_have_begun && !is_same_request,
        RecordState::Done => {
            may_have_begun || record.reply().is_some_and(|it| it.status.is_result())
        }
    }
}
