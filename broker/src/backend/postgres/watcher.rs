//! One connection beside the pool. It hears and tells of queues that have changed, and finds out
//! whether the database is there.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqs_rpc_core::runtime::LogLimit;
use tokio::time::{sleep, timeout};

use super::connector::Connection;
use super::database::Database;
use super::error::{DatabaseError, explain};
use super::rows::{self, id_of};
use super::steps::Desks;
use crate::model::receipt::QueueId;

/// A node can die between its commit and its notice, and a pooler can drop notices. This is how late
/// a poll can then wake.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(3);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Watcher {
    pub(super) database: Arc<Database>,
    pub(super) desks: Arc<Desks>,
}

async fn in_time<T>(
    query: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, DatabaseError> {
    let answer = timeout(PATIENCE, query)
        .await
        .map_err(|_| DatabaseError::new(format_args!("no answer in {PATIENCE:?}")))?;
    answer.map_err(|error| DatabaseError::new(explain(&error)))
}

impl Watcher {
    /// Gives a connection that listens, once the database has taken a write.
    pub(super) async fn connect(&self) -> Result<Connection, DatabaseError> {
        let desks = Arc::downgrade(&self.desks);
        let hear = move |queue: &str| {
            if let (Some(desks), Ok(queue)) = (desks.upgrade(), queue.parse::<i64>()) {
                desks.wake(QueueId(queue.cast_unsigned()));
            }
        };
        let connection = self.database.connector().listen(Arc::new(hear)).await?;
        in_time(connection.batch_execute("LISTEN sqs_broker")).await?;
        self.probe(&connection).await?;
        let (database, is_synchronous) =
            (self.database.connector().primary(), self.database.is_synchronous.load(Relaxed));
        tracing::info!(database, synchronous_standby = is_synchronous, "connected to the database");
        Ok(connection)
    }

    /// Writes, which also waits until a standby has all that was committed before.
    async fn probe(&self, connection: &Connection) -> Result<(), DatabaseError> {
        let pid: i32 = in_time(async {
            connection.query_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)
        })
        .await?;
        tokio::select! {
            biased;
            written = connection.batch_execute("SELECT pg_logical_emit_message(true, 'sqs_broker', '')") => {
                written.map_err(|error| DatabaseError::new(explain(&error)))?;
            }
            lost = self.while_a_standby_is_awaited(pid) => return lost.map(|never| match never {}),
        }
        self.check(connection).await?;
        self.database.is_up.store(true, Relaxed);
        Ok(())
    }

    /// A commit that waits for a standby keeps its server process even if we leave. So we stay,
    /// rather than use up the server's connections with new tries.
    async fn while_a_standby_is_awaited(&self, pid: i32) -> Result<Infallible, DatabaseError> {
        let log = LogLimit::default();
        loop {
            sleep(CHECK_INTERVAL).await;
            self.database.is_up.store(false, Relaxed);
            let other = self.database.connector().connect().await?;
            let sql = "SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'SyncRep'";
            if in_time(other.query(sql, &[&pid])).await?.is_empty() {
                return Err(DatabaseError::new("a write is not answered"));
            }
            if log.allow().is_some() {
                tracing::warn!("the database is waiting for its synchronous standby");
            }
        }
    }

    pub(super) async fn run(self, mut connection: Connection) -> Infallible {
        let log = LogLimit::default();
        loop {
            let Err(mut cause) = self.watch(&connection).await;
            self.database.is_up.store(false, Relaxed);
            connection = loop {
                if let Some(suppressed) = log.allow() {
                    tracing::warn!(%cause, suppressed, "the database is away");
                }
                self.database.forget_connections();
                match self.connect().await {
                    Ok(connection) => break connection,
                    Err(error) => cause = error,
                }
                sleep(RECONNECT_PAUSE).await;
            };
        }
    }

    async fn watch(&self, connection: &Connection) -> Result<Infallible, DatabaseError> {
        let clock = &self.database.options.clock;
        let mut next_check = clock.end_of(CHECK_INTERVAL);
        loop {
            tokio::select! {
                biased;
                () = clock.wait_for(next_check) => {
                    next_check = clock.end_of(CHECK_INTERVAL);
                    // Only a write shows that a standby is away.
                    if self.database.is_synchronous.load(Relaxed) {
                        self.probe(connection).await?;
                    } else {
                        self.check(connection).await?;
                    }
                }
                news = self.desks.news() => {
                    let queues: Vec<_> = news.into_iter().map(id_of).collect();
                    let sql = "SELECT sqs_broker.announce(queue), set_config('synchronous_commit', 'off', true) FROM unnest($1::bigint[]) queue";
                    in_time(async { connection.execute(&connection.prepare_cached(sql).await?, &[&queues]).await }).await?;
                }
                () = self.database.doubt.notified() => self.probe(connection).await?,
            }
        }
    }

    /// Wakes the polls that have missed a notice, and reads the database's clock and its promise.
    async fn check(&self, connection: &Connection) -> Result<(), DatabaseError> {
        let (queues, versions): (Vec<_>, Vec<_>) =
            self.desks.awaited().into_iter().map(|(queue, it)| (id_of(queue), it)).unzip();
        let (changed, now, is_synchronous): (Vec<i64>, i64, bool) = in_time(async {
            let statement = connection.prepare_cached(include_str!("sql/check.sql")).await?;
            let row = connection.query_one(&statement, &[&queues, &versions]).await?;
            Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))
        })
        .await?;
        changed.into_iter().for_each(|queue| self.desks.wake(QueueId(queue.cast_unsigned())));
        self.database.options.clock.follow(rows::time(now));
        if self.database.is_synchronous.swap(is_synchronous, Relaxed) && !is_synchronous {
            tracing::warn!(
                "the database no longer waits for a standby, so a failover can lose what it acknowledges"
            );
        }
        Ok(())
    }
}
