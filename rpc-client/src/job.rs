//! Jobs: one-way requests whose state and result any process can read from the store.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::envelope::{IDEMPOTENCY_KEY, Reply, Status};
use sqs_rpc_core::internal::limits::MAX_RETENTION;
use sqs_rpc_core::internal::record::{Job, Record, State};
use sqs_rpc_core::internal::{StoreLink, backoff};
use sqs_rpc_core::{Method, Scope, StreamingMethod};
use tokio::time::{Instant, sleep, timeout};

use crate::call::{OneWay, request_setters};
use crate::connection::Connection;
use crate::decode;
use crate::error::{CallError, Execution, Failure, FailureKind};
use crate::job_record::{self, NewJob, Purpose};
use crate::request::{Carrier, Request};
use crate::service::Service;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// As long as a message can exist, in its queue and then in a dead-letter queue.
const PATIENCE: Duration = Duration::from_hours(29 * 24);
/// How long a start that has failed waits for its record to go, so that its key is free for the next.
const WITHDRAWAL: Duration = Duration::from_secs(2);

/// Jobs. They need the same [store](crate::ClientBuilder::store) on the client and the server.
impl Service {
    /// Starts a job. Its id can be saved, and is all that any client of this queue and store needs to
    /// read or cancel it. So show it only to whoever may do that.
    pub fn start<M: Method>(&self, request: M) -> StartJob {
        StartJob::new(self.request(&request))
    }

    /// Like [`start`](Self::start), with a method's name and a body that is passed through untouched.
    pub fn start_raw(&self, method: &str, body: impl Into<Arc<str>>) -> StartJob {
        StartJob::new(self.raw_request(method, body))
    }

    /// Waits for the result of a job for `M`, however long it runs. It reads the store every two
    /// seconds, and more often at first.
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
        decode::text(&self.result_of(id, None).await?)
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

    async fn look_up(&self, id: &str, purpose: Purpose) -> Result<JobStatus, Failure> {
        let (client, store) = with_store(&self.carrier)?;
        let give_up_at = Instant::now() + client.timeout.min(MAX_RETENTION);
        let record = job_record::look_up(store, self.url(), id, purpose, give_up_at).await?;
        Ok(JobStatus::of(record, store.now()))
    }

    async fn result_of(&self, id: &str, method: Option<&str>) -> Result<Reply, Failure> {
        let fail = |kind, message: &str| Err(Failure::new(kind, Execution::MayHaveRun, message));
        let mut looks = 0_u32;
        loop {
            match self.look_up(id, Purpose::Result).await? {
                JobStatus { method: Some(own), .. } if method.is_some_and(|it| it != &*own) => {
                    return fail(
                        FailureKind::InvalidRequest,
                        &format!("the job is of the method {own:?}"),
                    );
                }
                JobStatus { reply: Some(reply), .. } => return Ok(reply),
                JobStatus { state: JobState::Cancelled, .. } => {
                    return fail(FailureKind::Cancelled, "the job was cancelled");
                }
                JobStatus { state: JobState::Lost, .. } => {
                    return fail(
                        FailureKind::JobLost,
                        "no server took the job in time; check that one is running, with the same store",
                    );
                }
                _ => looks = looks.saturating_add(1),
            }
            sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, looks)).await;
        }
    }
}

fn with_store(carrier: &Carrier) -> Result<(&Connection, &Arc<StoreLink>), Failure> {
    match carrier {
        Carrier::Client(client) => client.store.as_ref().map(|store| (&**client, store)),
        Carrier::Fake(_) => None,
    }
    .ok_or_else(|| Failure::invalid("jobs need a store; give the client the same as its servers"))
}

/// A job that is being put together. Awaiting it gives its id, once SQS has the request.
///
/// With an [`idempotency_key`](Self::idempotency_key), a start with the same method, body and metadata
/// gives the same job for as long as that is kept, and any other start is a `conflict`. A job that was
/// lost is started anew, and one that has ended before its handler ever began leaves its key to any.
#[derive(Debug)]
#[must_use = "nothing is started until this is awaited"]
pub struct StartJob {
    request: Request,
    owner: Option<String>,
    patience: Duration,
    retention: Duration,
}

impl StartJob {
    fn new(request: Request) -> Self {
        Self { request, owner: None, patience: PATIENCE, retention: Duration::from_hours(7 * 24) }
    }

    /// Names the user on whose behalf it is started. Each owner's idempotency keys are its own, and a
    /// repeat may have other metadata, such as a fresh token.
    ///
    /// Name only a user whom you have authenticated: a start under the same owner, key and body is
    /// given the job's id.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// How long the job may wait for a server, at first or after a crash, before it is
    /// [lost](JobState::Lost). Default: 29 days, which is longer than its message can exist.
    pub fn start_within(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// How long its result is kept. Default: seven days.
    pub fn keep_for(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// As [`OneWay::within`].
    pub fn within(mut self, context: impl Into<Scope>) -> Self {
        self.request.scope = Some(Box::new(context.into()));
        self
    }

    request_setters!();
}

impl IntoFuture for StartJob {
    type Output = Result<String, Failure>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { mut request, owner, patience, retention } = self;
        Box::pin(async move {
            if owner.as_ref().is_some_and(String::is_empty) {
                return Err(Failure::invalid("the job's owner is empty"));
            }
            let (client, store) = with_store(&request.carrier)?;
            let (store, queue, entropy) =
                (store.clone(), request.destination.address.clone(), client.link.entropy());
            let job =
                Job { method: request.method.clone(), secret: entropy.id(), ..Job::default() };
            let (random_place, id) = (entropy.id(), Default::default());
            let new = Arc::new(NewJob { job, random_place, owner, patience, retention, id });
            request.job = Some(new.clone());
            let failure = match OneWay::new(request).await {
                Ok(_) => return Ok(new.id.lock().take().unwrap_or_default()),
                Err(failure) => failure,
            };
            if failure.execution() == Execution::DidNotRun {
                let is_awaited = failure.kind() == FailureKind::Refused;
                let withdrawal = store.clean_up(|store, give_up_at| async move {
                    new.withdraw(&store, &queue, !is_awaited, give_up_at).await
                });
                if let Some(withdrawal) = withdrawal.filter(|_| is_awaited) {
                    let _ = timeout(WITHDRAWAL, withdrawal).await;
                }
            }
            Err(failure)
        })
    }
}

/// A job at one moment.
#[derive(Clone)]
pub struct JobStatus {
    /// None for a job of release 0.1.
    method: Option<Arc<str>>,
    state: JobState,
    progress: Option<String>,
    reply: Option<Reply>,
}

/// How far a job has come. Only the first two can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobState {
    /// It waits for a server, for its first run or another.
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
            State::Open if record.is_claimed(now) => JobState::Running,
            State::Open => JobState::Queued,
            State::Done if reply.as_ref().is_some_and(|it| it.status == Status::Ok) => {
                JobState::Succeeded
            }
            State::Done => JobState::Failed,
            State::Cancelled => JobState::Cancelled,
            State::Lost => JobState::Lost,
        };
        Self { method: record.job.map(|job| job.method), state, progress: record.progress, reply }
    }

    /// How far it has come.
    pub fn state(&self) -> JobState {
        self.state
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

/// Without the result and the progress, which may be secret.
impl fmt::Debug for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobStatus").field("state", &self.state).finish_non_exhaustive()
    }
}

/// In lower case.
impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
