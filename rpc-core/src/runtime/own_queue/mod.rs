//! A queue that lives as long as its one reader: a client's reply queue, or a server's control queue.

mod address;
mod lifecycle;
mod reader;
pub mod sweep;

pub use self::address::CurrentUrl;
pub use self::lifecycle::{QueueSettings, check_prefix};
pub use self::reader::{OwnQueue, Recipients};
