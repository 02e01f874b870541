//! Hears from other nodes that a queue has changed, if notifications come through.
//!
//! A pooler in transaction mode accepts `LISTEN` and then drops what is sent. So a node first listens
//! on a channel of its own, and sends itself a notification from another connection.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use sqs_rpc_core::postgres::{Connection, Connector, DatabaseError, explain};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::connections::Held;
use super::database::Database;
use super::steps::Desks;
use crate::model::receipt::QueueId;

pub(super) const CHANNEL: &str = "sqs_broker";
const ECHO: &str = "echo";
/// The connection is silent meanwhile, or a pooler could hand it the notification by chance.
const ECHO_WAIT: Duration = Duration::from_millis(300);
const CONNECT_WAIT: Duration = Duration::from_secs(3);
const QUICK_TRIES: u32 = 3;
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Listener {
    /// For `database-listen-url`. Without that, the watcher's connection listens.
    direct: Option<(Connector, Option<Connection>)>,
    heard: Arc<Heard>,
    own_channel: String,
    is_listening: bool,
    failures: u32,
    next_try: Instant,
}

#[derive(Default)]
struct Heard {
    desks: OnceLock<Weak<Desks>>,
    echo: Notify,
}

impl Listener {
    pub(super) fn new(url: Option<&str>) -> Result<Self, DatabaseError> {
        let named = |error| DatabaseError::new(format_args!("database-listen-url: {error}"));
        Ok(Self {
            direct: url
                .map(|url| Connector::new(url, "sqs-broker"))
                .transpose()
                .map_err(named)?
                .map(|connector| (connector, None)),
            heard: Arc::default(),
            own_channel: format!("{CHANNEL}_{:x}", fastrand::u64(..)),
            is_listening: false,
            failures: 0,
            next_try: Instant::now(),
        })
    }

    pub(super) fn wake(&self, desks: &Arc<Desks>) {
        self.heard.desks.get_or_init(|| Arc::downgrade(desks));
    }

    /// What a connection gives its notifications to.
    pub(super) fn ear(&self) -> Arc<dyn Fn(&str) + Send + Sync> {
        let heard = self.heard.clone();
        Arc::new(move |payload| {
            match (payload.parse::<i64>(), heard.desks.get().and_then(Weak::upgrade)) {
                (Ok(queue), Some(desks)) => desks.wake(QueueId(queue.cast_unsigned())),
                _ if payload == ECHO => heard.echo.notify_one(),
                _ => {}
            }
        })
    }

    /// For when the connection that listened is gone.
    pub(super) fn start_over(&mut self) {
        (self.is_listening, self.failures, self.next_try) = (false, 0, Instant::now());
        self.direct.iter_mut().for_each(|(_, connection)| *connection = None);
    }

    /// Tries to listen if that is due, and says whether it listens.
    pub(super) async fn keep_up(&mut self, database: &Database) -> bool {
        if matches!(&self.direct, Some((_, Some(it))) if it.is_closed()) {
            self.start_over();
        }
        if self.is_listening || Instant::now() < self.next_try {
            return self.is_listening;
        }
        let tried = timeout(CONNECT_WAIT, self.listen(database)).await;
        let Err(cause) = tried.unwrap_or_else(|_| Err("no answer in time".to_owned())) else {
            self.is_listening = true;
            return true;
        };
        self.failures = self.failures.saturating_add(1);
        if self.failures >= QUICK_TRIES {
            self.next_try = Instant::now() + RETRY_INTERVAL;
        }
        if self.failures == QUICK_TRIES {
            let advice = match self.direct {
                Some(_) => {
                    "database-listen-url must lead to the same database, and not through a pooler"
                }
                None => "behind a pooler, give the database's own address as database-listen-url",
            };
            tracing::warn!(
                cause,
                "notifications do not come through, so a poll may wake up to a second late; {advice}"
            );
        }
        false
    }

    async fn listen(&mut self, database: &Database) -> Result<(), String> {
        let (ear, problem) = (self.ear(), |error| explain(&error));
        if let Some((connector, missing @ None)) = &mut self.direct {
            *missing = Some(connector.listen(ear).await.map_err(|it| it.to_string())?);
        }
        let mut held = database.connections.get().await.map_err(|error| error.to_string())?;
        if matches!(held, Held::Own(_)) && self.direct.is_none() {
            return Err("there is no second connection to try them with".to_owned());
        }
        let own;
        let connection = match &self.direct {
            Some((_, Some(connection))) => connection,
            _ => {
                own = database.connections.own.lock().await;
                own.as_ref().ok_or("the connection has closed")?
            }
        };
        connection.batch_execute(&format!("LISTEN {}", self.own_channel)).await.map_err(problem)?;
        let sender = held.connection().ok_or("the connection has closed")?;
        database
            .code
            .call(sender, "notify", &[&self.own_channel, &[ECHO]])
            .await
            .map_err(problem)?;
        drop(held);
        timeout(ECHO_WAIT, self.heard.echo.notified())
            .await
            .map_err(|_| "our own did not come back")?;
        connection.batch_execute(&format!("LISTEN {CHANNEL}")).await.map_err(problem)
    }
}
