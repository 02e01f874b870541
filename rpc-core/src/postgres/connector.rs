//! Makes connections to whichever host is the primary.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, IsolationLevel, Transaction};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::error::{Cause, DatabaseError, explain};

/// Dropping it closes it, and cancels nothing.
pub type Connection = ClientWrapper;

/// Starts a transaction that cannot keep its locks for long if this process freezes.
pub async fn begin(client: &mut Client) -> Result<Transaction<'_>, tokio_postgres::Error> {
    let transaction =
        client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await?;
    let settings = "SET LOCAL idle_in_transaction_session_timeout = '2s'; SET LOCAL client_min_messages = warning";
    transaction.batch_execute(settings).await.map(|()| transaction)
}

#[derive(Clone, derive_more::Debug)]
#[debug("Connector({:?})", self.primary())]
pub struct Connector {
    hosts: Vec<(String, Config)>,
    connect_timeout: Duration,
    tls: MakeRustlsConnect,
    /// The host that last answered, which is tried first.
    primary: Arc<AtomicUsize>,
}

impl Connector {
    /// The database shows its connections under the name of the `program`, unless `url` has another.
    pub fn new(url: &str, program: &str) -> Result<Self, DatabaseError> {
        let invalid =
            |problem| DatabaseError::new(format_args!("the database URL is invalid: {problem}"));
        let Address { hosts, connect_timeout, verification } =
            Address::parse(url, program).map_err(invalid)?;
        Ok(Self {
            hosts,
            connect_timeout,
            tls: verification.connector().map_err(invalid)?,
            primary: Arc::default(),
        })
    }

    pub fn primary(&self) -> &str {
        &self.hosts[self.primary.load(Ordering::Relaxed)].0
    }

    pub async fn connect(&self) -> Result<Connection, DatabaseError> {
        self.listen(Arc::new(|_| ())).await
    }

    /// A connection whose notifications go to `hear`.
    pub async fn listen(
        &self,
        hear: Arc<dyn Fn(&str) + Send + Sync>,
    ) -> Result<Connection, DatabaseError> {
        let (first, mut problems) = (self.primary.load(Ordering::Relaxed), Vec::new());
        let mut cause = Cause::Other;
        for place in (first..self.hosts.len()).chain(0..first) {
            let (name, config) = &self.hosts[place];
            // Whoever gives up on a silent host must not start there again.
            let next = (place + 1) % self.hosts.len();
            let giving_up = scopeguard::guard((), |()| self.primary.store(next, Ordering::Relaxed));
            let opened = timeout(self.connect_timeout, self.open(config, hear.clone())).await;
            scopeguard::ScopeGuard::into_inner(giving_up);
            let problem = match opened {
                Ok(Ok(connection)) => {
                    self.primary.store(place, Ordering::Relaxed);
                    return Ok(connection);
                }
                Ok(Err(error)) => {
                    let (problem, code) =
                        (explain(&error), error.code().map_or("", SqlState::code));
                    // PgBouncer has no code of its own for this.
                    if code == "53300" || problem.contains("max_client_conn") {
                        cause = Cause::Full;
                    } else if self.hosts.len() == 1 && (code.starts_with("28") || code == "3D000") {
                        cause = Cause::Login;
                    }
                    problem
                }
                Err(_) => format!("no answer in {:?}", self.connect_timeout),
            };
            problems.push(format!("{name}: {problem}"));
        }
        let message = format!("cannot use the database at {}", problems.join("; "));
        Err(DatabaseError { message, cause })
    }

    async fn open(
        &self,
        config: &Config,
        hear: Arc<dyn Fn(&str) + Send + Sync>,
    ) -> Result<Connection, tokio_postgres::Error> {
        let (client, mut socket) = config.connect(self.tls.clone()).await?;
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|task| socket.poll_message(task)).await {
                match message {
                    AsyncMessage::Notification(notification) => hear(notification.payload()),
                    // The commit that follows is not on the standby, so it must not be seen to succeed.
                    AsyncMessage::Notice(notice)
                        if notice.routine() == Some("SyncRepWaitForLSN") =>
                    {
                        return;
                    }
                    _ => {}
                }
            }
        });
        Ok(ClientWrapper::new(client, task))
    }
}

impl Manager for Connector {
    type Type = Connection;
    type Error = DatabaseError;

    async fn create(&self) -> Result<Connection, DatabaseError> {
        self.connect().await
    }

    async fn recycle(
        &self,
        connection: &mut Connection,
        _: &Metrics,
    ) -> RecycleResult<DatabaseError> {
        if connection.is_closed() { Err(RecycleError::message("closed")) } else { Ok(()) }
    }
}
