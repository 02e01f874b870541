//! Runs each idempotency key once, and gives its result only to its owner.

use std::sync::Arc;

use sqs_rpc_core::Rejection;
use sqs_rpc_core::protocol::{Record, Reply, Status, record_key};

use super::claim::{Claim, RENEWAL_INTERVAL};
use super::operation::{Conflict, Operation, named};
use super::records::Records;
use crate::delivery::{Answer, Handled, Obstacle, Run};

/// What a key has been used for.
enum KeyUse {
    Nothing(Claim),
    ThisRequest(Reply),
    Other(Conflict),
}

impl Records {
    /// Runs `handler` only if no other run of the operation has a result or is under way.
    pub(crate) async fn once<F: Future<Output = Handled>>(
        &self,
        operation: Operation<'_>,
        run: &Arc<Run>,
        handler: impl FnOnce() -> F,
    ) -> Handled {
        let claim = match self.claim_key(&operation, run).await {
            // Any other conflict may be the same caller's repeat, which such a method can take.
            Ok(KeyUse::Other(it)) if operation.is_idempotent && it != Conflict::OtherBody => None,
            Err(Obstacle::Store(_)) if operation.is_idempotent => None,
            Ok(KeyUse::Nothing(claim)) => {
                tracing::debug!("claimed an idempotency key");
                Some(claim)
            }
            Ok(KeyUse::ThisRequest(reply)) => return Ok(Answer::new(reply)),
            Ok(KeyUse::Other(it)) => return Ok(Answer::rejected(Rejection::conflict(it.text()))),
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
        let Operation { method, caller, key, .. } = *operation;
        let place = |caller| record_key("idempotency", &self.queue, &[method, caller, key]);
        let (mut key, mut own) = (place(""), operation.unnamed_record(0, self.expiry));
        self.ensure_fit(&key).await?;
        if let Some(caller) = caller {
            // The request may have run before the server named its callers.
            let unnamed = self.store.peek(&key).await?;
            let was_used = |it: &Record| !it.is_open() || it.run.is_some();
            match unnamed.filter(|it| was_used(it) && Conflict::between(it, &own).is_none()) {
                Some(Record { metadata: None, .. }) => return Ok(KeyUse::Other(Conflict::Unnamed)),
                Some(_) => {}
                None => (key, own) = (place(caller), named(own)),
            }
        }
        let conflict = |record: &Record| Conflict::between(record, &own);
        let choose = |record: Option<&Record>, now| {
            // A claim that has lapsed may have had its effect, so it still stands for its request.
            let is_free = |it: &Record| {
                it.is_open() && (it.run.is_none() || !it.is_claimed(now) && conflict(it).is_none())
            };
            record.is_none_or(is_free).then(|| {
                let mut new = own.clone();
                new.time = now;
                new
            })
        };
        match self.claim(&key, run, RENEWAL_INTERVAL, operation.sent_at, choose).await? {
            Ok(claim) => Ok(KeyUse::Nothing(claim)),
            Err(Some(it)) if let Some(conflict) = conflict(&it) => Ok(KeyUse::Other(conflict)),
            Err(record) => record
                .and_then(|it| it.reply())
                .map(KeyUse::ThisRequest)
                .ok_or(Obstacle::Claimed(key)),
        }
    }
}
