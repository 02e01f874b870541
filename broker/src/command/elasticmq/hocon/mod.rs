//! HOCON, the format of ElasticMQ's file.
//!
//! A library parses each file. Includes and substitutions are followed here, because no library
//! bounds their depth and size, and a short file can exhaust the stack or the memory.

mod bounds;
mod include;
mod load;
mod resolve;
mod syntax;
mod tree;

pub(crate) use self::bounds::MAX_TEXT_MIB;
pub(super) use self::include::path_of_url;
pub(super) use self::load::load;
pub(super) use self::resolve::resolve;
pub(super) use self::syntax::time;
