//! Runs an operation whose handler commits its result together with its effect.
//!
//! Any number of runs may start, and at most one can commit. So the answer is always the stored result,
//! whatever the handler has returned.

use std::time::Duration;

use sqs_rpc_core::Rejection;
use sqs_rpc_core::protocol::{
    RESULT_RETENTION, Record, Status, hash, hash_metadata, job_key, job_result_key, record_key,
    split_job_id,
};
use sqs_rpc_core::store::StoreError;
use tokio::time::Instant;

use super::completion::ResultSlot;
use super::keys::{OTHER_BODY, OTHER_HEADERS, Operation};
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
        &Operation { method, caller, key, body, metadata, .. }: &Operation<'_>,
        name: Name<'_>,
    ) -> Result<(ResultSlot, Option<Record>), StoreError> {
        // A job's record may wait as long again for someone to look at it, and then goes by this.
        let spans = if matches!(name, Name::Job(_)) { 3 } else { 1 };
        let retention = self.expiry.max(spans * RESULT_RETENTION);
        let look = async |key: String, fingerprint, metadata| {
            let mut blank = Record::new(fingerprint, self.store.now(), retention, None);
            blank.metadata = metadata;
            let result = self.store.result(&key).await?;
            Ok((ResultSlot { key, blank, store: Some(self.store.clone()) }, result))
        };
        let place = |caller| match name {
            Name::Request(address) => {
                record_key("results", &self.queue, &[method, caller, key, address])
            }
            _ => record_key("results", &self.queue, &[method, caller, key]),
        };
        if let Name::Job(id) = name {
            let secret = split_job_id(id).1.unwrap_or_default();
            return look(job_result_key(&job_key(&self.queue, id), secret), String::new(), None)
                .await;
        }
        // With no caller named, only its headers tell one tenant's request from another's. A named
        // caller's request may have run before the server named its callers.
        let (slot, result) = look(place(""), hash(&[body]), Some(hash_metadata(metadata))).await?;
        // Every delivery of one request has the same headers, whatever each server calls its caller.
        match caller.filter(|_| matches!(name, Name::Key)) {
            Some(caller) if !result.as_ref().is_some_and(|result| is_for(result, &slot)) => {
                look(place(caller), slot.blank.fingerprint, None).await
            }
            _ => Ok((slot, result)),
        }
    }
}

fn is_for(result: &Record, ResultSlot { blank, .. }: &ResultSlot) -> bool {
    result.is_for(&blank.fingerprint, blank.metadata.as_deref())
}

fn answer_of(result: &Record, slot: &ResultSlot) -> Answer {
    let conflict = |text| Answer::rejected(Rejection::conflict(text));
    match result.reply() {
        _ if result.metadata != slot.blank.metadata => conflict(OTHER_HEADERS),
        _ if !is_for(result, slot) => conflict(OTHER_BODY),
        Some(reply) => Answer::new(reply),
        // Its record takes the same end.
        None => Answer::failure(Status::Internal, "the job was cancelled or lost"),
    }
}
