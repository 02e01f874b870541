//! Limits for single methods, and the rooms in which their requests wait.
//!
//! A waiting request is never released for lack of room: each release spends one of its receives,
//! so a healthy request would end as a dead letter.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::SetupError;
use sqs_rpc_core::protocol::received_size;
use sqs_rpc_core::runtime::require;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::delivery::{Delivery, Slot};
use crate::settings::MAX_CONCURRENCY;

/// A request takes a place for each of these, which bounds a room in bytes too.
const PLACE_BYTES: usize = 64 * 1024;
const DEFAULT_PLACES: usize = 1000;

/// How many requests of one method a server runs at once, and how many more it keeps waiting.
///
/// A waiting request keeps its lease but gives up its slot, so other methods are not held up. When
/// the room is full, or the wait would outlast its deadline, a call is rejected as `overloaded`.
/// A one-way request, or any other without a deadline, waits on in its slot, and once all slots are
/// taken the server stops polling.
///
/// ```
/// let limits = sqs_rpc_server::Limits::concurrency(2).waiting(100);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "limits do nothing until they are given to a server"]
pub struct Limits {
    concurrency: usize,
    waiting: usize,
}

impl Limits {
    /// At most this many at once on each server.
    pub fn concurrency(concurrency: usize) -> Self {
        Self { concurrency, waiting: DEFAULT_PLACES }
    }

    /// The places in the waiting room. Default: 1,000. A request takes one for each 64 KiB or part
    /// of it, and keeps it until it is answered.
    pub fn waiting(self, waiting: usize) -> Self {
        Self { waiting, ..self }
    }
}

pub(crate) struct Rooms {
    by_method: BTreeMap<Arc<str>, Room>,
    /// Slots do not bound the handlers: some requests are taken ahead, and some come out of a room.
    handlers: Semaphore,
    /// For requests that wait for another run, for the store, or in their FIFO group.
    common: Room,
}

struct Room {
    turns: Semaphore,
    places: Arc<Semaphore>,
    size: usize,
    concurrency: usize,
    /// How long runs have lately taken; zero before the first has ended.
    mean_run: Mutex<Duration>,
}

/// The right to run a handler.
pub(crate) struct Turn<'a> {
    /// With the time at which it began.
    of_method: Option<(&'a Room, SemaphorePermit<'a>, Instant)>,
    _of_server: SemaphorePermit<'a>,
}

impl Turn<'_> {
    /// For a run that was not cut short, and so shows how long runs take.
    pub(crate) fn end(self) {
        if let Some((room, _, began)) = self.of_method {
            let (mut mean, took) = (room.mean_run.lock(), began.elapsed());
            *mean = if mean.is_zero() { took } else { (*mean * 7 + took) / 8 };
        }
    }
}

impl Rooms {
    pub(crate) fn new(
        limits: Vec<(Arc<str>, Limits)>,
        max_concurrency: usize,
    ) -> Result<Self, SetupError> {
        let mut by_method = BTreeMap::new();
        for (method, Limits { concurrency, waiting }) in limits {
            require(
                (1..=MAX_CONCURRENCY).contains(&concurrency) && waiting <= MAX_CONCURRENCY,
                format_args!(
                    "the limits of {method:?} need a concurrency of at least 1, and no number over {MAX_CONCURRENCY}"
                ),
            )?;
            let is_new =
                by_method.insert(method.clone(), Room::new(concurrency, waiting)).is_none();
            require(is_new, format_args!("the method {method:?} has two limits"))?;
        }
        let handlers = Semaphore::new(max_concurrency);
        let common = Room::new(1, DEFAULT_PLACES);
        Ok(Self { by_method, handlers, common })
    }

    /// How many requests beyond `slots` are sure of a place, so that none is rejected for being taken early.
    pub(crate) fn room_beyond(&self, slots: usize) -> usize {
        let fitting = self.by_method.values().map(|room| room.concurrency + room.size).min();
        fitting.unwrap_or(usize::MAX).saturating_sub(slots)
    }

    pub(crate) fn has_limits(&self, delivery: &Delivery) -> bool {
        self.by_method.contains_key(delivery.method())
    }

    /// Trades `slot` for a place in the method's room, if it has a room with a place.
    pub(super) fn try_enter(&self, delivery: &Delivery, slot: &mut Slot) -> bool {
        self.by_method.get(delivery.method()).is_some_and(|room| room.try_enter(delivery, slot))
    }

    /// The same for the room of those that wait for a record. One that finds it full keeps its slot.
    pub(crate) fn try_enter_common(&self, delivery: &Delivery, slot: &mut Slot) -> bool {
        self.common.try_enter(delivery, slot)
    }

    /// Waits until the request may run. Gives `None` for a call that cannot wait.
    pub(crate) async fn turn(&self, delivery: &Delivery, slot: &mut Slot) -> Option<Turn<'_>> {
        let Some(room) = self.by_method.get(delivery.method()) else {
            return Some(Turn { of_method: None, _of_server: acquire(&self.handlers).await });
        };
        let turn = match room.turns.try_acquire() {
            Ok(turn) => turn,
            Err(_) if delivery.is_call() && room.is_too_slow_for(delivery) => return None,
            Err(_) if room.try_enter(delivery, slot) => acquire(&room.turns).await,
            Err(_) if delivery.is_call() => return None,
            Err(_) => Box::pin(room.turn_from_outside(delivery, slot)).await,
        };
        let _of_server = acquire(&self.handlers).await;
        Some(Turn { of_method: Some((room, turn, Instant::now())), _of_server })
    }
}

impl Room {
    fn new(concurrency: usize, size: usize) -> Self {
        let (turns, places) = (Semaphore::new(concurrency), Arc::new(Semaphore::new(size)));
        Self { turns, places, size, concurrency, mean_run: Mutex::default() }
    }

    fn try_enter(&self, delivery: &Delivery, slot: &mut Slot) -> bool {
        let place = self.places.clone().try_acquire_many_owned(self.places_for(delivery));
        place.map(|place| slot.trade_for(place)).is_ok()
    }

    /// Otherwise, under a lasting overload, each call would start just before its deadline, and
    /// none would finish.
    fn is_too_slow_for(&self, delivery: &Delivery) -> bool {
        let ahead = self.size - self.places.available_permits();
        let rounds = u32::try_from(ahead / self.concurrency + 2).unwrap_or(u32::MAX);
        delivery.time_left().is_some_and(|left| left < self.mean_run.lock().saturating_mul(rounds))
    }

    /// One that is larger than the whole room has it alone.
    fn places_for(&self, delivery: &Delivery) -> u32 {
        let places = received_size(&delivery.message).div_ceil(PLACE_BYTES);
        places.min(self.size).max(1).try_into().unwrap_or(u32::MAX)
    }

    /// Waits for a turn in `slot`, and moves into the room if a place comes first.
    async fn turn_from_outside(&self, delivery: &Delivery, slot: &mut Slot) -> SemaphorePermit<'_> {
        let enter = async {
            if let Ok(place) =
                self.places.clone().acquire_many_owned(self.places_for(delivery)).await
            {
                slot.trade_for(place);
            }
            pending().await
        };
        tokio::select! {
            biased;
            turn = acquire(&self.turns) => turn,
            never = enter => never,
        }
    }
}

async fn acquire(semaphore: &Semaphore) -> SemaphorePermit<'_> {
    semaphore.acquire().await.expect("never closed")
}
