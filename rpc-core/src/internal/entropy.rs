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
        let uuid = match &self.seeded {
            Some(rng) => {
                uuid::Builder::from_random_bytes(rng.lock().u128(..).to_le_bytes()).into_uuid()
            }
            None => Uuid::new_v4(),
        };
        Arc::from(&*uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
    }

    /// `span`, give or take a fifth.
    pub fn jitter(&self, span: Duration) -> Duration {
        let fraction = self.seeded.as_ref().map_or_else(fastrand::f64, |rng| rng.lock().f64());
        span.mul_f64(0.8 + 0.4 * fraction)
    }
}
