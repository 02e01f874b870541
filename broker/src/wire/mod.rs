//! The two protocols of SQS, over the one set of actions. Nothing here knows of sockets.

mod envelope;
mod flattened;
mod json;
mod parts;
mod protocols;
mod query;

#[cfg(all(any(test, fuzzing), feature = "auth"))]
pub(crate) use self::flattened::Parameters;
pub(crate) use self::parts::{header, response, set_header};
pub(crate) use self::protocols::{ResponseLost, answer, refuse};
