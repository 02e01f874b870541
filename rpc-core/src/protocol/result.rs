//! The record that decides how an operation of `route_once` has ended. Its first write stands.

use std::time::Duration;

use data_encoding::BASE64;

use super::record::{Record, hash};

/// How their keys start.
pub const RESULTS: &str = "records/results/";
/// Longer than a copy of its request can exist, in a queue and then in a dead-letter queue.
pub const RESULT_RETENTION: Duration = Duration::from_hours(29 * 24);

/// The key of the result of the job whose record is at `job_key`, and whose id ends in `secret`.
pub fn job_result_key(job_key: &str, secret: &str) -> String {
    format!("{RESULTS}{}", hash(&[job_key, secret]))
}

/// The parameter of `sqs_rpc.complete`. It is ASCII, which every database's encoding has.
pub fn completion_text(key: &str, record: &Record) -> String {
    format!("{key} {}", BASE64.encode(&record.encode()))
}
