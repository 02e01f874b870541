//! SQS's values. Each is checked once, when it is made, and trusted afterwards.
//!
//! The rules are not shared with `sqs-rpc-core`, so that a test against the broker checks its copy.

pub(crate) mod account;
pub(crate) mod message_attributes;
pub(crate) mod name;
pub(crate) mod number;
pub(crate) mod policy;
pub(crate) mod quota;
pub(crate) mod receipt;
pub(crate) mod redrive;
pub(crate) mod settings;
pub(crate) mod tags;
pub(crate) mod text;
