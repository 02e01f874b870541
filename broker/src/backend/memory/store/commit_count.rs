//! A count of the commits, kept beside the database.
//!
//! SQLite takes a damaged or missing log for one that simply ends there, and would open without
//! the commits in the rest. Only a count from outside can tell the two apart.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use super::blob;
use super::error::Cause;
use super::layout::COMMIT_COUNT_FILE;

/// Written after each commit and never synced, so it can lag behind the database but never lead it.
pub(super) struct CommitCount(File);

impl CommitCount {
    /// Gives the count that the database must have reached, too.
    pub(super) fn open(folder: &Path) -> io::Result<(Self, i64)> {
        let path = folder.join(COMMIT_COUNT_FILE);
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok((Self(file), blob::decode(&bytes).unwrap_or(0)))
    }

    /// The same count, for one who does not write.
    pub(super) fn read(folder: &Path) -> i64 {
        let bytes = std::fs::read(folder.join(COMMIT_COUNT_FILE)).unwrap_or_default();
        blob::decode(&bytes).unwrap_or(0)
    }

    pub(super) fn record(&self, commits: i64) -> Result<(), Cause> {
        (&self.0).rewind()?;
        Ok((&self.0).write_all(&blob::encode(&commits, 16)?)?)
    }
}
