//! Streams, cancels and deferred replies.

mod cancellation;
mod deferred;
pub(crate) mod fixture;
mod streams;
