//! From a connection to its requests: limits, access and routes.

mod accept;
mod access;
mod body;
mod browser;
mod connection;
mod cors;
mod localstack;
mod routes;
#[cfg(feature = "auth")]
mod signature;
mod signing_time;

pub(crate) use self::accept::accept;
pub(crate) use self::access::Access;
pub(crate) use self::routes::Router;
#[cfg(all(any(test, fuzzing), feature = "auth"))]
pub(crate) use self::signature::{AccessKeys, Key};
