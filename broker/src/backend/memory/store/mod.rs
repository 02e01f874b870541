//! Queues on disk, in SQLite. Memory serves every read: the file is read once, at start-up.

mod backup;
mod blob;
mod commit_count;
mod database;
mod error;
mod files;
mod folder;
mod layout;
mod load;
mod open;
mod slots;
mod space;
mod sql;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

pub use self::backup::backup;
pub use self::error::StorageError;
pub(crate) use self::folder::StorageWatch;
pub(crate) use self::folder::Store;
