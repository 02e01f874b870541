//! Which queues exist: creating, deleting and listing them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use dashmap::DashMap;
use fastrand::Rng;
use parking_lot::Mutex;

use super::alarms::Alarms;
use super::live_queue::LiveQueue;
use super::queue::{Event, Queue};
use super::resources::Resources;
use crate::backend::Options;
use crate::error::{Error, Result};
use crate::model::definition::Definition;
use crate::model::expiring::Expiring;
use crate::model::name::QueueName;
use crate::model::quota::COOLDOWN;
use crate::model::receipt::QueueId;
use crate::model::settings::{Changes, Settings};
use crate::model::tags::Tags;
use crate::model::time::Timestamp;

/// The memory that the name of a deleted queue takes while it cools down.
const COOLDOWN_BYTES: usize = 250;

#[derive(Debug)]
pub(super) struct Catalog {
    pub(super) options: Options,
    resources: Arc<Resources>,
    pub(super) alarms: Arc<Alarms<LiveQueue>>,
    /// For requests to find their queue without the lock of `state`.
    queues: DashMap<QueueName, Arc<LiveQueue>>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// The same queues, in the order for listing.
    by_name: BTreeMap<QueueName, Arc<LiveQueue>>,
    recently_deleted: Expiring<QueueName, ()>,
    ids: Rng,
}

impl Catalog {
    pub(super) fn new(options: Options, resources: Arc<Resources>, ids: Rng) -> Self {
        let state = State { by_name: BTreeMap::new(), recently_deleted: Expiring::default(), ids };
        let alarms = Arc::new(Alarms::new());
        Self { options, resources, alarms, queues: DashMap::new(), state: Mutex::new(state) }
    }

    pub(super) fn find(&self, name: &QueueName) -> Option<Arc<LiveQueue>> {
        self.queues.get(name).map(|queue| queue.clone())
    }

    /// The queue that was found earlier, unless it has been deleted.
    pub(super) fn get(&self, queue: &Definition) -> Result<Arc<LiveQueue>> {
        let live = self.find(&queue.name).filter(|live| live.id == queue.id);
        live.ok_or_else(Error::no_such_queue)
    }

    pub(super) fn create(
        &self,
        name: QueueName,
        attributes: &Changes,
        tags: Tags,
    ) -> Result<Arc<Definition>> {
        let mut state = self.state.lock();
        if let Some(existing) = state.by_name.get(&name).and_then(|live| live.definition()) {
            existing.check_same(attributes, &tags)?;
            return Ok(existing);
        }

        let settings = Settings::default().with(attributes)?;
        let now = self.resources.clock.timestamp();
        self.end_cooldowns(&mut state, now);
        if state.recently_deleted.get(&name).is_some() {
            return Err(Error::deleted_recently());
        }
        let max_queues = self.options.limits.max_queues;
        if state.by_name.len() >= max_queues {
            return Err(Error::too_many_queues(max_queues));
        }
        let id = QueueId::new(&name, state.ids.u64(..));
        let definition = Definition::new(id, name, settings, tags, now);
        self.resources.check_room(definition.footprint())?;
        let queue = Queue::new(definition, state.ids.fork());
        let definition = queue.definition().clone();
        self.resources.record([(id, Event::Defined(definition.clone()))]);
        self.insert(&mut state, queue);
        Ok(definition)
    }

    /// Takes in what the store has read.
    pub(super) fn restore(&self, queues: Vec<Queue>, cooldowns: Vec<(QueueName, Timestamp)>) {
        let mut state = self.state.lock();
        for queue in queues {
            self.insert(&mut state, queue);
        }
        for (name, until) in cooldowns.into_iter().filter(|_| self.options.cooldowns) {
            self.start_cooldown(&mut state, name, until);
        }
    }

    fn insert(&self, state: &mut State, queue: Queue) {
        let live = LiveQueue::new(queue, self.resources.clone(), self.alarms.clone());
        state.by_name.insert(live.name.clone(), live.clone());
        self.queues.insert(live.name.clone(), live);
    }

    fn start_cooldown(&self, state: &mut State, name: QueueName, until: Timestamp) {
        state.recently_deleted.insert(name, (), until);
        self.resources.memory.resize(0, COOLDOWN_BYTES);
    }

    fn end_cooldowns(&self, state: &mut State, now: Timestamp) {
        let before = state.recently_deleted.len();
        state.recently_deleted.expire(now);
        let after = state.recently_deleted.len();
        self.resources.memory.resize(before * COOLDOWN_BYTES, after * COOLDOWN_BYTES);
    }

    /// Refuses what does not fit, even once finished cool-downs and commits have made room.
    pub(super) async fn make_room(&self, bytes: usize) -> Result<()> {
        if self.resources.has_room_for(bytes) {
            return Ok(());
        }
        self.end_cooldowns(&mut self.state.lock(), self.resources.clock.timestamp());
        self.resources.written().await;
        self.resources.check_room(bytes)
    }

    /// Gives the queue, which can take long to drop.
    pub(super) fn delete(&self, live: &Arc<LiveQueue>) -> Result<Queue> {
        let mut state = self.state.lock();
        let contents = live.close().ok_or_else(Error::no_such_queue)?;
        self.queues.remove(&live.name);
        state.by_name.remove(&live.name);
        let now = self.resources.clock.timestamp();
        let taken_until = self.options.cooldowns.then_some(now + COOLDOWN);
        self.resources.record([(live.id, Event::Deleted(taken_until))]);
        if let Some(until) = taken_until {
            self.end_cooldowns(&mut state, now);
            self.start_cooldown(&mut state, live.name.clone(), until);
        }
        Ok(contents)
    }

    /// Up to `most` queues whose keys have this prefix and come after `after`, in order.
    pub(super) fn list(&self, prefix: &str, after: &str, most: usize) -> Vec<Arc<LiveQueue>> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        (self.state.lock().by_name.range::<str, _>((start, Bound::Unbounded)))
            .take_while(|(name, _)| name.key().starts_with(prefix))
            .take(most)
            .map(|(_, live)| live.clone())
            .collect()
    }
}
