//! The settings of a server. Their setters, in `builder`, say what each means.

use std::time::Duration;

use sqs_rpc_core::internal::limits::{MAX_INVISIBILITY, MAX_POLL_WAIT};
use sqs_rpc_core::internal::{StoreSettings, check_poll_wait, require};
use sqs_rpc_core::{Properties, SetupError};

/// About as many messages as SQS lets one queue have in flight.
pub(crate) const MAX_CONCURRENCY: usize = 120_000;

pub(crate) const DEFAULT_MAX_ATTEMPTS: u32 = 3;

pub(crate) struct Settings {
    pub(crate) max_concurrency: usize,
    pub(crate) max_held_bytes: usize,
    pub(crate) max_attempts: u32,
    pub(crate) visibility_timeout: Duration,
    pub(crate) poll_wait: Duration,
    pub(crate) grace_period: Duration,
    pub(crate) cancel_at_deadline: bool,
    pub(crate) cancellable: bool,
    pub(crate) control_queue_attributes: Properties,
    pub(crate) run_through_outages: bool,
    pub(crate) store: StoreSettings,
    pub(crate) idempotency_expiry: Duration,
    pub(crate) create_queue: bool,
    pub(crate) dead_letter_failures: bool,
    pub(crate) remembered_requests: usize,
    pub(crate) seed: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_concurrency: 64,
            max_held_bytes: 256 << 20,
            max_attempts: DEFAULT_MAX_ATTEMPTS,
            visibility_timeout: Duration::from_secs(10),
            poll_wait: MAX_POLL_WAIT,
            grace_period: Duration::from_secs(20),
            cancel_at_deadline: true,
            cancellable: false,
            control_queue_attributes: Properties::new(),
            run_through_outages: false,
            store: StoreSettings::default(),
            idempotency_expiry: Duration::from_hours(24),
            create_queue: false,
            dead_letter_failures: false,
            remembered_requests: 100_000,
            seed: None,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), SetupError> {
        require(
            (1..=MAX_CONCURRENCY).contains(&self.max_concurrency),
            format_args!("the concurrency must be from 1 to {MAX_CONCURRENCY}"),
        )?;
        require(self.max_held_bytes > 0, "max_held_bytes must be at least 1")?;
        require((1..1000).contains(&self.max_attempts), "max_attempts must be from 1 to 999")?;
        let timeout = self.visibility_timeout;
        require(
            !timeout.is_zero() && timeout <= MAX_INVISIBILITY && timeout.subsec_nanos() == 0,
            format_args!(
                "the visibility timeout must be whole seconds from 1 s to 12 hours, not {timeout:?}"
            ),
        )?;
        check_poll_wait(self.poll_wait)
    }
}
