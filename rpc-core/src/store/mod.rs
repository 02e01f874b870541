//! Where things are kept that do not fit in a message, or must outlive one.

mod folder;
mod interface;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "s3")]
mod s3;

pub use self::folder::FolderStore;
pub use self::interface::{Condition, Entry, Object, Store, StoreError, Version};
pub use self::memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
#[cfg(feature = "s3")]
pub use self::s3::S3Store;
