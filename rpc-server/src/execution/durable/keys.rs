//! Runs each idempotency key once, and gives its result only to its owner.

use std::sync::Arc;
use std::time::SystemTime;

use sqs_rpc_core::protocol::{Record, Reply, Status, hash, hash_metadata, record_key};
use sqs_rpc_core::{Metadata, Rejection};

use super::claim::{Claim, RENEWAL_INTERVAL};
use super::records::Records;
use crate::delivery::{Answer, Handled, Obstacle, Run};

pub(super) const OTHER_BODY: &str = "the idempotency key was used with another request";
pub(super) const OTHER_HEADERS: &str = "the idempotency key was used with other metadata, so it may be another \
                             caller's; to tell callers apart, have a layer of the server call set_caller";
const UNNAMED: &str = "the idempotency key was used before the server named its callers";

/// A request that has an idempotency key.
pub(crate) struct Operation<'a> {
    pub(crate) method: &'a str,
    /// Whose key it is, if a layer has said so.
    pub(crate) caller: Option<&'a str>,
    pub(crate) key: &'a str,
    pub(crate) body: &'a str,
    pub(crate) metadata: &'a Metadata,
    /// A repeat that was sent in time is one still, however long it has waited in the queue.
    pub(crate) sent_at: Option<SystemTime>,
    pub(crate) is_one_way: bool,
    pub(crate) is_idempotent: bool,
}

/// What a key has been used for.
enum KeyUse {
    Nothing(Claim),
    ThisRequest(Reply),
    OtherBody,
    /// It may be another tenant's, or the same caller's. This says why that is not known.
    Unsure(&'static str),
}

impl Records {
    /// Runs `handler` only if no other run of the operation has a result or is under way.
    pub(crate) async fn once<F: Future<Output = Handled>>(
        &self,
        operation: Operation<'_>,
        run: &Arc<Run>,
        handler: impl FnOnce() -> F,
    ) -> Handled {
        let conflict = |text| Ok(Answer::rejected(Rejection::conflict(text)));
        let claim = match self.claim_key(&operation, run).await {
            Ok(KeyUse::Unsure(_)) | Err(Obstacle::Store(_)) if operation.is_idempotent => None,
            Ok(KeyUse::Nothing(claim)) => {
                tracing::debug!("claimed an idempotency key");
                Some(claim)
            }
            Ok(KeyUse::ThisRequest(reply)) => return Ok(Answer::new(reply)),
            Ok(KeyUse::OtherBody) => return conflict(OTHER_BODY),
            Ok(KeyUse::Unsure(reason)) => return conflict(reason),
            Err(obstacle) => return Err(obstacle),
        };
        let answer = handler().await?;
        // A one-way request that has failed is meant to run again.
        let is_result = answer.reply.status == Status::Ok
            || answer.reply.status == Status::Error && !answer.retryable && !operation.is_one_way;
        if let Some(claim) = claim.filter(|_| is_result && run.is_whole(&answer)) {
            // The work is done, so its caller gets the result even if nobody else can.
            // A stop that comes now should leave time for this, and not count the work as cancelled.
            run.is_watched.set(true);
            let _ = claim.finish(answer.reply.clone(), None).await;
        }
        Ok(answer)
    }

    async fn claim_key(
        &self,
        operation: &Operation<'_>,
        run: &Arc<Run>,
    ) -> Result<KeyUse, Obstacle> {
        let Operation { method, caller, key, body, metadata, .. } = *operation;
        let place = |caller| record_key("idempotency", &self.queue, &[method, caller, key]);
        let fingerprint = hash(&[body]);
        // With no caller named, only its headers tell one tenant's request from another's.
        let (mut key, mut metadata) = (place(""), Some(hash_metadata(metadata)));
        self.ensure_fit(&key).await?;
        if let Some(caller) = caller {
            // The request may have run before the server named its callers.
            let unnamed = self.store.peek(&key).await?;
            let was_used = |it: &Record| !it.is_open() || it.run.is_some();
            match unnamed.filter(|it| was_used(it) && it.is_for(&fingerprint, metadata.as_deref()))
            {
                // Release 0.1 kept nothing that shows whose it was.
                Some(Record { metadata: None, .. }) => return Ok(KeyUse::Unsure(UNNAMED)),
                Some(_) => {}
                None => (key, metadata) = (place(caller), None),
            }
        }
        let is_ours = |record: &Record| record.is_for(&fingerprint, metadata.as_deref());
        let choose = |record: Option<&Record>, now| {
            // A claim that has lapsed may have had its effect, so it still stands for its request.
            let is_free = |it: &Record| {
                it.is_open() && (it.run.is_none() || !it.is_claimed(now) && is_ours(it))
            };
            record.is_none_or(is_free).then(|| {
                let mut new = Record::new(fingerprint.clone(), now, self.expiry, None);
                new.metadata.clone_from(&metadata);
                new
            })
        };
        match self.claim(&key, run, RENEWAL_INTERVAL, operation.sent_at, choose).await? {
            Ok(claim) => Ok(KeyUse::Nothing(claim)),
            Err(Some(it)) if it.metadata.is_some() && it.metadata != metadata => {
                Ok(KeyUse::Unsure(OTHER_HEADERS))
            }
            Err(Some(it)) if !is_ours(&it) => Ok(KeyUse::OtherBody),
            Err(record) => record
                .and_then(|it| it.reply())
                .map(KeyUse::ThisRequest)
                .ok_or(Obstacle::Claimed(key)),
        }
    }
}
