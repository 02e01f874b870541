//! Runs an operation whose handler commits its result together with its effect.
//!
//! Any number of runs may start, and at most one can commit. So the answer is always the stored result,
//! whatever the handler has returned.

use std::time::Duration;

use sqs_rpc_core::Rejection;
use sqs_rpc_core::protocol::{
    RESULT_RETENTION, Record, Status, job_key, job_result_key, record_key, split_job_id,
};
use sqs_rpc_core::store::StoreError;
use tokio::time::Instant;

use super::completion::ResultSlot;
use super::operation::{Conflict, Operation, named};
use super::records::Records;
use crate::delivery::{Answer, Handled, Run};

/// How long the store is tried after a run. Longer than a frozen run can keep its result undecided.
const PATIENCE: Duration = Duration::from_secs(15);
const NOTHING_COMMITTED: &str =
    "the handler reported success, but committed no result in the database of its store";
const COMMIT_ADVICE: &str = "run Completion::SQL in its transaction and commit that, in the database of \
                             the server's store";

/// What tells an operation from all others.
pub(crate) enum Name<'a> {
    Job(&'a str),
    /// Its idempotency key.
    Key,
    /// Its reply address. The operation's key is then its correlation id.
    Request(&'a str),
}

impl Records {
    /// Runs `handler`, unless the operation has a result.
    pub(crate) async fn commit_once<F: Future<Output = Answer>>(
        &self,
        operation: Operation<'_>,
        name: Name<'_>,
        run: &Run,
        handler: impl FnOnce(ResultSlot) -> F,
    ) -> Handled {
        let (slot, earlier) = self.find_result(&operation, name).await?;
        if let Some(result) = earlier {
            return Ok(answer_of(&result, &slot));
        }
        let own = handler(slot.clone()).await;
        // A one-way request that has failed is meant to run again. A job is decided as it is recorded.
        let is_final = own.reply.status == Status::Error && !own.retryable && !operation.is_one_way;
        let is_final = is_final && run.is_whole(&own);
        let decide = || async {
            match is_final {
                true => {
                    self.store.decide(&slot.key, slot.record(own.reply.clone())).await.map(Some)
                }
                false => self.store.final_result(&slot.key).await,
            }
        };
        Ok(match self.store.persist(Instant::now() + PATIENCE, decide).await {
            Ok(Some(result)) => answer_of(&result, &slot).with_log_of(own),
            Ok(None) if own.reply.status == Status::Ok => {
                Answer::internal(NOTHING_COMMITTED, COMMIT_ADVICE.to_owned())
            }
            Ok(None) => own,
            Err(error) => {
                let problem = "the database cannot say whether the handler has committed";
                let mut answer = Answer::internal(problem, error.to_string());
                answer.retryable = error.is_transient();
                answer
            }
        })
    }

    async fn find_result(
        &self,
        operation: &Operation<'_>,
        name: Name<'_>,
    ) -> Result<(ResultSlot, Option<Record>), StoreError> {
        // A job's record may wait as long again for someone to look at it, and then goes by this.
        let spans = if matches!(name, Name::Job(_)) { 3 } else { 1 };
        let retention = self.expiry.max(spans * RESULT_RETENTION);
        let (&Operation { method, caller, key, .. }, now) = (operation, self.store.now());
        let look = async |key: String, blank| {
            let result = self.store.result(&key).await?;
            Ok((ResultSlot { key, blank, store: Some(self.store.clone()) }, result))
        };
        let place = |names: &[&str]| record_key("results", &self.queue, names);
        match name {
            Name::Job(id) => {
                let secret = split_job_id(id).1.unwrap_or_default();
                let key = job_result_key(&job_key(&self.queue, id), secret);
                look(key, Record::new(String::new(), now, retention, None)).await
            }
            // Its deliveries have the same headers, whatever each server calls its caller. Their
            // sender can change, with a redrive.
            Name::Request(address) => {
                let mut blank = operation.unnamed_record(now, retention);
                blank.principal = None;
                look(place(&[method, "", key, address]), blank).await
            }
            // A named caller's request may have run before the server named its callers.
            Name::Key => {
                let unnamed = operation.unnamed_record(now, retention);
                let (slot, result) = look(place(&[method, "", key]), unnamed).await?;
                let is_own = |it| Conflict::between(it, &slot.blank).is_none();
                match caller.filter(|_| !result.as_ref().is_some_and(is_own)) {
                    Some(caller) => look(place(&[method, caller, key]), named(slot.blank)).await,
                    None => Ok((slot, result)),
                }
            }
        }
    }
}

fn answer_of(result: &Record, slot: &ResultSlot) -> Answer {
    match (Conflict::between(result, &slot.blank), result.reply()) {
        (Some(conflict), _) => Answer::rejected(Rejection::conflict(conflict.text())),
        (None, Some(reply)) => Answer::new(reply),
        // Its record takes the same end.
        (None, None) => Answer::failure(Status::Internal, "the job was cancelled or lost"),
    }
}
