//! Making a reader's own queue, keeping it marked as alive, and deleting it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::address::CurrentUrl;
use crate::protocol::{
    CREATED_QUEUE_DELAY, MAX_RETENTION, NEW_QUEUE_DELAY, REPLY_QUEUE_PREFIX, heartbeat,
    is_queue_name, queue_name,
};
use crate::runtime::setup::{SetupError, require};
use crate::runtime::sqs_client::{SqsClient, queue_may_be_missing};
use crate::transport::{Properties, ReceiveOptions, TransportError, TransportErrorKind};

/// Short, so that replies taken by a receive whose response was lost soon come back.
pub(super) const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(5);
const MESSAGE_RETENTION: Duration = Duration::from_secs(15 * 60);
/// How long a failed start-up tries to delete its queue.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(3);

/// The settings of a queue, kept so that a replacement can be just like it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueSettings {
    pub prefix: String,
    pub attributes: Properties,
    /// Its tags, beside the heartbeat.
    pub tags: Properties,
    /// How long after its last heartbeat a sweeper may delete it.
    pub idle_retention: Duration,
}

impl Default for QueueSettings {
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
pub fn check_prefix(prefix: &str) -> Result<(), SetupError> {
    let is_valid = !prefix.is_empty() && is_queue_name(&format!("{prefix}{:036}", 0));
    let rule = "must be 1 to 44 letters, digits, hyphens and underscores";
    require(is_valid, format_args!("the reply queue prefix {prefix:?} {rule}"))
}

impl QueueSettings {
    /// Checks what a user has set.
    pub fn check(&self) -> Result<(), SetupError> {
        check_prefix(&self.prefix)?;
        require(
            (Duration::from_secs(5)..=MAX_RETENTION).contains(&self.idle_retention),
            "the idle retention must be from 5 seconds to 14 days",
        )
    }

    /// Creates a queue under a new name, and gives it once SQS shows it.
    pub(super) async fn create(&self, sqs: &Arc<SqsClient>) -> Result<Created, SetupError> {
        // A start-up that is dropped deletes its queue too.
        let made = scopeguard::guard(Mutex::new(None), |made| {
            if let (Some(queue), Ok(runtime)) = (made.into_inner(), Handle::try_current()) {
                runtime.spawn(clean_up(sqs.clone(), queue));
            }
        });
        let created = self.create_and_await(sqs, &made).await;
        let leftover = made.lock().take().filter(|_| created.is_err());
        if let Some(queue) = leftover {
            clean_up(sqs.clone(), queue).await;
        }
        created
    }

    /// Notes in `made` the name or URL of the queue, from when it may exist.
    async fn create_and_await(
        &self,
        sqs: &SqsClient,
        made: &Mutex<Option<String>>,
    ) -> Result<Created, SetupError> {
        let name = format!("{}{}", self.prefix, sqs.entropy().id());
        // The queue must be born with a heartbeat, or a crash could leave it for ever.
        let born = sqs.now();
        let tags = self.tags_at(born);
        let create = || async {
            let before = made.lock().replace(name.clone());
            let created = sqs.transport().create_queue(&name, &self.attributes, &tags).await;
            if created.as_ref().is_err_and(|it| it.kind() != TransportErrorKind::Uncertain) {
                *made.lock() = before;
            }
            created
        };
        let url = sqs.set_up("create", &name, create).await?;
        *made.lock() = Some(url.clone());

        // A server that found it missing would hold a slot while it retried. Any other trouble
        // with receiving shows in the client's health.
        let look = || sqs.transport().receive(&url, ReceiveOptions::new(1, Duration::ZERO));
        match sqs.set_up_new(CREATED_QUEUE_DELAY, "receive from", &name, look).await {
            Err(error) if queue_may_be_missing(&error) => return Err(error),
            _ => {}
        }
        // The first heartbeat may have been on the host's clock, and that may be wrong.
        let off_by = sqs.now().duration_since(born).unwrap_or_else(|ahead| ahead.duration());
        let corrected =
            if off_by > self.idle_retention / 5 { self.beat(sqs, &url).await.ok() } else { None };
        Ok(Created { url: url.into(), safe_until: corrected.unwrap_or(self.safe_until(born)) })
    }

    /// Whether a queue that "does not exist or you do not have access to" was deleted.
    ///
    /// Creating it again shows that, with no further right: SQS refuses the name for a minute after
    /// a deletion. After that minute, this brings the queue back.
    pub(super) async fn was_deleted(&self, sqs: &SqsClient, url: &str) -> bool {
        let (name, tags) = (queue_name(url), self.tags_at(sqs.now()));
        let created = sqs.attempt(sqs.transport().create_queue(name, &self.attributes, &tags));
        created.await.is_err_and(|it| it.code().is_some_and(|it| it.ends_with("DeletedRecently")))
    }

    /// Refreshes the heartbeat of `queue`, and ends if that has lapsed all the same.
    pub(super) async fn keep_alive(&self, sqs: &SqsClient, queue: &str, address: &CurrentUrl) {
        let mut pause = sqs.entropy().spread(self.beat_interval());
        loop {
            let _ = timeout(pause, address.lapsed.notified()).await;
            if address.has_lapsed() {
                return;
            }
            let beat = self.beat(sqs, queue).await;
            beat.iter().for_each(|&safe_until| address.extend(safe_until));
            pause = self.pause_after(&beat, sqs);
        }
    }

    /// With no jitter after a success, a fleet stays evenly spread.
    pub(super) fn pause_after(
        &self,
        beat: &Result<SystemTime, TransportError>,
        sqs: &SqsClient,
    ) -> Duration {
        match beat {
            Err(error) if error.is_transient() => sqs.entropy().jitter(self.beat_interval() / 5),
            _ => self.beat_interval(),
        }
    }

    /// Gives the time until which this keeps sweepers away.
    pub(super) async fn beat(
        &self,
        sqs: &SqsClient,
        queue: &str,
    ) -> Result<SystemTime, TransportError> {
        let now = sqs.now();
        let tags = heartbeat::tags(now, self.idle_retention);
        let tagged = sqs.attempt(sqs.transport().tag_queue(queue, &tags)).await;
        tagged.inspect_err(|error| tracing::warn!(queue, %error, "a heartbeat failed"))?;
        Ok(self.safe_until(now))
    }

    fn beat_interval(&self) -> Duration {
        self.idle_retention / 3
    }

    /// With a margin, since we read the queue's clock a little early.
    fn safe_until(&self, beat: SystemTime) -> SystemTime {
        beat + self.idle_retention * 4 / 5
    }

    fn tags_at(&self, now: SystemTime) -> Properties {
        let mut tags = self.tags.clone();
        tags.extend(heartbeat::tags(now, self.idle_retention));
        tags
    }
}

/// A queue that we have just made.
pub(super) struct Created {
    pub(super) url: Arc<str>,
    pub(super) safe_until: SystemTime,
}

/// Deletes a queue that may take `delay` to appear. One that is gone is no error.
pub(super) async fn delete_queue(
    sqs: &SqsClient,
    queue: &str,
    delay: Duration,
) -> Result<(), SetupError> {
    match sqs.set_up_new(delay, "delete", queue, || sqs.transport().delete_queue(queue)).await {
        Err(SetupError::QueueMissing(_)) => Ok(()),
        result => result,
    }
}

async fn clean_up(sqs: Arc<SqsClient>, queue: String) {
    let deleted = timeout(CLEAN_UP_TIMEOUT, delete_queue(&sqs, &queue, NEW_QUEUE_DELAY)).await;
    if !matches!(deleted, Ok(Ok(()))) {
        tracing::info!(queue, "a failed start-up may have left its queue for a sweeper");
    }
}
