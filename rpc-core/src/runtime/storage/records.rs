//! Reads records, and changes them by compare-and-swap.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::client::StoreClient;
use super::faults::Access;
use crate::protocol::{
    MAX_PROGRESS_BYTES, RESULT_RETENTION, Record, Reply, Status, job_result_key, millis,
};
use crate::store::{Condition, StoreError, Version};

/// Room for the first line, in which progress is escaped.
const MAX_HEAD_BYTES: usize = 8 * MAX_PROGRESS_BYTES;
/// After how many lost races a change is given up, for its caller to try later.
const MAX_RACES: usize = 5;

impl StoreClient {
    /// The time as a record has it.
    pub fn now(&self) -> u64 {
        millis(self.sqs.now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    /// Tries out the conditions that records rely on, under a key that starts with `folder`. Some
    /// servers that play S3 ignore one, and would let every run claim a key; some never meet one.
    pub async fn check_conditions(&self, folder: &str) -> Result<(), StoreError> {
        let access = Access::new("check", folder);
        self.shared.faults.check(access)?;
        let key = format!("{folder}{}", self.sqs.entropy().id());
        // Each has expired, so that a sweep takes what a crash leaves.
        let put = |content: u64, condition| {
            let record = Record::new(String::new(), content, Duration::ZERO, None);
            self.put(&key, record.encode().into(), condition)
        };
        let is_made = put(1, Condition::Absent).await?;
        let tried = async {
            let Some(object) = self.get(&key, MAX_HEAD_BYTES).await? else { return Ok(false) };
            let unchanged = || Condition::Unchanged(object.version.clone());
            Ok(!put(2, Condition::Absent).await?
                && put(3, unchanged()).await?
                && !put(4, unchanged()).await?)
        };
        let tried = tried.await;
        let _left_for_a_sweep = self.delete(&key, None).await;
        let result = (is_made && tried?).then_some(()).ok_or_else(|| {
            StoreError::refused(
                "the store does not do conditional writes as S3 does (If-None-Match, and If-Match \
                 with a quoted ETag), so it cannot keep idempotency keys or jobs",
            )
        });
        self.shared.faults.note(access, &result);
        result.inspect_err(|error| self.warn(access.0, error))
    }

    /// Shows `change` the record, unless it is missing or expired, and the time. If it gives
    /// another, that is written by compare-and-swap, or it is asked again. Gives the record as it is
    /// then.
    ///
    /// A write can take effect and still fail, so `change` must know its own work when it sees it.
    pub async fn update(
        &self,
        key: &str,
        change: impl FnMut(Option<&Record>, u64) -> Option<Record>,
    ) -> Result<Option<Record>, StoreError> {
        self.update_as_of(None, key, change).await
    }

    /// The same, but a record counts unless it had expired by `time` too.
    pub async fn update_as_of(
        &self,
        time: Option<SystemTime>,
        key: &str,
        mut change: impl FnMut(Option<&Record>, u64) -> Option<Record>,
    ) -> Result<Option<Record>, StoreError> {
        let time =
            time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(u64::MAX, millis);
        for _ in 0..MAX_RACES {
            let (record, version) = self.read(key).await?.unzip();
            let now = self.now();
            let record = record.filter(|record| !record.is_expired(now.min(time)));
            let Some(changed) = change(record.as_ref(), now) else { return Ok(record) };
            let changed = self.with_decided_end(key, changed, now).await?;
            let condition = version.map_or(Condition::Absent, Condition::Unchanged);
            if self.put(key, changed.encode().into(), condition).await? {
                return Ok(Some(changed));
            }
        }
        Err(StoreError::transient(format_args!("{key} keeps being changed by others")))
    }

    /// Whoever ends a job whose handler may have committed must race that commit for the result. So
    /// no cancel, loss or failure is recorded for a job that has had its effect, or will.
    async fn with_decided_end(
        &self,
        key: &str,
        job: Record,
        now: u64,
    ) -> Result<Record, StoreError> {
        let Some(details) = job.job.as_ref().filter(|it| it.is_once && !job.is_open()) else {
            return Ok(job);
        };
        let ours = Record::new(String::new(), now, RESULT_RETENTION, None).ended_as(&job, now);
        let winner = self.decide(&job_result_key(key, &details.secret), ours).await?;
        Ok(job.ended_as(&winner, job.time))
    }

    /// The result of a job whose server has gone, if its handler had committed one.
    pub async fn unrecorded_result(
        &self,
        key: &str,
        job: &Record,
    ) -> Result<Option<Record>, StoreError> {
        let is_left = job.is_open() && !job.is_claimed(self.now());
        match job.job.as_ref().filter(|details| details.is_once && is_left) {
            Some(details) => self.result(&job_result_key(key, &details.secret)).await,
            None => Ok(None),
        }
    }

    /// Writes `result` unless `key` has one, and gives the one that stands.
    pub async fn decide(&self, key: &str, result: Record) -> Result<Record, StoreError> {
        if self.put(key, result.encode().into(), Condition::Absent).await? {
            return Ok(result);
        }
        self.result(key)
            .await?
            .ok_or_else(|| StoreError::transient(format_args!("{key} was deleted")))
    }

    /// It counts even past its retention, since until a sweep it would keep every run from committing.
    pub async fn result(&self, key: &str) -> Result<Option<Record>, StoreError> {
        Ok(self.read(key).await?.map(|(record, _)| record))
    }

    /// The same once every commit of it that is under way has ended.
    pub async fn final_result(&self, key: &str) -> Result<Option<Record>, StoreError> {
        if let Some(result) = self.result(key).await? {
            return Ok(Some(result));
        }
        self.attempt(Access::new("get", key), 0, self.store.wait_for_completions(key)).await?;
        self.result(key).await
    }

    /// Deletes the record if `is_unwanted` says so, and it does not change meanwhile.
    pub async fn remove(
        &self,
        key: &str,
        is_unwanted: impl FnOnce(&Record) -> bool,
    ) -> Result<(), StoreError> {
        match self.read(key).await?.filter(|(record, _)| is_unwanted(record)) {
            Some((_, version)) => self.delete(key, Some(&version)).await,
            None => Ok(()),
        }
    }

    /// `reply`, or the failure that stands for it if it does not fit in a record.
    pub fn fit(&self, reply: Reply) -> Reply {
        let most = self.max_payload_bytes;
        if reply.body.len() <= most {
            return reply;
        }
        let advice = "raise max_payload_bytes on both sides";
        Reply::failure(Status::TooLarge, format!("the result is over {most} bytes; {advice}"))
    }

    /// The record without all of its result, unless it is missing or expired.
    pub async fn peek(&self, key: &str) -> Result<Option<Record>, StoreError> {
        let Some(object) = self.get(key, MAX_HEAD_BYTES).await? else { return Ok(None) };
        let head = object.bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        Ok(Some(self.decode(key, head)?).filter(|record| !record.is_expired(self.now())))
    }

    /// Nearly every record is small, and must not get the time that a large one may take.
    async fn read(&self, key: &str) -> Result<Option<(Record, Version)>, StoreError> {
        for most in [MAX_HEAD_BYTES, self.max_payload_bytes.saturating_add(MAX_HEAD_BYTES)] {
            let Some(object) = self.get(key, most).await? else { return Ok(None) };
            if object.bytes.len() < most {
                return Ok(Some((self.decode(key, &object.bytes)?, object.version)));
            }
        }
        Err(self.unreadable(key, "it is over max_payload_bytes"))
    }

    fn decode(&self, key: &str, bytes: &[u8]) -> Result<Record, StoreError> {
        Record::decode(bytes).map_err(|problem| self.unreadable(key, &problem))
    }

    fn unreadable(&self, key: &str, problem: &str) -> StoreError {
        let error = StoreError::refused(format_args!("{key} cannot be read: {problem}"));
        self.warn("get", &error);
        error
    }
}
