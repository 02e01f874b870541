//! The options of a broker.

use std::sync::Arc;

use crate::engine::Engine;
use crate::{Broker, Clock, Faults, Limits};

/// Sets up a [`Broker`]. Every default is what AWS does.
#[derive(Clone, Debug)]
#[must_use]
pub struct BrokerBuilder {
    pub(crate) account: u64,
    pub(crate) region: String,
    pub(crate) public_url: Option<String>,
    pub(crate) cooldowns: bool,
    pub(crate) auto_create: bool,
    pub(crate) clock: Clock,
    pub(crate) seed: Option<u64>,
    pub(crate) faults: Faults,
    pub(crate) limits: Limits,
    #[cfg(feature = "auth")]
    pub(crate) keys: crate::http::AccessKeys,
}

impl BrokerBuilder {
    pub(crate) fn new() -> Self {
        Self {
            account: 0,
            region: "us-east-1".to_owned(),
            public_url: None,
            cooldowns: true,
            auto_create: false,
            clock: Clock::system(),
            seed: None,
            faults: Faults::new(),
            limits: Limits::new(),
            #[cfg(feature = "auth")]
            keys: crate::http::AccessKeys::default(),
        }
    }

    /// The account in queue URLs and ARNs, padded to twelve digits. The default is 0.
    pub fn account(self, account: u64) -> Self {
        Self { account, ..self }
    }

    /// The region in ARNs. The default is `us-east-1`.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: region.into(), ..self }
    }

    /// How queue URLs start, such as `https://sqs.example.com`. By default each request's `Host` decides.
    pub fn public_url(self, url: &str) -> Self {
        Self { public_url: Some(url.trim_end_matches('/').to_owned()), ..self }
    }

    /// Whether to refuse, for 60 seconds, a deleted queue's name and a second purge. On by default.
    pub fn cooldowns(self, cooldowns: bool) -> Self {
        Self { cooldowns, ..self }
    }

    /// Whether `GetQueueUrl`, a send or a receive creates a missing queue. Off by default.
    pub fn auto_create(self, auto_create: bool) -> Self {
        Self { auto_create, ..self }
    }

    /// Where the time comes from. The default is the system's clock.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Makes faults the same on every run, and in memory the message ids too.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The faults to inject from the start. See also [`Broker::set_faults`].
    pub fn faults(self, faults: Faults) -> Self {
        Self { faults, ..self }
    }

    /// The bounds on memory, requests, connections and queues.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Adds an access key. Once there is one, HTTP requests need a valid Signature V4, and each
    /// key can do everything. With none, the default, any signature or none is accepted.
    #[cfg(feature = "auth")]
    pub fn access_key(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.keys.0.insert(id.into(), secret.into());
        self
    }

    /// Makes a broker that keeps its queues in memory.
    pub fn build(self) -> Broker {
        Broker { engine: Arc::new(Engine::new(self, None)) }
    }
}
