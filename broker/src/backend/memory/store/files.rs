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
const FRAME_HEADER_BYTES: u64 = 24;
/// How many pages from a file's end to look for a hole. A write may well have filled the nearest.
const PROBES: [u64; 4] = [1, 8, 64, 512];

/// Drop it after the connection: closing any handle of the database gives up SQLite's locks on it.
pub(super) struct Files {
    database: Written,
    log: Written,
    others: [Watched; 3],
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
            database: Written::new(watch(DATABASE_FILE)?, page_bytes)?,
            log: Written::new(watch(LOG_FILE)?, FRAME_HEADER_BYTES + page_bytes)?,
            others: [watch(LOCK_FILE)?, watch(COMMIT_COUNT_FILE)?, watch(LOG_INDEX_FILE)?],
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
        self.database.check_written(floors.database)?;
        self.log.check_written(floors.log)?;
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
    page_bytes: u64,
    /// Where pages were in use, which SQLite never fills with zeros. A write that follows a cut
    /// restores the length, but leaves a hole.
    probes: Vec<u64>,
}

impl Written {
    fn new(watched: Watched, page_bytes: u64) -> io::Result<Self> {
        let file = File::open(&watched.path)?;
        Ok(Self { file, watched, head: Vec::new(), page_bytes, probes: Vec::new() })
    }

    fn check_untouched(&mut self) -> Result<(), Cause> {
        self.watched.check(u64::MAX)?;
        if self.read(0, HEAD_BYTES)? != self.head {
            return self.watched.fail(Harm::Overwritten);
        }
        Ok(())
    }

    fn check_written(&mut self, floor: u64) -> Result<(), Cause> {
        let length_before = self.watched.length;
        self.watched.check(floor)?;
        let kept = length_before.min(floor);
        for &place in self.probes.iter().filter(|&place| place + self.page_bytes <= kept) {
            if self.is_hole(place)? {
                return self.watched.fail(Harm::CutShort);
            }
        }
        if self.watched.length != length_before || self.probes.is_empty() {
            self.probes.clear();
            for pages in PROBES {
                let place = self.watched.length.saturating_sub(pages * self.page_bytes);
                if !self.is_hole(place)? {
                    self.probes.push(place);
                }
            }
        }
        self.head = self.read(0, HEAD_BYTES)?;
        Ok(())
    }

    fn is_hole(&self, place: u64) -> io::Result<bool> {
        let is_blank =
            |bytes| Ok::<_, io::Error>(self.read(place, bytes)?.iter().all(|&it| it == 0));
        Ok(is_blank(HEAD_BYTES)? && is_blank(self.page_bytes)?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_shows_even_if_a_write_has_restored_the_length() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(DATABASE_FILE);
        fs::write(&path, vec![1; 100 * 4096]).unwrap();
        let watched = Watched::new(folder.path(), DATABASE_FILE).unwrap();
        let mut written = Written::new(watched, 4096).unwrap();
        written.check_written(u64::MAX).unwrap();

        let mut file = File::options().write(true).open(path).unwrap();
        file.set_len(50 * 4096).unwrap();
        file.seek(SeekFrom::Start(99 * 4096)).unwrap();
        io::Write::write_all(&mut file, &[1; 3 * 4096]).unwrap();
        let harm = written.check_written(u64::MAX).unwrap_err();
        assert!(matches!(harm, Cause::Harmed { harm: Harm::CutShort, .. }), "{harm}");
    }
}
