//! Ids and jitter, repeatable under test.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

/// The one source of randomness of a client or server.
#[derive(Debug)]
pub struct Entropy {
    seeded: Option<Mutex<fastrand::Rng>>,
}

impl Entropy {
    /// A source that repeats itself for one seed, or without a seed is unpredictable.
    pub fn new(seed: Option<u64>) -> Self {
        Self { seeded: seed.map(|seed| Mutex::new(fastrand::Rng::with_seed(seed))) }
    }

    /// A new UUID, as text.
    pub fn id(&self) -> Arc<str> {
        let mut bytes = [0; 16];
        match &self.seeded {
            Some(rng) => bytes = rng.lock().u128(..).to_le_bytes(),
            // A generator in our own memory would repeat its ids in each fork or restored snapshot.
            None => getrandom::fill(&mut bytes).expect("the system has a source of randomness"),
        }
        let uuid = uuid::Builder::from_random_bytes(bytes).into_uuid();
        Arc::from(&*uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
    }

    /// `span`, give or take a fifth.
    pub fn jitter(&self, span: Duration) -> Duration {
        span.mul_f64(0.8 + 0.4 * self.fraction())
    }

    /// Any time up to `span`, so that a fleet which starts together does not act together.
    pub fn spread(&self, span: Duration) -> Duration {
        span.mul_f64(self.fraction())
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        match &self.seeded {
            Some(rng) => rng.lock().shuffle(items),
            None => fastrand::shuffle(items),
        }
    }

    fn fraction(&self) -> f64 {
        self.seeded.as_ref().map_or_else(fastrand::f64, |rng| rng.lock().f64())
    }
}
