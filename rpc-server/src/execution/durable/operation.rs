//! What is to run once, and how its record tells it from another request with the same key.

use std::time::{Duration, SystemTime};

use sqs_rpc_core::Metadata;
use sqs_rpc_core::protocol::{Record, hash, hash_metadata};

/// A request that has an idempotency key, or some other name.
pub(crate) struct Operation<'a> {
    pub(crate) method: &'a str,
    /// Whose key it is, if a layer has said so.
    pub(crate) caller: Option<&'a str>,
    /// Its sender's, which unlike the session is the same for each instance of a service.
    pub(crate) principal: Option<&'a str>,
    pub(crate) key: &'a str,
    pub(crate) body: &'a str,
    pub(crate) metadata: &'a Metadata,
    /// A repeat that was sent in time is one still, however long it has waited in the queue.
    pub(crate) sent_at: Option<SystemTime>,
    pub(crate) is_one_way: bool,
    pub(crate) is_idempotent: bool,
}

/// Why a record is not a request's own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conflict {
    OtherSender,
    OtherHeaders,
    OtherBody,
    /// Release 0.1 kept nothing that shows whose it was.
    Unnamed,
}

impl Operation<'_> {
    /// Its record among callers that no layer has named, where only its headers and its sender tell
    /// one tenant's request from another's.
    pub(super) fn unnamed_record(&self, now: u64, retention: Duration) -> Record {
        let mut record = Record::new(hash(&[self.body]), now, retention, None);
        record.metadata = Some(hash_metadata(self.metadata));
        record.principal = self.principal.map(str::to_owned);
        record
    }
}

/// The same among the records of one named caller.
pub(super) fn named(mut record: Record) -> Record {
    (record.metadata, record.principal) = (None, None);
    record
}

impl Conflict {
    /// Between the record that is there and the one that a request would write. What only one of
    /// them knows does not count.
    pub(super) fn between(found: &Record, own: &Record) -> Option<Self> {
        let differ =
            |found: &Option<_>, own: &Option<_>| found.is_some() && own.is_some() && found != own;
        if differ(&found.principal, &own.principal) {
            Some(Self::OtherSender)
        } else if differ(&found.metadata, &own.metadata) {
            Some(Self::OtherHeaders)
        } else {
            (found.fingerprint != own.fingerprint).then_some(Self::OtherBody)
        }
    }

    pub(super) fn text(self) -> &'static str {
        match self {
            Self::OtherSender => {
                "the idempotency key was used by another IAM user or role; to give each its own keys, \
                 or several the same, have a layer of the server call set_caller"
            }
            Self::OtherHeaders => {
                "the idempotency key was used with other metadata, so it may be another caller's; to \
                 tell callers apart, have a layer of the server call set_caller"
            }
            Self::OtherBody => "the idempotency key was used with another request",
            Self::Unnamed => "the idempotency key was used before the server named its callers",
        }
    }
}
