//! The addresses of LocalStack that start-up scripts wait on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::error::{Code, Error};
use crate::model::time::Timestamp;

/// After so long, a script that still asks is waiting for `running`, and will not use SQS before.
const PATIENCE: Duration = Duration::from_secs(5);

/// LocalStack calls a service `available` until it has been used, and then `running`.
#[derive(Debug, Default)]
pub(crate) struct LocalStack {
    is_used: AtomicBool,
    first_asked: OnceLock<Timestamp>,
}

impl LocalStack {
    pub(super) fn note_use(&self) {
        // Only read from then on, so that cores share it.
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }

    /// It also has the other word, spaced as LocalStack does, for a script that waits with `grep`.
    pub(super) fn health(&self, now: Timestamp) -> String {
        let has_waited = now >= *self.first_asked.get_or_init(|| now) + PATIENCE;
        let (state, other) = match self.is_used.load(Relaxed) || has_waited {
            true => ("running", "available"),
            false => ("available", "running"),
        };
        format!(r#"{{"services": {{"sqs": "{state}"}}, "also": {{"sqs": "{other}"}}}}"#)
    }
}

pub(super) const FAILING: &str = r#"{"services": {"sqs": "error"}}"#;
/// The declared queues exist before the broker listens.
pub(super) const STAGE_DONE: &str = r#"{"completed": true, "scripts": []}"#;
pub(super) const ALL_STAGES: &str = r#"{"completed": {"BOOT": true, "START": true, "READY": true, "SHUTDOWN": false}, "scripts": []}"#;

/// Under `/_aws/sqs/messages` LocalStack only looks at messages, where we would receive them.
pub(super) fn unsupported() -> Error {
    Code::UnsupportedOperation.error(
        "This broker does not have LocalStack's addresses under /_aws/. To look at messages without \
         receiving them, open /console/.",
    )
}
