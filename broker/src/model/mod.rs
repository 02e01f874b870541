//! SQS's values and rules, with no I/O or clock. A value is checked when it is made.
//!
//! The rules are not shared with `sqs-rpc-core`, so that a test against the broker checks its copy.

pub(crate) mod access;
pub(crate) mod account;
pub(crate) mod action;
pub(crate) mod counts;
pub(crate) mod definition;
pub(crate) mod expiring;
pub(crate) mod forwards;
pub(crate) mod memo;
pub(crate) mod message;
pub(crate) mod message_attributes;
pub(crate) mod move_task;
pub(crate) mod name;
pub(crate) mod number;
pub(crate) mod policy;
pub(crate) mod public_url;
pub(crate) mod quota;
pub(crate) mod receipt;
pub(crate) mod receive;
pub(crate) mod redrive;
pub(crate) mod settings;
pub(crate) mod tags;
pub(crate) mod text;
pub(crate) mod time;
