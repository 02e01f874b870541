//! Claims a job, unless it has ended, and records its result.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::{
    RESULT_RETENTION, Record, RecordState, Reply, Status, hash_metadata, job_key, millis,
    read_metadata,
};

use super::claim::{Claim, Finished};
use super::records::Records;
use crate::delivery::{Cancellation, Delivery, Event, Obstacle, Run};

/// How often a running job's progress is written, and its record read for a cancel.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

impl Records {
    /// Gives the claim, or else what has happened to the job.
    pub(crate) async fn claim_job(
        &self,
        id: &str,
        is_once: bool,
        run: &Arc<Run>,
    ) -> Result<Result<Claim, Event>, Obstacle> {
        let key = job_key(&self.queue, id);
        self.ensure_fit(&key).await?;
        let choose = |record: Option<&Record>, now| {
            let record = record.filter(|it| it.is_open_job(id) && !it.is_claimed(now))?;
            let mut chosen = record.due_end(now).unwrap_or_else(|| record.unclaimed());
            if is_once && chosen.is_open() {
                chosen.job.iter_mut().for_each(|job| job.is_once = true);
                // Only the record ties its idempotency key to its result.
                chosen.retention = chosen.retention.max(millis(RESULT_RETENTION));
            }
            Some(chosen)
        };
        let record = match self.claim(&key, run, LOOK_INTERVAL, None, choose).await? {
            Ok(claim) => {
                run.is_claimed_job.set(true);
                return Ok(Ok(claim));
            }
            // Its key may since have started another job.
            Err(record) => record.filter(|record| record.has_job_id(id)),
        };
        let Some(record) = record else {
            let cause = "its job has no record; check that both sides have the same store";
            return Ok(Err(Event::Incomplete(cause.to_owned())));
        };
        end_of(&record).map(Err).ok_or(Obstacle::Claimed(key))
    }

    /// Writes a waiting job's record anew, so that no lifecycle rule takes it for old. Gives the job's
    /// end, if it has come. If the store fails, the next day will do.
    pub(crate) async fn refresh_job(&self, id: &str) -> Option<Event> {
        let same = |record: Option<&Record>, _| record.filter(|it| it.is_open_job(id)).cloned();
        let record = self.store.update(&job_key(&self.queue, id), same).await.ok()??;
        end_of(&record).filter(|_| record.has_job_id(id))
    }
}

fn end_of(record: &Record) -> Option<Event> {
    match record.state {
        RecordState::Open => None,
        RecordState::Done => Some(Event::Recorded(Ok(()))),
        RecordState::Cancelled => Some(Event::Cancelled(Cancellation::Unwanted)),
        RecordState::Lost => Some(Event::JobLost),
    }
}

impl Claim {
    /// A job's request is deleted only once its record has ended.
    pub(crate) async fn record(self, reply: Reply, Delivery { message, .. }: &Delivery) -> Event {
        let headers = (reply.status == Status::Rejected).then(|| read_metadata(message).ok());
        match self.finish(reply, headers.flatten().as_ref().map(hash_metadata)).await {
            Ok(Finished::Ended) => Event::Recorded(Ok(())),
            Ok(Finished::LeftOpen) => {
                Event::Incomplete("it was rejected, but its job has another start".to_owned())
            }
            Ok(Finished::Lost) => Event::Cancelled(Cancellation::ClaimLost),
            Err(error) => Event::Recorded(Err(error)),
        }
    }
}
