//! How much of a bulk job is done at a time, so that it holds up no lock, thread or commit.

/// A thousand small messages or two of the largest: a few milliseconds, on disk too.
const PIECE_BYTES: usize = 2 << 20;
const LEAST_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkLimit {
    bytes_left: usize,
}

impl WorkLimit {
    pub(crate) fn new() -> Self {
        Self { bytes_left: PIECE_BYTES }
    }

    /// For work that many requests can do at once.
    pub(crate) fn short() -> Self {
        Self { bytes_left: PIECE_BYTES / 32 }
    }

    /// No more than the disk has room for.
    pub(crate) fn within(self, bytes: usize) -> Self {
        Self { bytes_left: self.bytes_left.min(bytes) }
    }

    pub(crate) fn is_spent(self) -> bool {
        self.bytes_left == 0
    }

    /// Counts one item whose size does not matter.
    pub(crate) fn step(&mut self) {
        self.spend(0);
    }

    pub(crate) fn spend(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes.max(LEAST_BYTES));
    }
}
