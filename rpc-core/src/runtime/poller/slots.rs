//! How many messages may be asked for or held: a fixed number, and a loan that comes and goes.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::yield_now;

#[derive(Debug)]
pub(super) struct Slots {
    free: Arc<Semaphore>,
    pub(super) own: usize,
    lent: usize,
}

impl Slots {
    pub(super) fn new(own: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(own)), own, lent: 0 }
    }

    pub(super) fn free(&self) -> usize {
        self.free.available_permits()
    }

    /// Whether more are taken than it has of its own.
    pub(super) fn uses_loan(&self) -> bool {
        self.free() < self.lent
    }

    /// Waits for `at_least` slots, and takes up to `at_most`.
    pub(super) async fn reserve(&self, at_least: usize, at_most: usize) -> OwnedSemaphorePermit {
        let count = u32::try_from(at_least).expect("a batch is at most 10");
        let mut reserved = self.free.clone().acquire_many_owned(count).await.expect("never closed");
        if at_least + self.free() < at_most {
            // Slots come free in bursts: let the burst end.
            yield_now().await;
        }
        while reserved.num_permits() < at_most
            && let Ok(slot) = self.free.clone().try_acquire_owned()
        {
            reserved.merge(slot);
        }
        reserved
    }

    /// Moves the loan towards `loan`, and gives `reserved` back unless some of it went to repay that.
    pub(super) fn settle(
        &mut self,
        mut reserved: OwnedSemaphorePermit,
        loan: usize,
    ) -> Option<OwnedSemaphorePermit> {
        if loan >= self.lent {
            self.free.add_permits(loan - std::mem::replace(&mut self.lent, loan));
            return Some(reserved);
        }
        self.lent -= self.free.forget_permits(self.lent - loan);
        match (self.lent - loan).min(reserved.num_permits()) {
            0 => Some(reserved),
            owed => {
                reserved.split(owed)?.forget();
                self.lent -= owed;
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loan_is_repaid_before_anything_more_is_reserved() {
        let mut slots = Slots::new(2);
        let first = slots.reserve(2, 2).await;
        let first = slots.settle(first, 3).unwrap();
        assert!(slots.free() == 3 && !slots.uses_loan());
        let second = slots.reserve(1, 2).await;
        let second = slots.settle(second, 3).unwrap();
        assert!(slots.uses_loan());

        drop(second);
        let third = slots.reserve(1, 1).await;
        assert!(slots.settle(third, 0).is_none());
        drop(first);
        assert_eq!((slots.free(), slots.lent), (2, 0));
    }
}
