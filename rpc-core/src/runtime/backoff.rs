//! How long to pause after a failure.

use std::time::Duration;

/// Pauses that start at the first duration, and double up to the second.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(pub Duration, pub Duration);

impl Backoff {
    /// Between looks at a record that another process will change.
    pub const LOOKS: Self = Self(Duration::from_millis(50), Duration::from_secs(2));

    /// The pause after so many failures in a row.
    pub fn after(self, failures: u32) -> Duration {
        self.0.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_cap() {
        let pause =
            |n| Backoff(Duration::from_millis(200), Duration::from_secs(5)).after(n).as_millis();
        assert_eq!([1, 2, 3, 6, u32::MAX].map(pause), [200, 400, 800, 5000, 5000]);
    }
}
