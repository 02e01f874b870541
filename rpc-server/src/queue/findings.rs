//! Checks a request queue for settings that could lose requests or waste money.

use std::time::Duration;

use serde_json::Value;
use sqs_rpc_core::protocol::{MAX_RETENTION, NEW_QUEUE_DELAY};
use sqs_rpc_core::runtime::SqsClient;
use sqs_rpc_core::{Properties, SetupError, Transport, TransportErrorKind};

use crate::settings::DEFAULT_MAX_ATTEMPTS;

pub(super) const RETENTION: &str = "MessageRetentionPeriod";
pub(super) const WAIT: &str = "ReceiveMessageWaitTimeSeconds";
pub(super) const SHORT_POLLING: &str = "short-polling";

/// A setting of a request queue that could lose requests or waste money.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{problem} {fix}")]
pub struct Finding {
    code: &'static str,
    problem: String,
    fix: String,
}

impl Finding {
    /// A fixed name for the kind of finding, such as `no-dead-letter-queue`.
    pub fn code(&self) -> &str {
        self.code
    }

    /// What is wrong.
    pub fn problem(&self) -> &str {
        &self.problem
    }

    /// What to change.
    pub fn fix(&self) -> &str {
        &self.fix
    }
}

/// Checks a request queue, given by name or URL, for a server with the default `max_attempts`.
///
/// # Errors
/// When the queue's attributes, or those of its dead-letter queue, cannot be read.
pub async fn review_queue(
    transport: impl Transport,
    queue: &str,
) -> Result<Vec<Finding>, SetupError> {
    let sqs = SqsClient::new(Box::new(transport), None);
    let url = sqs.resolve(queue, NEW_QUEUE_DELAY).await?;
    examine(&sqs, &url, &sqs.attributes(&url, NEW_QUEUE_DELAY).await?, DEFAULT_MAX_ATTEMPTS).await
}

pub(super) async fn examine(
    sqs: &SqsClient,
    url: &str,
    source: &Properties,
    max_attempts: u32,
) -> Result<Vec<Finding>, SetupError> {
    let number =
        |of: &Properties, name| of.get(name).and_then(|it| it.parse().ok()).unwrap_or(0u64);
    let mut findings = Vec::new();
    let mut find = |code, problem, fix| findings.push(Finding { code, problem, fix });
    if number(source, WAIT) == 0 {
        let problem = "Long polling is off by default, so other consumers pay for empty receives.";
        find(SHORT_POLLING, problem.to_owned(), format!("Set {WAIT} to 20."));
    }
    let advised = max_receive_count(max_attempts);
    let Some((target, count)) = dead_lettering(source) else {
        let problem = "There is no dead-letter queue, so a request that keeps failing repeats until it expires.";
        let fix = format!(
            "Create one, and name it in a RedrivePolicy with a maxReceiveCount of {advised}."
        );
        find("no-dead-letter-queue", problem.to_owned(), fix);
        return Ok(findings);
    };
    if count <= max_attempts {
        let problem = format!(
            "maxReceiveCount is {count}, so a request can be dead-lettered before its {max_attempts} attempts are over."
        );
        let fix = format!("Raise it to {advised} in the RedrivePolicy.");
        find("low-max-receive-count", problem, fix);
    }
    match sqs.attributes(&sibling(url, &target), Duration::ZERO).await {
        Ok(dead_letters) if number(&dead_letters, RETENTION) <= number(source, RETENTION) => {
            let problem = format!(
                "{target} keeps messages no longer than its source, so dead letters can expire unseen."
            );
            let longest = MAX_RETENTION.as_secs();
            let fix = format!("Set its {RETENTION} to {longest}, and the source's to less.");
            find("short-dead-letter-retention", problem, fix);
        }
        Ok(_) => {}
        // The findings so far are still worth having.
        Err(error) if is_denied(&error) => {
            tracing::warn!(%error, "the dead-letter queue {target} could not be checked");
        }
        Err(SetupError::QueueMissing(_)) => {
            let problem = format!("The dead-letter queue {target} does not exist.");
            let fix = "Create it, or name another in the RedrivePolicy.".to_owned();
            find("dead-letter-queue-missing", problem, fix);
        }
        Err(error) => return Err(error),
    }
    Ok(findings)
}

/// The name of a queue's dead-letter queue, and after how many receives a message goes there.
pub(super) fn dead_lettering(attributes: &Properties) -> Option<(String, u32)> {
    let policy: Value = attributes.get("RedrivePolicy")?.parse().ok()?;
    let target = policy["deadLetterTargetArn"].as_str()?.rsplit(':').next()?;
    let count = &policy["maxReceiveCount"];
    let count = count.as_u64().or_else(|| count.as_str()?.parse().ok());
    Some((target.to_owned(), count.and_then(|count| count.try_into().ok()).unwrap_or(0)))
}

/// The URL of the queue `name` in the account of `url`, which is where a dead-letter queue must be.
pub(super) fn sibling(url: &str, name: &str) -> String {
    format!("{}/{name}", url.rsplit_once('/').unwrap_or_default().0)
}

/// Well above `max_attempts`, as releases and crashes use up receives too.
pub(super) fn max_receive_count(max_attempts: u32) -> u32 {
    (max_attempts * 4).clamp(10, 1000)
}

/// Whether only a permission may be lacking, as opposed to the keys or the endpoint being wrong.
pub(super) fn is_denied(error: &SetupError) -> bool {
    let SetupError::Sqs { cause, .. } = error else { return false };
    cause.kind() == TransportErrorKind::MissingOrDenied
        || cause.code().is_some_and(|code| code.starts_with("AccessDenied"))
}
