//! How deep and how large the settings may be. Real files stay far below each bound.

use anyhow::{Result, anyhow, ensure};

/// For a file and all that it includes.
pub(crate) const MAX_TEXT_MIB: usize = 4;
pub(super) const MAX_INCLUDES: usize = 1000;
/// ElasticMQ's own bound.
pub(super) const MAX_INCLUDE_DEPTH: usize = 50;
/// Of values that wait for each other, each of which takes some of the stack.
pub(super) const MAX_STEPS: usize = 1000;

const MAX_LEVELS: usize = 100;
const MAX_EXPANDED_MIB: usize = 64;
/// What a value counts as, beside its text, so that empty ones are bounded too.
const VALUE_BYTES: usize = 128;

pub(super) fn check_levels(levels: usize) -> Result<()> {
    ensure!(levels <= MAX_LEVELS, "keys, sections and lists nest over {MAX_LEVELS} levels deep");
    Ok(())
}

/// Counts every value that is made, whether or not it is kept, and so bounds time as well.
pub(super) struct Room {
    bytes: usize,
}

impl Room {
    pub(super) fn new() -> Self {
        Self { bytes: MAX_EXPANDED_MIB << 20 }
    }

    pub(super) fn take(&mut self, text_bytes: usize) -> Result<()> {
        self.bytes = (self.bytes.checked_sub(VALUE_BYTES + text_bytes))
            .ok_or_else(|| anyhow!("the settings expand to over {MAX_EXPANDED_MIB} MiB"))?;
        Ok(())
    }

    pub(super) fn take_path(&mut self, path: &[String]) -> Result<()> {
        self.take(path.iter().map(|key| size_of::<String>() + key.len()).sum())
    }
}
