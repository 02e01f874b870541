//! Creates a request queue with its dead-letter queue, or finds it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use sqs_rpc_core::internal::limits::{MAX_POLL_WAIT, MAX_RETENTION};
use sqs_rpc_core::internal::{Link, QueuePath, is_fifo, is_queue_name, require};
use sqs_rpc_core::{Properties, SetupError};

use crate::builder::Settings;
use crate::review::{RETENTION, SHORT_POLLING, WAIT, examine, is_denied, max_receive_count};

/// Shorter than the dead-letter queue's, where a message's age keeps counting.
const REQUEST_RETENTION: Duration = Duration::from_secs(4 * 24 * 60 * 60);

/// The queue that a server reads.
pub(crate) struct RequestQueue {
    pub(crate) url: Arc<str>,
    pub(crate) account: String,
}

/// Finds the queue, or creates it if the settings allow, and logs what is unwise about it.
pub(crate) async fn open(
    link: &Link,
    queue: &str,
    settings: &Settings,
) -> Result<RequestQueue, SetupError> {
    let (url, attributes) = match find(link, queue).await {
        // A URL can name another account or region than the one that we would create it in.
        Err(SetupError::QueueMissing(_)) if settings.create_queue && is_queue_name(queue) => {
            (create(link, queue, settings).await?.into(), None)
        }
        found => found?,
    };
    if let Some(attributes) = &attributes {
        let findings = examine(link, &url, attributes, settings.max_attempts).await;
        // A server long-polls whatever the queue's default is.
        for finding in findings.iter().flatten().filter(|finding| finding.code() != SHORT_POLLING) {
            tracing::warn!(queue, "{finding}");
        }
    }
    let from_arn = attributes.as_ref().and_then(|all| all.get("QueueArn")?.split(':').nth(4));
    let account = from_arn.or_else(|| QueuePath::parse(&url)?.account).unwrap_or_default();
    Ok(RequestQueue { account: account.to_owned(), url })
}

/// The queue's URL, and its attributes if we may read them.
async fn find(link: &Link, queue: &str) -> Result<(Arc<str>, Option<Properties>), SetupError> {
    let url = link.resolve(queue).await?;
    match link.attributes(&url).await {
        Ok(attributes) => Ok((url, Some(attributes))),
        Err(error) if is_denied(&error) => {
            tracing::debug!(queue, %error, "the queue's settings could not be reviewed");
            Ok((url, None))
        }
        Err(error) => Err(error),
    }
}

async fn create(link: &Link, name: &str, settings: &Settings) -> Result<String, SetupError> {
    let dead_letter_name = match name.strip_suffix(".fifo") {
        Some(stem) => format!("{stem}-dlq.fifo"),
        None => format!("{name}-dlq"),
    };
    require(
        is_queue_name(&dead_letter_name),
        format_args!("{name} leaves no room for the -dlq of its dead-letter queue; shorten it"),
    )?;
    let dead_letters = match link.resolve(&dead_letter_name).await {
        Err(SetupError::QueueMissing(_)) => {
            create_queue(link, &dead_letter_name, [(RETENTION, seconds(MAX_RETENTION))]).await?
        }
        found => found?.to_string(),
    };
    let policy = json!({
        "deadLetterTargetArn": link.attributes(&dead_letters).await?.get("QueueArn"),
        "maxReceiveCount": max_receive_count(settings.max_attempts),
    });
    let attributes = [
        (RETENTION, seconds(REQUEST_RETENTION)),
        (WAIT, seconds(MAX_POLL_WAIT)),
        ("RedrivePolicy", policy.to_string()),
    ];
    create_queue(link, name, attributes).await
}

async fn create_queue<const N: usize>(
    link: &Link,
    name: &str,
    attributes: [(&str, String); N],
) -> Result<String, SetupError> {
    let mut attributes = Properties::from(attributes.map(|(name, value)| (name.to_owned(), value)));
    if is_fifo(name) {
        attributes.insert("FifoQueue".to_owned(), "true".to_owned());
    }
    let tags = Properties::new();
    link.set_up("create", name, || link.transport().create_queue(name, &attributes, &tags)).await
}

fn seconds(span: Duration) -> String {
    span.as_secs().to_string()
}
