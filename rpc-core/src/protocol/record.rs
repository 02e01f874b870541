//! The stored record of an idempotency key or a job: who has claimed it, or how it ended.
//!
//! A record is a line of JSON, and then the body of the result. Times are milliseconds on the queue's
//! clock. A field may be added only with a default; anything else needs a new format.
//!
//! A key's record is format 1, since a server that met another would wait on it for ever. A new
//! job's is format 2, so that a reader which would not check its secret cannot open it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::address::QueuePath;
use super::reply::{Reply, Status};
use crate::contract::Metadata;

/// How the keys of records start. No pointer may name one.
pub const RECORDS: &str = "records/";
/// The largest item that a job keeps as its progress.
pub const MAX_PROGRESS_BYTES: usize = 16 * 1024;
/// A delayed request looks at its record once a day, and must find there that its job has ended.
const UNTIL_NEXT_LOOK: u64 = 2 * 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// Whether it has ended, and how.
    pub state: RecordState,
    /// The hash of the request, by which another under the same key is told apart.
    pub fingerprint: String,
    /// The run that has claimed it.
    pub run: Option<Arc<str>>,
    /// When the claim lapses. With none, since when it has been free, or when it ended.
    pub time: u64,
    /// When a delayed job's last start is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<u64>,
    /// How long a job may be free before it is lost.
    pub patience: u64,
    /// How long it is kept after it has ended.
    pub retention: u64,
    /// Whether someone has asked the run to stop.
    pub cancel: bool,
    /// The JSON of a job's last item.
    pub progress: Option<String>,
    status: Option<String>,
    /// The hash of the request's headers, if nothing else says whose request it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<String>,
    /// Who SQS says sent the request, in the same case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// What format 2 adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobDetails>,
    #[serde(skip)]
    body: Arc<str>,
}

/// What a job's record has beside a key's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobDetails {
    pub method: Arc<str>,
    /// The random part of its id.
    pub secret: Arc<str>,
    /// Whether a handler may ever have begun.
    pub has_begun: bool,
    /// Whether a second start has been given its id.
    pub is_shared: bool,
    /// If it has an owner, the hashes of the headers of its latest starts that were not rejected.
    pub starts: Vec<String>,
    /// Whether a handler of `route_once` may have run it. Its end is then decided among the results.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_once: bool,
}

/// How far a record has come. Only `Open` ever changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordState {
    /// It is claimed, or free to be.
    #[default]
    Open,
    /// It has a result.
    Done,
    /// It is a job that was cancelled.
    Cancelled,
    /// It is a job that no server claimed in time.
    Lost,
}

/// A span of time as a record has it.
pub fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A hash of some texts, in hexadecimal.
pub fn hash(texts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for text in texts {
        hasher.update((text.len() as u64).to_be_bytes());
        hasher.update(text);
    }
    const_hex::encode(hasher.finalize())
}

/// The key of a record of `kind` for a queue, given by URL. Any text can be among `names`.
pub fn record_key(kind: &str, queue: &str, names: &[&str]) -> String {
    let QueuePath { account, name } =
        QueuePath::parse(queue).unwrap_or(QueuePath { account: None, name: queue });
    format!("{RECORDS}{kind}/{}", hash(&[&[account.unwrap_or_default(), name], names].concat()))
}

/// Whether `text` is a UUID with hyphens.
pub fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::fmt::Hyphenated>().is_ok()
}

pub fn hash_metadata(metadata: &Metadata) -> String {
    hash(&Vec::from_iter(metadata.iter().flat_map(|(name, value)| [&**name, &**value])))
}

pub fn job_key(queue: &str, id: &str) -> String {
    record_key("jobs", queue, &[split_job_id(id).0])
}

/// A job's id is the place of its record, a dot, and its secret. In format 1 it is only the place.
pub fn split_job_id(id: &str) -> (&str, Option<&str>) {
    match id.rsplit_once('.') {
        Some((place, secret)) if is_uuid(secret) => (place, Some(secret)),
        _ => (id, None),
    }
}

impl Record {
    /// One that is free from `now`.
    pub fn new(
        fingerprint: String,
        now: u64,
        retention: Duration,
        job: Option<JobDetails>,
    ) -> Self {
        let (format, retention) = (if job.is_some() { 2 } else { 1 }, millis(retention));
        Self { format, fingerprint, time: now, retention, job, ..Self::default() }
    }

    /// The id of this job, whose record is at `place`.
    pub fn job_id(&self, place: &str) -> String {
        self.job.as_ref().map_or_else(|| place.to_owned(), |job| format!("{place}.{}", job.secret))
    }

    /// Whether `id`, which has led to this record, is really its own.
    pub fn has_job_id(&self, id: &str) -> bool {
        self.job.as_ref().map(|job| &*job.secret) == split_job_id(id).1
    }

    /// Whether it is the job `id`, and has not ended.
    pub fn is_open_job(&self, id: &str) -> bool {
        self.has_job_id(id) && self.is_open()
    }

    /// Whether these are the hashes of its request. Headers count only if the record has them.
    pub fn is_for(&self, fingerprint: &str, metadata: Option<&str>) -> bool {
        self.fingerprint == fingerprint
            && self.metadata.as_deref().is_none_or(|own| Some(own) == metadata)
    }

    pub fn is_open(&self) -> bool {
        self.state == RecordState::Open
    }

    /// Whether some run's claim on it holds.
    pub fn is_claimed(&self, now: u64) -> bool {
        self.state == RecordState::Open && self.run.is_some() && now < self.time
    }

    /// Whether it is open and `run` was the last to claim it.
    pub fn belongs_to(&self, run: &str) -> bool {
        self.state == RecordState::Open && self.run.as_deref() == Some(run)
    }

    /// The same, ended in `state`.
    pub fn ended(&self, state: RecordState, now: u64) -> Self {
        Self { state, time: now, ..self.unclaimed() }
    }

    /// The same without its claim. A run that has died has not said how far it came.
    pub fn unclaimed(&self) -> Self {
        let mut record = Self { run: None, ..self.clone() };
        if let Some(job) = &mut record.job {
            job.has_begun |= self.run.is_some();
        }
        record
    }

    /// The same, ended with `reply`.
    pub fn done(&self, reply: &Reply, now: u64) -> Self {
        let status = Some(reply.status.name().to_owned());
        Self { status, body: reply.body.clone(), ..self.ended(RecordState::Done, now) }
    }

    /// The same, ended as `other` has.
    pub fn ended_as(&self, other: &Self, now: u64) -> Self {
        let (status, body) = (other.status.clone(), other.body.clone());
        Self { status, body, ..self.ended(other.state, now) }
    }

    /// A job's end, if it is due although no run has written it. Whoever sees that writes it, so
    /// that a job which has read as lost or cancelled never runs.
    pub fn due_end(&self, now: u64) -> Option<Self> {
        let is_free = self.state == RecordState::Open && !self.is_claimed(now);
        match is_free {
            true if self.cancel => Some(self.ended(RecordState::Cancelled, now)),
            true if now > self.lost_at() => Some(self.ended(RecordState::Lost, self.lost_at())),
            _ => None,
        }
    }

    fn lost_at(&self) -> u64 {
        self.time.max(self.due.unwrap_or(0)).saturating_add(self.patience)
    }

    /// Its result, if it is done.
    pub fn reply(&self) -> Option<Reply> {
        Some(Reply::new(Status::parse(self.status.as_deref()?), self.body.clone()))
    }

    /// Whether it counts as gone.
    pub fn is_expired(&self, now: u64) -> bool {
        let end = if self.is_open() { self.lost_at() } else { self.time };
        let is_awaited = self.due.is_some_and(|due| due > end);
        now > end.saturating_add(self.retention.max(if is_awaited { UNTIL_NEXT_LOOK } else { 0 }))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let head = serde_json::to_vec(self).expect("a record is always valid JSON");
        [&head, &b"\n"[..], self.body.as_bytes()].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
        let (head, body) = text.split_once('\n').ok_or("it has no first line")?;
        let Head { format } = serde_json::from_str(head).map_err(|error| error.to_string())?;
        if !matches!(format, 1 | 2) {
            return Err(format!("it has format {format}, which needs a newer sqs-rpc"));
        }
        let record: Self = serde_json::from_str(head).map_err(|error| error.to_string())?;
        if record.job.is_some() != (format == 2) {
            return Err(format!("its fields are not those of format {format}"));
        }
        Ok(Self { body: body.into(), ..record })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never change these: users have stored them.
    #[test]
    fn format_1_is_read_and_its_keys_stay() {
        let stored = concat!(
            r#"{"format":1,"state":"done","fingerprint":"ab","run":null,"time":1000,"patience":20,"#,
            r#""retention":300,"cancel":false,"progress":"7","status":"error"}"#,
            "\n\"two\nlines\""
        );
        let record = Record::decode(stored.as_bytes()).unwrap();
        let reply = record.reply().unwrap();
        assert_eq!((reply.status, &*reply.body), (Status::Error, "\"two\nlines\""));
        assert_eq!((record.is_expired(1300), record.is_expired(1301)), (false, true));
        assert_eq!(record.encode(), stored.as_bytes());
        assert_eq!(
            job_key("https://any.host/111/work", "id"),
            "records/jobs/38cf6320f585dd5052bbe141b529dfa034689104594223fb41a19caaba5a17a1"
        );
        assert!(record.has_job_id("id") && !record.has_job_id(&format!("id.{SECRET}")));
        assert!(Record::decode(b"{\"format\":3}\n").unwrap_err().contains("newer"));
    }

    const SECRET: &str = "00000000-0000-4000-8000-000000000000";

    /// Nor these.
    #[test]
    fn format_2_is_read_and_opens_only_to_its_whole_id() {
        let stored = concat!(
            r#"{"format":2,"state":"open","fingerprint":"ab","run":null,"time":1000,"patience":20,"#,
            r#""retention":300,"cancel":false,"progress":null,"status":null,"metadata":"cd","job":"#,
            r#"{"method":"m","secret":"00000000-0000-4000-8000-000000000000","has_begun":false,"#,
            r#""is_shared":false,"starts":[]}}"#,
            "\n"
        );
        let (record, id) = (Record::decode(stored.as_bytes()).unwrap(), format!("id.{SECRET}"));
        assert_eq!((record.encode(), record.job_id("id")), (stored.into(), id.clone()));
        assert_eq!(job_key("work", &id), job_key("work", "id"));
        assert!(record.has_job_id(&id));
        assert!(!record.has_job_id("id") && !record.has_job_id(&id.replace('8', "9")));
    }
}
