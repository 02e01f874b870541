//! Claims a job, unless it has ended.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::internal::record::{self, Record, State};

use super::access::Records;
use super::claim::Claim;
use crate::answer::Obstacle;
use crate::run::Run;

/// How often a running job's progress is written, and its record read for a cancel.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

/// What the record of a request's job says.
pub(crate) enum Job {
    Ours(Claim),
    Ended(State),
    /// There is none, or its key has since started another job.
    Missing,
}

impl Records {
    pub(crate) async fn claim_job(&self, id: &str, run: &Arc<Run>) -> Result<Job, Obstacle> {
        let key = record::job_key(&self.queue, id);
        self.ensure_fit(&key).await?;
        let choose = |record: Option<&Record>, now| {
            let record =
                record.filter(|it| it.has_job_id(id) && it.is_open() && !it.is_claimed(now))?;
            Some(record.due_end(now).unwrap_or_else(|| record.unclaimed()))
        };
        match self.claim(&key, run, LOOK_INTERVAL, None, choose).await? {
            Ok(claim) => Ok(Job::Ours(claim)),
            Err(record) => match record.filter(|record| record.has_job_id(id)) {
                None => Ok(Job::Missing),
                Some(record) if record.is_open() => Err(Obstacle::Claimed(key)),
                Some(record) => Ok(Job::Ended(record.state)),
            },
        }
    }
}
