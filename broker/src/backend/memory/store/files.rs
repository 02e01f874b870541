//! Noticing that something else has harmed the folder's files.
//!
//! The system lets a process write on to a file that has been removed or cut short, and SQLite never
//! looks. Without this, such writes would be acknowledged.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::error::{Cause, Harm};
use super::layout::{COMMIT_COUNT_FILE, DATABASE_FILE, LOCK_FILE, LOG_FILE, LOG_INDEX_FILE};

/// The length of the database's header, which is more than that of the log's.
const HEAD_BYTES: u64 = 100;
const LOG_HEADER_BYTES: u64 = 32;
const FRAME_HEADER_BYTES: u64 = 24;

/// Drop it after the connection: closing any handle of the database gives up SQLite's locks on it.
pub(super) struct Files {
    database: Written,
    log: Written,
    others: [Watched; 3],
    frame_bytes: u64,
}

/// The lengths to which SQLite itself may have cut its files.
#[derive(Clone, Copy)]
pub(super) struct Floors {
    pub(super) database: u64,
    pub(super) log: u64,
}

impl Files {
    pub(super) fn watch(folder: &Path, page_bytes: u64) -> Result<Self, Cause> {
        let watch = |name| Watched::new(folder, name);
        let mut files = Self {
            database: Written::new(watch(DATABASE_FILE)?)?,
            log: Written::new(watch(LOG_FILE)?)?,
            others: [watch(LOCK_FILE)?, watch(COMMIT_COUNT_FILE)?, watch(LOG_INDEX_FILE)?],
            frame_bytes: FRAME_HEADER_BYTES + page_bytes,
        };
        files.check_written(Floors { database: 0, log: 0 })?;
        Ok(files)
    }

    /// Fails unless all is as the last write left it.
    pub(super) fn check_untouched(&mut self) -> Result<(), Cause> {
        self.database.check_untouched()?;
        self.log.check_untouched()?;
        self.others.iter_mut().try_for_each(|file| file.check(u64::MAX))
    }

    /// Fails unless the write that has just ended can account for what has changed.
    pub(super) fn check_written(&mut self, floors: Floors) -> Result<(), Cause> {
        self.database.check_written(floors.database, |_| 0)?;
        let frame = self.frame_bytes;
        let last_frame = |length: u64| match length.saturating_sub(LOG_HEADER_BYTES) / frame {
            0 => 0,
            frames => LOG_HEADER_BYTES + (frames - 1) * frame,
        };
        self.log.check_written(floors.log, last_frame)?;
        self.others.iter_mut().try_for_each(|file| file.check(u64::MAX))
    }

    pub(super) fn database_bytes(&self) -> u64 {
        self.database.watched.length
    }

    pub(super) fn log_bytes(&self) -> u64 {
        self.log.watched.length
    }
}

struct Watched {
    name: &'static str,
    path: PathBuf,
    identity: (u64, u64),
    length: u64,
}

impl Watched {
    fn new(folder: &Path, name: &'static str) -> io::Result<Self> {
        let path = folder.join(name);
        let found = fs::metadata(&path)?;
        Ok(Self { name, path, identity: identity(&found), length: found.len() })
    }

    fn check(&mut self, floor: u64) -> Result<(), Cause> {
        let found = match fs::metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return self.fail(Harm::Removed);
            }
            found => found?,
        };
        if identity(&found) != self.identity {
            return self.fail(Harm::Replaced);
        } else if found.len() < self.length.min(floor) {
            return self.fail(Harm::CutShort);
        }
        self.length = found.len();
        Ok(())
    }

    fn fail(&self, harm: Harm) -> Result<(), Cause> {
        Err(Cause::Harmed { file: self.name, harm })
    }
}

/// A file whose length does not tell all.
struct Written {
    watched: Watched,
    file: File,
    /// Tells a copy that was written over it.
    head: Vec<u8>,
    /// The place of a header, which SQLite never fills with zeros. A write that follows a cut
    /// restores the length, but leaves a hole here.
    header_at: Option<u64>,
}

impl Written {
    fn new(watched: Watched) -> io::Result<Self> {
        Ok(Self { file: File::open(&watched.path)?, watched, head: Vec::new(), header_at: None })
    }

    fn check_untouched(&mut self) -> Result<(), Cause> {
        self.watched.check(u64::MAX)?;
        if self.read(0, HEAD_BYTES)? != self.head {
            return self.watched.fail(Harm::Overwritten);
        }
        Ok(())
    }

    fn check_written(&mut self, floor: u64, last_header: impl Fn(u64) -> u64) -> Result<(), Cause> {
        self.watched.check(floor)?;
        if let Some(place) = self.header_at
            && self.is_hole(place)?
        {
            return self.watched.fail(Harm::CutShort);
        }
        let place = last_header(self.watched.length);
        self.header_at = (!self.is_hole(place)?).then_some(place);
        self.head = self.read(0, HEAD_BYTES)?;
        Ok(())
    }

    fn is_hole(&self, place: u64) -> io::Result<bool> {
        Ok(self.read(place, 4)? == [0; 4])
    }

    fn read(&self, place: u64, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(128);
        (&self.file).seek(SeekFrom::Start(place))?;
        (&self.file).take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(unix)]
fn identity(file: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

/// Windows does not let a file that SQLite has open be replaced.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> (u64, u64) {
    (0, 0)
}
