//! Creates a request queue with its dead-letter queue, or finds it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use sqs_rpc_core::protocol::{
    CREATED_QUEUE_DELAY, MAX_POLL_WAIT, MAX_RETENTION, NEW_QUEUE_DELAY, QueuePath, is_fifo,
    is_queue_name,
};
use sqs_rpc_core::runtime::{SqsClient, queue_may_be_missing, require};
use sqs_rpc_core::{Properties, SetupError};

use super::findings::{
    RETENTION, SHORT_POLLING, WAIT, dead_lettering, examine, is_denied, max_receive_count, sibling,
};
use crate::settings::Settings;

/// SQS drops an older message without a word. This is two days short of the dead-letter queue's,
/// where a message's age keeps counting.
const REQUEST_RETENTION: Duration = Duration::from_hours(12 * 24);

/// The queue that a server reads.
pub(crate) struct RequestQueue {
    pub(crate) url: Arc<str>,
    pub(crate) account: String,
    /// After how many receives a request is dead-lettered.
    pub(crate) max_receives: u32,
    /// The URL of its dead-letter queue, if it is known to have one.
    pub(crate) dead_letters: Option<Arc<str>>,
    /// Its name, if the server may create it.
    pub(crate) creatable: Option<String>,
}

/// Finds the queue, or creates it if the settings allow, and logs what is unwise about it.
pub(crate) async fn open_queue(
    sqs: &SqsClient,
    queue: &str,
    settings: &Settings,
) -> Result<RequestQueue, SetupError> {
    // A URL can name another account or region than the one that we would create it in.
    let creatable = (settings.create_queue && is_queue_name(queue)).then(|| queue.to_owned());
    let url = match creatable {
        Some(_) => find_or_create(sqs, queue, settings).await?,
        None => sqs.resolve(queue, NEW_QUEUE_DELAY).await?,
    };
    let attributes = match sqs.attributes(&url, NEW_QUEUE_DELAY).await {
        Err(error) if is_denied(&error) && !settings.dead_letter_failures => {
            tracing::info!(queue, %error, "the queue's settings could not be reviewed");
            None
        }
        read => Some(read?),
    };
    if let Some(attributes) = &attributes {
        let findings = examine(sqs, &url, attributes, settings.max_attempts).await;
        // A server long-polls whatever the queue's default is.
        for finding in findings.iter().flatten().filter(|finding| finding.code() != SHORT_POLLING) {
            tracing::warn!(queue, "{finding}");
        }
    }
    let max_receives = match &attributes {
        Some(attributes) => dead_lettering(attributes).map_or(u32::MAX, |(_, count)| count),
        // With the limit unknown, one more try could dead-letter a request and leave it unanswered.
        None => settings.max_attempts,
    };
    let target = attributes.as_ref().and_then(dead_lettering);
    let dead_letters = target.map(|(name, _)| Arc::from(sibling(&url, &name)));
    require(
        dead_letters.is_some() || !settings.dead_letter_failures,
        format_args!(
            "dead_letter_failures needs a dead-letter queue, and {queue} has no RedrivePolicy"
        ),
    )?;
    let from_arn = attributes.as_ref().and_then(|all| all.get("QueueArn")?.split(':').nth(4));
    let account = from_arn.or_else(|| QueuePath::parse(&url)?.account).unwrap_or_default();
    Ok(RequestQueue { account: account.to_owned(), max_receives, dead_letters, creatable, url })
}

/// The URL of the queue with this name, which is created if it is missing.
pub(crate) async fn find_or_create(
    sqs: &SqsClient,
    name: &str,
    settings: &Settings,
) -> Result<Arc<str>, SetupError> {
    match sqs.resolve(name, Duration::ZERO).await {
        Err(error) if queue_may_be_missing(&error) => create(sqs, name, settings).await,
        found => found,
    }
}

async fn create(sqs: &SqsClient, name: &str, settings: &Settings) -> Result<Arc<str>, SetupError> {
    let dead_letter_name = match name.strip_suffix(".fifo") {
        Some(stem) => format!("{stem}-dlq.fifo"),
        None => format!("{name}-dlq"),
    };
    require(
        is_queue_name(&dead_letter_name),
        format_args!("{name} leaves no room for the -dlq of its dead-letter queue; shorten it"),
    )?;
    let dead_letters = match sqs.resolve(&dead_letter_name, Duration::ZERO).await {
        Err(error) if queue_may_be_missing(&error) => {
            create_queue(sqs, &dead_letter_name, [(RETENTION, seconds(MAX_RETENTION))]).await?
        }
        found => found?,
    };
    let policy = json!({
        "deadLetterTargetArn": sqs.attributes(&dead_letters, NEW_QUEUE_DELAY).await?.get("QueueArn"),
        "maxReceiveCount": max_receive_count(settings.max_attempts),
    });
    let attributes = [
        (RETENTION, seconds(REQUEST_RETENTION)),
        (WAIT, seconds(MAX_POLL_WAIT)),
        ("RedrivePolicy", policy.to_string()),
    ];
    create_queue(sqs, name, attributes).await
}

/// Creates a queue, and gives its URL once SQS shows it.
async fn create_queue<const N: usize>(
    sqs: &SqsClient,
    name: &str,
    attributes: [(&str, String); N],
) -> Result<Arc<str>, SetupError> {
    let mut attributes = Properties::from(attributes.map(|(name, value)| (name.to_owned(), value)));
    if is_fifo(name) {
        attributes.insert("FifoQueue".to_owned(), "true".to_owned());
    }
    let tags = Properties::new();
    let create = || sqs.transport().create_queue(name, &attributes, &tags);
    match sqs.set_up("create", name, create).await {
        // Someone has just made it with other settings.
        Err(SetupError::Sqs { cause, .. })
            if matches!(cause.code(), Some("QueueAlreadyExists" | "QueueNameExists")) => {}
        created => drop(created?),
    }
    sqs.resolve(name, CREATED_QUEUE_DELAY).await
}

fn seconds(span: Duration) -> String {
    span.as_secs().to_string()
}
