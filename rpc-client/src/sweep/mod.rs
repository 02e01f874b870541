//! Deletes what dead clients and servers left behind.

mod store;

use std::sync::Arc;
use std::time::Duration;

use derive_setters::Setters;
use sqs_rpc_core::protocol::{CONTROL_QUEUE_PREFIX, REPLY_QUEUE_PREFIX};
use sqs_rpc_core::runtime::{SqsClient, StoreSettings, check_prefix, sweep};
use sqs_rpc_core::store::Store;
use sqs_rpc_core::{SetupError, Transport};
use tokio::time::{MissedTickBehavior, interval};

use self::store::sweep_store;

/// A message can spend 14 days in its queue, and as many in a dead-letter queue.
const PAYLOAD_AGE: Duration = Duration::from_hours(29 * 24);
/// An account may make 30 tagging requests a second, and live clients need them for heartbeats.
const PACE: Duration = Duration::from_millis(200);

/// Deletes reply queues and control queues whose heartbeat has stopped, empty or not, and can sweep
/// a store too.
///
/// Clients and servers sweep a few queues of their own kind as they run. This looks at all at once.
/// It touches only queues under its prefixes that carry both heartbeat tags, and looks at five a
/// second.
#[derive(Debug, Setters)]
#[setters(generate = false)]
#[must_use = "a sweeper does nothing until `sweep` is awaited"]
pub struct Sweeper {
    sqs: Arc<SqsClient>,
    prefixes: Vec<String>,
    store: StoreSettings,
    /// How old a payload must be. It should exceed the retention of a queue and its dead-letter
    /// queue together. Default: 29 days, which always does.
    #[setters(generate)]
    payload_age: Duration,
    /// Reports what it would delete, and deletes nothing.
    #[setters(generate)]
    dry_run: bool,
}

/// What one sweep found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SweepReport {
    /// The URLs of the queues that were deleted, or in a dry run would have been.
    pub swept: Vec<String>,
    /// How many queues were left because they are alive or carry no heartbeat.
    pub kept: usize,
    /// The keys of the objects that were deleted from the store, or in a dry run would have been.
    pub swept_objects: Vec<String>,
    /// What went wrong with queues and objects that could not be examined or deleted.
    pub errors: Vec<SetupError>,
}

impl Sweeper {
    /// A sweeper for the default prefixes, `rpc-reply-` and `rpc-control-`.
    pub fn new(transport: impl Transport) -> Self {
        Self {
            sqs: SqsClient::new(Box::new(transport), None),
            prefixes: vec![REPLY_QUEUE_PREFIX.to_owned(), CONTROL_QUEUE_PREFIX.to_owned()],
            // It must read the records of servers with any limit.
            store: StoreSettings {
                max_payload_bytes: u32::MAX as usize,
                ..StoreSettings::default()
            },
            payload_age: PAYLOAD_AGE,
            dry_run: false,
        }
    }

    /// Sweeps the queues whose names start with `prefix` instead.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefixes: vec![prefix.into()], ..self }
    }

    /// Also deletes expired records and old payloads from `store`.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store.store = Some(Arc::new(store));
        self
    }

    /// Looks at every queue once.
    ///
    /// # Errors
    /// When the prefix is invalid or the queues or the store cannot be listed. Trouble with one queue does not
    /// stop the sweep, and is in the report.
    ///
    /// # Cancel safety
    /// Dropping the future leaves the remaining queues to the next sweep.
    pub async fn sweep(&self) -> Result<SweepReport, SetupError> {
        let mut queues = Vec::new();
        for prefix in &self.prefixes {
            check_prefix(prefix)?;
            queues.extend(sweep::list(&self.sqs, prefix).await?);
        }
        let mut report = SweepReport::default();
        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for queue in queues {
            pace.tick().await;
            match sweep::sweep_one(&self.sqs, &queue, self.dry_run).await {
                Ok(true) => report.swept.push(queue),
                Ok(false) => report.kept += 1,
                // Its client or another sweeper was quicker.
                Err(SetupError::QueueMissing(_)) => {}
                Err(error) => report.errors.push(error),
            }
        }
        if let Some(store) = self.store.clone().open(&self.sqs)? {
            let note = |swept| match swept {
                Ok(key) => report.swept_objects.push(key),
                Err(error) => report.errors.push(SetupError::Store(error)),
            };
            let swept = sweep_store(&store, self.payload_age, self.dry_run, note).await;
            swept.map_err(SetupError::Store)?;
        }
        Ok(report)
    }
}
