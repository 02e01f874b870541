//! Starts a job.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use derive_setters::Setters;
use sqs_rpc_core::protocol::JobDetails;
use sqs_rpc_core::{Method, Scope};
use tokio::time::timeout;

use crate::call::{Kind, NewJob, Request, delay_setters, perform, request_setters};
use crate::error::{Execution, Failure, FailureKind};
use crate::service::Service;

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
}

/// A job that is being put together. Awaiting it gives its id, once SQS has the request.
///
/// With an [`idempotency_key`](Self::idempotency_key), a start with the same method, body and metadata
/// gives the same job for as long as that is kept, and any other start is a `conflict`. A job that was
/// lost is started anew, and one that has ended before its handler ever began leaves its key to any.
#[derive(Debug, Setters)]
#[must_use = "nothing is started until this is awaited"]
pub struct StartJob {
    #[setters(skip)]
    request: Request,
    /// Names the user on whose behalf it is started. Each owner's idempotency keys are its own, and a
    /// repeat may have other metadata, such as a fresh token.
    ///
    /// Name only a user whom you have authenticated: a start under the same owner, key and body is
    /// given the job's id.
    #[setters(strip_option, into)]
    owner: Option<String>,
    /// How long the job may wait for a server, from the end of its delay or after a crash, before it is
    /// [lost](crate::JobState::Lost). Default: 29 days, which is longer than its message can exist.
    start_within: Duration,
    /// How long its result is kept. Default: seven days.
    keep_for: Duration,
}

impl StartJob {
    fn new(request: Request) -> Self {
        Self {
            request,
            owner: None,
            start_within: PATIENCE,
            keep_for: Duration::from_hours(7 * 24),
        }
    }

    /// As [`OneWay::within`](crate::OneWay::within).
    pub fn within(mut self, context: impl Into<Scope>) -> Self {
        self.request.scope = Some(Box::new(context.into()));
        self
    }

    delay_setters!();
    request_setters!();
}

impl IntoFuture for StartJob {
    type Output = Result<String, Failure>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { request, owner, start_within: patience, keep_for: retention } = self;
        Box::pin(async move {
            if owner.as_ref().is_some_and(String::is_empty) {
                return Err(Failure::invalid("the job's owner is empty"));
            }
            let store = request.backend.job_store()?.clone();
            let (queue, entropy) = (request.destination.address.clone(), store.sqs.entropy());
            let job = JobDetails {
                method: request.method.clone(),
                secret: entropy.id(),
                ..JobDetails::default()
            };
            let (random_place, id) = (entropy.id(), Default::default());
            let new = Arc::new(NewJob { job, random_place, owner, patience, retention, id });
            let sent = perform(request, Kind::Job(new.clone()), |_, _| Ok(()), |it| Some(it));
            let failure: Failure = match sent.await {
                Ok(()) => return Ok(new.id.lock().take().unwrap_or_default()),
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
