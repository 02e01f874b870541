//! The options of a broker.

use std::sync::Arc;

use fastrand::Rng;

use crate::backend::memory::MemoryBackend;
#[cfg(feature = "storage")]
use crate::backend::memory::StorageError;
#[cfg(feature = "postgres")]
use crate::backend::postgres::{DatabaseError, PostgresBackend};
use crate::backend::{Backend, Options};
use crate::broker::Broker;
use crate::clock::Clock;
use crate::faults::{Faults, Injector};
use crate::http::Access;
use crate::limits::{Budget, Limits};
use crate::model::access::{Caller, Identity};
use crate::model::account::Account;
use crate::model::forwards::Forwards;
use crate::model::public_url::PublicUrl;
use crate::node::Node;
use crate::stats::Stats;

impl Broker {
    /// A broker in memory that behaves as AWS does.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts setting up a broker with other options.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::new()
    }
}

impl Default for Broker {
    fn default() -> Self {
        Self::new()
    }
}

/// Sets up a [`Broker`]. Every default is what AWS does.
#[derive(Clone, derive_more::Debug)]
#[must_use]
pub struct BrokerBuilder {
    account: u64,
    region: String,
    public_url: Option<PublicUrl>,
    cooldowns: bool,
    auto_create: bool,
    is_lenient: bool,
    forwards: Forwards,
    clock: Clock,
    seed: Option<u64>,
    faults: Faults,
    limits: Limits,
    access: Access,
    /// Each with its id, its secret, and its identity unless it is an administrator's.
    #[cfg(feature = "auth")]
    #[debug(skip)]
    keys: Vec<(String, String, Option<Identity>)>,
    #[cfg(feature = "postgres")]
    #[debug(skip)]
    database_listen_url: Option<String>,
}

impl BrokerBuilder {
    fn new() -> Self {
        Self {
            account: 0,
            region: "us-east-1".to_owned(),
            public_url: None,
            cooldowns: true,
            auto_create: false,
            is_lenient: false,
            forwards: Forwards::new(),
            clock: Clock::system(),
            seed: None,
            faults: Faults::new(),
            limits: Limits::new(),
            access: Access::default(),
            #[cfg(feature = "auth")]
            keys: Vec::new(),
            #[cfg(feature = "postgres")]
            database_listen_url: None,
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

    /// How queue URLs start, such as `https://example.com/sqs`. The host `*` stands for each
    /// request's `Host`, and the default is `http://*`.
    pub fn public_url(self, url: &str) -> Self {
        Self { public_url: Some(PublicUrl::new(url)), ..self }
    }

    /// Whether to refuse, for 60 seconds, a deleted queue's name and a second purge. On by default.
    pub fn cooldowns(self, cooldowns: bool) -> Self {
        Self { cooldowns, ..self }
    }

    /// Whether `GetQueueUrl`, a send or a receive creates a missing queue. Off by default.
    pub fn auto_create(self, auto_create: bool) -> Self {
        Self { auto_create, ..self }
    }

    /// Whether to take two things that ElasticMQ takes and SQS refuses: any account number in a
    /// queue's URL, and attributes in `CreateQueue` that the queue cannot have. Off by default.
    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { is_lenient, ..self }
    }

    /// The queues that copy or pass on their messages. Give each node of a database the same.
    pub fn forwards(self, forwards: Forwards) -> Self {
        Self { forwards, ..self }
    }

    /// Lets web pages from this origin, such as `http://localhost:3000`, make SQS requests. `*`
    /// lets every page that the browser visits.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.access.origins.add(origin);
        self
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

    /// Adds an administrator's access key, which can do everything. Once there is any key, HTTP
    /// requests need a valid Signature V4. With none, the default, any signature or none is accepted.
    #[cfg(feature = "auth")]
    pub fn access_key(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.keys.push((id.into(), secret.into(), None));
        self
    }

    /// Adds an identity's access key, which can do what policies allow it.
    #[cfg(feature = "auth")]
    pub fn identity(
        mut self,
        identity: Identity,
        key_id: impl Into<String>,
        secret: impl Into<String>,
    ) -> Self {
        self.keys.push((key_id.into(), secret.into(), Some(identity)));
        self
    }

    /// Makes a broker that keeps its queues in memory.
    pub fn build(self) -> Broker {
        let (for_faults, for_ids) = self.rngs();
        let backend = MemoryBackend::new(self.options(), for_ids);
        self.on(backend, for_faults)
    }

    /// Makes a broker that keeps its queues in this folder, which is created if need be. Every
    /// change but a receive is on disk before it is acknowledged.
    ///
    /// This blocks while it reads what is stored. The folder is free again once the broker's
    /// clones, transports and listeners are all dropped.
    ///
    /// # Errors
    /// If the folder is in use, unreadable, damaged or of a newer format. It is then left as it is.
    ///
    /// ```
    /// # use serde_json::json;
    /// # use sqs_broker::Broker;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// let broker = Broker::builder().open(&folder)?;
    /// broker.request("CreateQueue", json!({"QueueName": "jobs"})).await?;
    /// drop(broker);
    ///
    /// let again = Broker::builder().open(&folder)?;
    /// assert!(again.request("GetQueueUrl", json!({"QueueName": "jobs"})).await.is_ok());
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "storage")]
    pub fn open(self, folder: impl AsRef<std::path::Path>) -> Result<Broker, StorageError> {
        let (backend, storage) = MemoryBackend::open(self.options(), folder.as_ref())?;
        let (for_faults, _) = self.rngs();
        Ok(Broker { storage: Some(storage), ..self.on(backend, for_faults) })
    }

    /// Makes a node that keeps its queues in PostgreSQL 15 or later, given as
    /// `postgres://USER:PASSWORD@HOST[,HOST…]/DATABASE`. Any number of nodes can share them. Every
    /// change is committed before it is acknowledged.
    ///
    /// This makes the schema `sqs_broker` if need be. The node's tasks run on the current runtime,
    /// whose time must not be paused.
    ///
    /// # Errors
    /// If the URL is invalid, no host takes writes, the role lacks a right, or the schema is newer.
    #[cfg(feature = "postgres")]
    pub async fn connect(self, database_url: &str) -> Result<Broker, DatabaseError> {
        let (backend, (for_faults, _)) = (
            PostgresBackend::connect(
                self.options(),
                database_url,
                self.database_listen_url.as_deref(),
            )
            .await?,
            self.rngs(),
        );
        Ok(self.on(backend, for_faults))
    }

    /// For a node that [connects](Self::connect) through a pooler: the database's own address, on
    /// which it hears at once of sends to other nodes. Without it, a poll can wake a second late.
    #[cfg(feature = "postgres")]
    pub fn database_listen_url(self, url: impl Into<String>) -> Self {
        Self { database_listen_url: Some(url.into()), ..self }
    }

    fn rngs(&self) -> (Rng, Rng) {
        let mut rng = self.seed.map_or_else(Rng::new, Rng::with_seed);
        (rng.fork(), rng)
    }

    fn options(&self) -> Options {
        Options {
            account: Account::new(self.account, &self.region),
            clock: self.clock.clone(),
            limits: self.limits.clone(),
            cooldowns: self.cooldowns,
            forwards: self.forwards.clone(),
        }
    }

    fn on(self, backend: impl Backend + 'static, for_faults: Rng) -> Broker {
        let account = self.options().account;
        let administrator = Arc::new(Caller::Administrator(account.id.clone()));
        let access = self.access;
        #[cfg(feature = "auth")]
        let access = self.keys.into_iter().fold(access, |access, (id, secret, identity)| {
            let caller = identity.map(|identity| Arc::new(Caller::of(&identity, &account)));
            access.with_key(id, secret, caller.unwrap_or_else(|| administrator.clone()))
        });
        let node = Node {
            backend: Box::new(backend),
            account,
            administrator,
            is_lenient: self.is_lenient,
            public_url: self.public_url,
            auto_create: self.auto_create,
            forwards: self.forwards,
            faults: Injector::new(self.faults, for_faults, self.clock.clone()),
            clock: self.clock,
            stats: Stats::default(),
            buffers: Budget::new("max-buffered-bytes", self.limits.max_buffered_bytes),
            limits: self.limits,
        };
        Broker {
            node: Arc::new(node),
            access: Arc::new(access),
            #[cfg(feature = "storage")]
            storage: None,
        }
    }
}
