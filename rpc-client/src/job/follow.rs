//! Reads a job's record, and cancels the job through it.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::{MAX_RETENTION, Record, RecordState, Reply, Status, job_key};
use sqs_rpc_core::runtime::Backoff;
use sqs_rpc_core::{Method, StreamingMethod};
use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{CallError, Failure, FailureKind};
use crate::replies::decode;
use crate::service::Service;

/// Between looks at a job that is not due.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CANCELLED: &str = "the job was cancelled";
const LOST: &str = "no server took the job in time; check that one is running, with the same store";
const UNKNOWN: &str = "it has expired, or has another queue or store";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Status,
    /// Only this reads all of the result.
    Result,
    Cancel,
}

/// Following jobs.
impl Service {
    /// Waits for the result of a job for `M`, however long it runs. It reads the store every two
    /// seconds, more often at first, and once a minute while a delayed job is far from due.
    ///
    /// # Errors
    /// As a call, and when the job is unknown, lost, cancelled or of another method, or the store
    /// fails for as long as the client's timeout.
    ///
    /// # Cancel safety
    /// Safe: the job goes on.
    pub async fn attach<M: Method>(&self, id: &str) -> Result<M::Response, CallError<M::Error>> {
        decode::json(&self.result_of(id, Some(M::NAME)).await?)
    }

    /// Like [`attach`](Self::attach), with the response or error as text.
    ///
    /// # Errors
    /// As [`attach`](Self::attach).
    pub async fn attach_raw(&self, id: &str) -> Result<String, CallError<String>> {
        self.attach_untyped(id, None).await
    }

    /// For the Python package: the same, for a job that must be of `method`.
    #[doc(hidden)]
    pub async fn attach_untyped(
        &self,
        id: &str,
        method: Option<&str>,
    ) -> Result<String, CallError<String>> {
        decode::text(&self.result_of(id, method).await?)
    }

    /// How far a job has come.
    ///
    /// # Errors
    /// When the job is unknown, or the store fails for as long as the client's timeout.
    pub async fn job_status(&self, id: &str) -> Result<JobStatus, Failure> {
        self.look_up(id, Purpose::Status).await
    }

    /// Keeps a job from starting, or has its handler cancelled within about two seconds. One that
    /// ends before that keeps its result.
    ///
    /// # Errors
    /// As [`job_status`](Self::job_status).
    pub async fn cancel_job(&self, id: &str) -> Result<JobStatus, Failure> {
        self.look_up(id, Purpose::Cancel).await
    }

    async fn result_of(&self, id: &str, method: Option<&str>) -> Result<Reply, Failure> {
        let mut looks = 0_u32;
        let (kind, message) = loop {
            let status = self.look_up(id, Purpose::Result).await?;
            if let Some(own) = status.method.filter(|own| method.is_some_and(|it| it != &**own)) {
                break (FailureKind::InvalidRequest, format!("the job is of the method {own:?}"));
            }
            match (status.reply, status.state) {
                (Some(reply), _) => return Ok(reply),
                (_, JobState::Cancelled) => break (FailureKind::Cancelled, CANCELLED.to_owned()),
                (_, JobState::Lost) => break (FailureKind::JobLost, LOST.to_owned()),
                _ => looks = looks.saturating_add(1),
            }
            sleep(Backoff::LOOKS.after(looks).max(LONGEST_PAUSE.min(status.due_in / 2))).await;
        };
        Err(Failure::unsure(kind, message))
    }

    async fn look_up(&self, id: &str, purpose: Purpose) -> Result<JobStatus, Failure> {
        let store = self.backend.job_store()?;
        let give_up_at = Instant::now() + self.backend.timeout().min(MAX_RETENTION);
        let key = job_key(self.url(), id);
        let change = |record: Option<&Record>, now| {
            let record = record.filter(|record| record.has_job_id(id))?;
            record.due_end(now).or_else(|| {
                let is_news = purpose == Purpose::Cancel && record.is_open() && !record.cancel;
                let mut marked = is_news.then(|| record.clone())?;
                marked.cancel = true;
                Some(marked.due_end(now).unwrap_or(marked))
            })
        };
        let read = || async {
            let record = store.peek(&key).await?.filter(|record| record.has_job_id(id));
            if let Some(open) = &record
                && let Some(result) = store.unrecorded_result(&key, open).await?
            {
                let adopt = |record: Option<&Record>, now| {
                    Some(record.filter(|it| it.is_open_job(id))?.ended_as(&result, now))
                };
                return store.update(&key, adopt).await;
            }
            let is_done = record.as_ref().is_some_and(|it| it.state == RecordState::Done);
            match is_done && purpose == Purpose::Result
                || change(record.as_ref(), store.now()).is_some()
            {
                true => store.update(&key, change).await,
                false => Ok(record),
            }
        };
        let (kind, message) = match timeout_at(give_up_at, store.persist(give_up_at, read)).await {
            Ok(Ok(Some(it))) if it.has_job_id(id) => return Ok(JobStatus::of(it, store.now())),
            Ok(Ok(_)) => (FailureKind::UnknownJob, format!("there is no job {id:?}; {UNKNOWN}")),
            Ok(Err(error)) => (FailureKind::Store, format!("the store failed: {error}")),
            Err(_) => (FailureKind::Store, "no answer from the store in time".to_owned()),
        };
        Err(Failure::unsure(kind, message))
    }
}

/// A job at one moment.
#[derive(Clone, derive_more::Debug)]
// Without the result and the progress, which may be secret.
#[debug("JobStatus {{ state: {:?}, .. }}", self.state)]
pub struct JobStatus {
    /// None for a job of release 0.1.
    method: Option<Arc<str>>,
    state: JobState,
    due_in: Duration,
    progress: Option<String>,
    reply: Option<Reply>,
}

/// How far a job has come. Only the first two can change. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    /// It waits for its time, or for a server for its first run or another.
    Queued,
    /// A server has claimed it. A crash takes up to 15 s to show.
    Running,
    /// It has a response.
    Succeeded,
    /// It has the method's error, or a failure.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// No server took it in time, and none will.
    Lost,
}

impl JobStatus {
    fn of(record: Record, now: u64) -> Self {
        let reply = record.reply();
        let state = match record.state {
            RecordState::Open if record.is_claimed(now) => JobState::Running,
            RecordState::Open => JobState::Queued,
            RecordState::Done if reply.as_ref().is_some_and(|it| it.status == Status::Ok) => {
                JobState::Succeeded
            }
            RecordState::Done => JobState::Failed,
            RecordState::Cancelled => JobState::Cancelled,
            RecordState::Lost => JobState::Lost,
        };
        let due = record.due.filter(|_| state == JobState::Queued).unwrap_or(0);
        let due_in = Duration::from_millis(due.saturating_sub(now));
        Self {
            method: record.job.map(|job| job.method),
            state,
            due_in,
            progress: record.progress,
            reply,
        }
    }

    /// How far it has come.
    pub fn state(&self) -> JobState {
        self.state
    }

    /// The name of its method. A job of release 0.1 has none.
    pub fn method(&self) -> Option<&str> {
        self.method.as_deref()
    }

    /// The last item of at most 16 KiB that the handler has sent, as of two seconds ago. None if
    /// there is none, or the job is not one of `M`.
    pub fn progress<M: StreamingMethod>(&self) -> Option<M::Item> {
        let is_of_m = self.method.as_deref().is_none_or(|method| method == M::NAME);
        serde_json::from_str(self.progress_raw().filter(|_| is_of_m)?).ok()
    }

    /// The same as JSON.
    pub fn progress_raw(&self) -> Option<&str> {
        self.progress.as_deref()
    }
}
