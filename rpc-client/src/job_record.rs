//! A job's record, as its starter writes it and anyone reads it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::internal::StoreLink;
use sqs_rpc_core::internal::envelope::{IDEMPOTENCY_KEY, Status};
use sqs_rpc_core::internal::record::{Job, Record, State, hash, hash_metadata, job_key, millis};
use sqs_rpc_core::store::StoreError;
use sqs_rpc_core::{Metadata, Rejection};
use tokio::time::{Instant, timeout_at};

use crate::error::{Execution, Failure, FailureKind};

const MAX_STARTS: usize = 8;

/// One start of a job, through all its attempts.
pub(crate) struct NewJob {
    pub(crate) job: Job,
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
    pub(crate) async fn write(
        &self,
        store: &StoreLink,
        queue: &str,
        body: &str,
        metadata: &Metadata,
        give_up_at: Instant,
    ) -> Result<Option<String>, Failure> {
        let (own_id, fingerprint) = (self.id_for(metadata), hash(&[body]));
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
                    let mut new = Record::new(
                        fingerprint.clone(),
                        now,
                        self.retention,
                        Some(self.job.clone()),
                    );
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
            Some(record)
        };
        *self.id.lock() = Some(own_id.clone());
        let key = job_key(queue, &own_id);
        let record =
            store.persist(give_up_at, || store.update(&key, change)).await.map_err(|error| {
                Failure::unsent(
                    FailureKind::Store,
                    format!("could not write the job's record: {error}"),
                )
            })?;
        let Some(record) = record.filter(is_ours) else {
            let mut failure = Failure::from(Rejection::conflict(
                "the idempotency key has started a job with another request or other metadata; to \
                 keep users' keys apart, and let their metadata change, name an owner",
            ));
            failure.execution = Execution::DidNotRun;
            *self.id.lock() = None;
            return Err(failure);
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
        store: &StoreLink,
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
        State::Open | State::Cancelled => true,
        State::Lost => may_have_begun && !is_same_request,
        State::Done => {
            may_have_begun
                || record.reply().is_some_and(|it| matches!(it.status, Status::Ok | Status::Error))
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Status,
    Result,
    Cancel,
}

/// Reads a job's record. Its result is whole only if that is the `purpose`.
pub(crate) async fn look_up(
    store: &StoreLink,
    queue: &str,
    id: &str,
    purpose: Purpose,
    give_up_at: Instant,
) -> Result<Record, Failure> {
    let (key, cancel) = (job_key(queue, id), purpose == Purpose::Cancel);
    let change = |record: Option<&Record>, now| {
        let record = record.filter(|record| record.has_job_id(id))?;
        record.due_end(now).or_else(|| {
            let mut marked = (cancel && record.state == State::Open && !record.cancel)
                .then(|| record.clone())?;
            marked.cancel = true;
            Some(marked.due_end(now).unwrap_or(marked))
        })
    };
    let fail = |kind, message: String| Failure::new(kind, Execution::MayHaveRun, message);
    let read = || async {
        let record = store.peek(&key).await?.filter(|record| record.has_job_id(id));
        let has_result =
            purpose == Purpose::Result && record.as_ref().is_some_and(|it| it.state == State::Done);
        match has_result || change(record.as_ref(), store.now()).is_some() {
            true => store.update(&key, change).await,
            false => Ok(record),
        }
    };
    let read = timeout_at(give_up_at, store.persist(give_up_at, read)).await;
    let read =
        read.map_err(|_| fail(FailureKind::Store, "no answer from the store in time".to_owned()))?;
    let record =
        read.map_err(|error| fail(FailureKind::Store, format!("the store failed: {error}")))?;
    record.filter(|record| record.has_job_id(id)).ok_or_else(|| {
        fail(
            FailureKind::UnknownJob,
            format!("there is no job {id:?}; it has expired, or has another queue or store"),
        )
    })
}
