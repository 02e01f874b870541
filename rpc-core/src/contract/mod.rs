//! What a caller and a server agree on. A crate that only defines methods needs nothing else.

mod blob;
mod json;
mod method;
mod rejection;
mod service;

pub use self::blob::Blob;
pub use self::json::to_json;
pub use self::method::{Metadata, Method, StreamingMethod};
pub use self::rejection::{Rejection, RejectionCode};
pub use self::service::{Contract, Methods, Offers};
