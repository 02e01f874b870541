//! The settings of a server. Its builder's plain setters are derived from the fields.

use std::sync::Arc;
use std::time::Duration;

use derive_setters::Setters;
use futures_util::future::BoxFuture;
use sqs_rpc_core::protocol::{MAX_INVISIBILITY, MAX_POLL_WAIT};
use sqs_rpc_core::runtime::{StoreSettings, check_poll_wait, require};
use sqs_rpc_core::{Properties, Sender, SetupError};

/// About as many messages as SQS lets one queue have in flight.
pub(crate) const MAX_CONCURRENCY: usize = 120_000;

pub(crate) const DEFAULT_MAX_ATTEMPTS: u32 = 3;

/// Gives whatever runs the handlers an empty task.
pub(crate) type Ping = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

#[derive(Setters)]
#[setters(generate_delegates(ty = "crate::ServerBuilder", field = "settings"))]
pub(crate) struct Settings {
    /// How many requests run at once. The rest stay in the queue for other servers, but for those
    /// that quick handlers will get to within moments. Default: 64.
    pub(crate) max_concurrency: usize,
    /// No poll starts while requests and unsent replies of over 16 KiB take this much memory, so
    /// fewer handlers run at once when bodies are large. A body in the store counts at its stated
    /// size. Requests in a [waiting room](crate::Limits::waiting) do not count. Default: 256 MiB.
    pub(crate) max_held_bytes: usize,
    /// After how many runs a [`retryable`](crate::Method::retryable) error is sent to the caller after all.
    /// Default: 3.
    ///
    /// A server counts the runs that it saw fail, so a request that goes from server to server can
    /// run more often. The error is sent sooner if the deadline or the dead-letter queue is next.
    /// A server that may not read the queue's attributes cannot tell that, and counts deliveries.
    pub(crate) max_attempts: u32,
    /// How soon another server gets a request if this one crashes, in whole seconds. Default: 10 s.
    ///
    /// It does not limit a handler: the lease is renewed at half time, for up to 12 hours.
    pub(crate) visibility_timeout: Duration,
    /// How long an idle poll lasts, from 1 to 20 s. Default: 20 s, which costs the fewest requests;
    /// a shorter one makes for a quicker shutdown.
    pub(crate) poll_wait: Duration,
    /// How long running handlers get to finish at shutdown. Default: 20 s.
    pub(crate) grace_period: Duration,
    /// Whether a running handler is cancelled when its caller stops waiting. Default: true.
    pub(crate) cancel_at_deadline: bool,
    /// Cancels a handler, and its nested calls, when its call is dropped or its client is closed.
    ///
    /// The server then makes a queue `rpc-control-…` for as long as it runs. A handler that has run
    /// for a second tells its caller where that is, and again every ten seconds.
    #[setters(bool)]
    pub(crate) cancellable: bool,
    #[setters(skip)]
    pub(crate) control_queue_attributes: Properties,
    /// Lets a running handler go on when its lease cannot be renewed, and answers once SQS is back.
    ///
    /// Another server may then run the request at the same time. So a FIFO queue cannot have this.
    #[setters(bool)]
    pub(crate) run_through_outages: bool,
    #[setters(skip)]
    pub(crate) store: StoreSettings,
    /// How long the result of an idempotency key is kept. After that it can run again.
    /// Default: 24 hours.
    pub(crate) idempotency_expiry: Duration,
    /// Creates a queue that is given by name and does not exist, with a dead-letter queue `<name>-dlq`.
    /// A name that ends in `.fifo` makes both FIFO queues. If it vanishes, it is created again.
    #[setters(bool)]
    pub(crate) create_queue: bool,
    /// Moves a one-way request to the dead-letter queue as soon as it has failed for good: at once,
    /// or after [`max_attempts`](Self::max_attempts) if its error is retryable. By default it runs
    /// again until the queue's `maxReceiveCount` is spent, as one for an unknown method still does.
    ///
    /// The server sends a copy, of the body and the text attributes, and then deletes the request.
    /// That needs `sqs:SendMessage` on the dead-letter queue. SQS does not know where a copy came
    /// from, so a redrive must name its destination.
    #[setters(bool)]
    pub(crate) dead_letter_failures: bool,
    /// How many ended requests are remembered so that their duplicates do not run; the oldest is
    /// forgotten first. Default: 100,000, which takes about 9 MB when full.
    pub(crate) remembered_requests: usize,
    #[setters(skip)]
    pub(crate) own_principals: Vec<Sender>,
    /// None if they run on the server's own runtime.
    #[setters(skip)]
    pub(crate) ping: Option<Ping>,
    /// Makes jitter repeatable, for tests.
    #[setters(strip_option)]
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
            own_principals: Vec::new(),
            ping: None,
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
        for own in &self.own_principals {
            let id = own.principal();
            require(
                !id.is_empty()
                    && id.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()),
                format_args!(
                    "own_principal takes the unique id of a role or a user, such as AROA…, and not {:?}",
                    own.to_string()
                ),
            )?;
        }
        check_poll_wait(self.poll_wait)
    }
}
