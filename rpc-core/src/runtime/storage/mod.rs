//! How a client or server uses its store: for payloads and records, with timeouts and back-off.

mod client;
mod faults;
mod payload;
mod records;

pub use self::client::{StoreClient, StoreSettings};
pub use self::payload::{Payload, PayloadError};
