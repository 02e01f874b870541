//! The pool, which makes do with as many connections as the database gives.

use std::sync::{Arc, Once};
use std::time::Duration;

use deadpool::managed::{Object, Pool, PoolError, QueueMode};
use sqs_rpc_core::postgres::{Connection, Connector, DatabaseError};
use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep_until};

/// How long the pool stays smaller after a connection was refused.
const SHORTAGE: Duration = Duration::from_secs(30);

pub(super) struct Connections {
    pool: Pool<Connector>,
    /// One for each connection that the pool may have just now.
    places: Arc<Semaphore>,
    short_until: watch::Sender<Instant>,
    warned: Once,
    /// The watcher's. Requests share it if the pool gets no connection at all.
    pub(super) own: Mutex<Option<Connection>>,
}

/// A connection that is in use.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Held<'a> {
    Pooled { connection: Option<Object<Connector>>, _place: OwnedSemaphorePermit },
    Own(MutexGuard<'a, Option<Connection>>),
}

impl Connections {
    pub(super) fn new(connector: Connector, most: usize) -> Result<Self, DatabaseError> {
        // The connection that was used last has the warmest caches.
        let pool = Pool::builder(connector).max_size(most).queue_mode(QueueMode::Lifo);
        Ok(Self {
            pool: pool.build().map_err(DatabaseError::new)?,
            places: Arc::new(Semaphore::new(most)),
            short_until: watch::Sender::new(Instant::now()),
            warned: Once::new(),
            own: Mutex::default(),
        })
    }

    pub(super) fn connector(&self) -> &Connector {
        self.pool.manager()
    }

    /// Closes the connections that are not in use, as they may lead to a former primary.
    pub(super) fn forget(&self) {
        self.pool.retain(|_, _| false);
    }

    pub(super) async fn get(&self) -> Result<Held<'_>, DatabaseError> {
        loop {
            let _place = tokio::select! {
                biased;
                place = self.places.clone().acquire_owned() => place.map_err(DatabaseError::new)?,
                Some(own) = self.borrow_own() => return Ok(Held::Own(own)),
            };
            match self.pool.get().await {
                Ok(connection) => return Ok(Held::Pooled { connection: Some(connection), _place }),
                Err(PoolError::Backend(error)) if error.is_full() => self.do_without(_place),
                Err(PoolError::Backend(error)) => return Err(error),
                Err(error) => return Err(DatabaseError::new(error)),
            }
        }
    }

    fn do_without(&self, place: OwnedSemaphorePermit) {
        let until = Instant::now() + SHORTAGE;
        self.short_until.send_replace(until);
        self.warned.call_once(|| {
            tracing::warn!("the database allows fewer connections than max-database-connections, so requests share them");
        });
        tokio::spawn(async move {
            sleep_until(until).await;
            drop(place);
        });
    }

    async fn borrow_own(&self) -> Option<MutexGuard<'_, Option<Connection>>> {
        let has_none = |until: &Instant| Instant::now() < *until && self.pool.status().size == 0;
        self.short_until.subscribe().wait_for(has_none).await.map(drop).ok()?;
        Some(self.own.lock().await).filter(|own| own.is_some())
    }
}

impl Held<'_> {
    pub(super) fn connection(&mut self) -> Option<&mut Connection> {
        match self {
            Self::Pooled { connection, .. } => connection.as_deref_mut(),
            Self::Own(own) => own.as_mut(),
        }
    }

    pub(super) fn close(&mut self) {
        match self {
            Self::Pooled { connection, .. } => drop(connection.take().map(Object::take)),
            Self::Own(own) => **own = None,
        }
    }
}
