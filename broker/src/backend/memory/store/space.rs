//! The room on the disk, and the reserve that lets a full one be drained.
//!
//! Memory is ahead of the disk, so a send must be refused before its write could fail. Deletes need
//! room too, in the log. If they find none, the reserve makes way, and sends wait until it is back.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use fs4::FileExt;

use super::layout::RESERVE_FILE;

const LONGEST_LOG: u64 = 4 << 20;
const SHORTEST_LOG: u64 = 64 << 10;

pub(super) struct Space {
    folder: PathBuf,
    /// The system's limit on the size of a file.
    pub(super) largest_file: u64,
    /// How long the log grows before it is folded into the database.
    pub(super) log_bytes: u64,
}

impl Space {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        #[cfg(unix)]
        let largest_file = rlimit::Resource::FSIZE.get_soft()?;
        #[cfg(not(unix))]
        let largest_file = u64::MAX;
        // A disk that does not tell its size gives zero.
        let disk = Some(fs4::total_space(folder)?).filter(|&bytes| bytes > 0).unwrap_or(u64::MAX);
        let log_bytes = (disk / 16).min(largest_file / 8).clamp(SHORTEST_LOG, LONGEST_LOG);
        Ok(Self { folder: folder.to_owned(), largest_file, log_bytes })
    }

    /// A whole log, its place in the database, and the batch that ends it.
    fn reserve_bytes(&self) -> u64 {
        3 * self.log_bytes
    }

    pub(super) fn give_up_reserve(&self) -> io::Result<()> {
        match fs::remove_file(self.folder.join(RESERVE_FILE)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// How much may be added to a database of `bytes`, of which its file has `file_bytes` so far.
    /// This takes the reserve back first, if it can.
    pub(super) fn room(&self, bytes: u64, file_bytes: u64) -> io::Result<u64> {
        let room = self.room_with(0, bytes, file_bytes)?;
        if room == 0 || self.reserved() == self.reserve_bytes() {
            return Ok(room);
        }
        let reserve = File::create(self.folder.join(RESERVE_FILE));
        let reserved = reserve.and_then(|file| match file.allocate(self.reserve_bytes()) {
            // Such a disk has no way to set space aside.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                file.set_len(self.reserve_bytes())
            }
            other => other,
        });
        // A quota does not show in the disk's free space.
        if reserved.is_err() { self.give_up_reserve().map(|()| 0) } else { Ok(room) }
    }

    /// The same if the disk had `more` free, and with nothing done.
    pub(super) fn room_with(&self, more: u64, bytes: u64, file_bytes: u64) -> io::Result<u64> {
        let disk = fs4::statvfs(&self.folder)?;
        let free = if disk.total_space() == 0 { u64::MAX } else { disk.available_space() };
        let margin = self.log_bytes / 16;
        let owed = bytes.saturating_sub(file_bytes) + self.reserve_bytes() + margin;
        let on_disk = free.saturating_add(more + self.reserved()).saturating_sub(owed);
        let in_file = self.largest_file.saturating_sub(bytes + self.log_bytes);
        // Everything is written twice, first to the log, and a page can be half empty.
        Ok((on_disk / 4).min(in_file / 2))
    }

    fn reserved(&self) -> u64 {
        fs::metadata(self.folder.join(RESERVE_FILE)).map_or(0, |file| file.len())
    }
}
