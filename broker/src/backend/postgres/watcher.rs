//! One connection beside the pool. It tells other nodes of queues that have changed, and finds out
//! whether the database can serve requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqs_rpc_core::postgres::{Connection, DatabaseError, explain};
use sqs_rpc_core::runtime::LogLimit;
use tokio::sync::MappedMutexGuard;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_postgres::Row;

use super::database::{Database, column, only};
use super::listener::{CHANNEL, Listener};
use super::rows::{self, id_of};
use super::steps::Desks;
use crate::model::receipt::QueueId;

/// A node can die between its commit and its notice. This is how late a poll can then wake.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The same for a node that hears no notices at all.
const POLL_INTERVAL: Duration = Duration::from_millis(300);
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
    /// Keeps `connection`, once the database has taken a write through it.
    pub(super) async fn adopt(&self, connection: Connection) -> Result<(), DatabaseError> {
        self.probe(&connection).await?;
        let Database { connections, is_synchronous, .. } = &*self.database;
        *connections.own.lock().await = Some(connection);
        let (database, synchronous_standby) =
            (connections.connector().primary(), is_synchronous.load(Relaxed));
        tracing::info!(database, synchronous_standby, "connected to the database");
        Ok(())
    }

    pub(super) async fn run(self, mut listener: Listener) -> Infallible {
        let (log, database) = (LogLimit::default(), self.database.clone());
        loop {
            let Err(mut cause) = self.watch(&mut listener).await;
            database.is_up.store(false, Relaxed);
            listener.start_over();
            *database.connections.own.lock().await = None;
            loop {
                sqs_rpc_core::warn_limited!(log, %cause, "the database is away");
                database.connections.forget();
                let connecting = database.connections.connector().listen(listener.ear());
                match async { self.adopt(connecting.await?).await }.await {
                    Ok(()) => break,
                    Err(error) => cause = error,
                }
                sleep(RECONNECT_PAUSE).await;
            }
        }
    }

    async fn watch(&self, listener: &mut Listener) -> Result<Infallible, DatabaseError> {
        let database = self.database.clone();
        let Database { options, connections, code, .. } = &*database;
        let (mut next_check, mut next_poll) =
            (options.clock.end_of(CHECK_INTERVAL), Some(Instant::now()));
        loop {
            tokio::select! {
                biased;
                () = options.clock.wait_for(next_check) => {
                    next_check = options.clock.end_of(CHECK_INTERVAL);
                    // Only a write shows that a standby is away.
                    match database.is_synchronous.load(Relaxed) {
                        true => self.probe(&*own(&database).await?).await?,
                        false => self.check(&*own(&database).await?).await?,
                    }
                    if next_poll.is_none() && !self.keep_up(listener).await? {
                        next_poll = Some(Instant::now());
                    }
                }
                Some(()) = async { sleep_until(next_poll?).await; Some(()) } => {
                    let is_listening = self.keep_up(listener).await?;
                    next_poll = (!is_listening).then(|| Instant::now() + POLL_INTERVAL);
                    self.check_for_polls().await?;
                }
                news = self.desks.news() => {
                    let queues: Vec<_> = news.into_iter().map(|it| id_of(it).to_string()).collect();
                    in_time(code.call(&*own(&database).await?, "notify", &[&CHANNEL, &queues])).await?;
                }
                () = database.doubt.notified() => {
                    if database.was_refused.swap(false, Relaxed)
                        && let Err(error) = connections.connector().connect().await
                        && !error.is_full()
                    {
                        return Err(error);
                    }
                    self.probe(&*own(&database).await?).await?;
                }
            }
        }
    }

    /// Says whether notices come. An address that never answers must not hold up the polls.
    async fn keep_up(&self, listener: &mut Listener) -> Result<bool, DatabaseError> {
        let polling = async {
            loop {
                sleep(POLL_INTERVAL).await;
                self.check_for_polls().await?;
            }
        };
        tokio::select! {
            biased;
            is_listening = listener.keep_up(&self.database) => Ok(is_listening),
            failed = polling => failed,
        }
    }

    async fn check_for_polls(&self) -> Result<(), DatabaseError> {
        if self.desks.awaited().is_empty() {
            Ok(())
        } else {
            self.check(&*own(&self.database).await?).await
        }
    }

    /// Writes, which also waits until a standby has all that was committed before.
    async fn probe(&self, connection: &Connection) -> Result<(), DatabaseError> {
        tokio::select! {
            biased;
            written = self.database.code.call(connection, "try_writing", &[]) => {
                written.map_err(|error| DatabaseError::new(explain(&error)))?;
            }
            Err(lost) = self.while_a_standby_is_awaited() => return Err(lost),
        }
        self.check(connection).await?;
        self.database.is_up.store(true, Relaxed);
        Ok(())
    }

    /// A commit that waits for a standby keeps its server process even if we leave. So we stay,
    /// rather than use up the server's connections with new tries.
    async fn while_a_standby_is_awaited(&self) -> Result<Infallible, DatabaseError> {
        let log = LogLimit::default();
        loop {
            sleep(CHECK_INTERVAL).await;
            self.database.is_up.store(false, Relaxed);
            let other = self.database.connections.connector().connect().await?;
            let sql = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%try_writing%'";
            if in_time(other.query_typed(sql, &[])).await?.is_empty() {
                return Err(DatabaseError::new("a write is not answered"));
            }
            sqs_rpc_core::warn_limited!(log, "the database is waiting for its synchronous standby");
        }
    }

    /// Wakes the polls that have missed a notice, and reads the database's clock and its promise.
    async fn check(&self, connection: &Connection) -> Result<(), DatabaseError> {
        let (queues, versions): (Vec<_>, Vec<_>) =
            self.desks.awaited().into_iter().map(|(queue, it)| (id_of(queue), it)).unzip();
        let found =
            in_time(self.database.code.call(connection, "watch", &[&queues, &versions])).await?;
        let read = |row: &Row| Ok((column(row, 0)?, column(row, 1)?, column(row, 2)?));
        let (changed, now, is_synchronous): (Vec<i64>, i64, bool) =
            only(&found).and_then(read).map_err(DatabaseError::new)?;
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

async fn own(database: &Database) -> Result<MappedMutexGuard<'_, Connection>, DatabaseError> {
    let own =
        tokio::sync::MutexGuard::try_map(database.connections.own.lock().await, Option::as_mut);
    own.map_err(|_| DatabaseError::new("the connection has closed"))
}
