//! How long to pause after a failure.

use std::time::Duration;

/// `first` after one failure, then twice as long after each further one, up to `cap`.
pub fn backoff(first: Duration, cap: Duration, failures: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(cap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_cap() {
        let pause = |n| backoff(Duration::from_millis(200), Duration::from_secs(5), n).as_millis();
        assert_eq!([1, 2, 3, 6, u32::MAX].map(pause), [200, 400, 800, 5000, 5000]);
    }
}
