//! Finds queues by name. Nothing is cached, so that a change on one node holds on all at once;
//! instead one statement serves all the requests that came while the last was under way.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::database::{Database, unavailable};
use super::rows;
use crate::error::Result;
use crate::model::definition::Definition;
use crate::model::name::QueueName;

type Found = Result<Option<Arc<Definition>>>;

#[derive(Debug, Default)]
pub(super) struct Lookups {
    waiting: Mutex<BTreeMap<QueueName, Vec<oneshot::Sender<Found>>>>,
    asked: Notify,
}

impl Lookups {
    pub(super) async fn find(&self, name: QueueName) -> Found {
        let (tell, told) = oneshot::channel();
        self.waiting.lock().entry(name).or_default().push(tell);
        self.asked.notify_one();
        told.await.map_err(|_| unavailable())?
    }

    pub(super) async fn serve(&self, database: &Database) -> Infallible {
        loop {
            self.asked.notified().await;
            let waiting = std::mem::take(&mut *self.waiting.lock());
            if waiting.is_empty() {
                continue;
            }
            let names: Vec<_> = waiting.keys().map(QueueName::key).collect();
            let Ok(found) = database.value::<Vec<Option<Vec<u8>>>>("find_queues", &[&names]).await
            else {
                // Those that came meanwhile have waited long enough too.
                self.waiting.lock().clear();
                continue;
            };
            for (askers, bytes) in waiting.into_values().zip(found) {
                let found = bytes.map(|bytes| rows::definition(&bytes).map(Arc::new)).transpose();
                askers.into_iter().for_each(|asker| drop(asker.send(found.clone())));
            }
        }
    }
}
