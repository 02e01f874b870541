//! Making a client's own reply queue, and keeping it marked as alive.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use sqs_rpc_core::internal::envelope::REPLY_QUEUE_PREFIX;
use sqs_rpc_core::internal::limits::MAX_RETENTION;
use sqs_rpc_core::internal::{Link, is_queue_name, require};
use sqs_rpc_core::{Properties, SetupError};
use tokio::time::sleep;

use crate::heartbeat::{self, BEATS_PER_RETENTION};

/// Short, so that replies taken by a receive whose response was lost soon come back.
pub(crate) const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(5);
const MESSAGE_RETENTION: Duration = Duration::from_secs(15 * 60);

/// The settings of a reply queue, kept so that a replacement can be just like it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Blueprint {
    pub(crate) prefix: String,
    pub(crate) attributes: Properties,
    pub(crate) tags: Properties,
    pub(crate) idle_retention: Duration,
}

impl Default for Blueprint {
    fn default() -> Self {
        let seconds = |name: &str, span: Duration| (name.to_owned(), span.as_secs().to_string());
        Self {
            prefix: REPLY_QUEUE_PREFIX.to_owned(),
            attributes: Properties::from([
                seconds("MessageRetentionPeriod", MESSAGE_RETENTION),
                seconds("VisibilityTimeout", VISIBILITY_TIMEOUT),
            ]),
            tags: Properties::new(),
            idle_retention: Duration::from_secs(300),
        }
    }
}

/// Checks that `prefix` and a UUID make a queue name.
pub(crate) fn check_prefix(prefix: &str) -> Result<(), SetupError> {
    require(
        !prefix.is_empty() && is_queue_name(&format!("{prefix}{:036}", 0)),
        format_args!(
            "the reply queue prefix {prefix:?} must be 1 to 44 letters, digits, hyphens and \
             underscores"
        ),
    )
}

impl Blueprint {
    pub(crate) fn check(&self) -> Result<(), SetupError> {
        check_prefix(&self.prefix)?;
        require(
            (Duration::from_secs(5)..=MAX_RETENTION).contains(&self.idle_retention),
            "the idle retention must be from 5 seconds to 14 days",
        )
    }

    /// Creates a queue under a new name, and gives its URL.
    pub(crate) async fn create(&self, link: &Link) -> Result<String, SetupError> {
        let sqs = link.transport();
        let name = format!("{}{}", self.prefix, link.entropy().id());
        if sqs.now().is_none() {
            // The queue must be born with a heartbeat, or a crash could leave it for ever. Any
            // answer shows the queue's time, even "no such queue" or "access denied".
            let _ = link.attempt(sqs.queue_url(&name)).await;
        }
        let mut tags = self.tags.clone();
        tags.extend(self.heartbeat(link));
        link.set_up("create", &name, || sqs.create_queue(&name, &self.attributes, &tags)).await
    }

    /// Refreshes the heartbeat of `queue` for as long as it is polled.
    pub(crate) async fn keep_alive(&self, link: &Link, queue: &str) -> Infallible {
        loop {
            sleep(link.entropy().jitter(self.idle_retention / BEATS_PER_RETENTION)).await;
            let tags = self.heartbeat(link);
            if let Err(error) = link.attempt(link.transport().tag_queue(queue, &tags)).await {
                tracing::warn!(queue, %error, "a heartbeat of the reply queue failed");
            }
        }
    }

    fn heartbeat(&self, link: &Link) -> Properties {
        // The host's clock stands in only for an endpoint that has never told its time.
        heartbeat::tags(link.transport().now().unwrap_or_else(SystemTime::now), self.idle_retention)
    }
}
