//! The 23 actions. Each is one typed request that checks itself, asks the backend and gives a typed
//! result. Both wire protocols and the in-process transport go through these, and nothing else.
//!
//! Mistakes are reported in this order: required parameters, the queue, the right to it, then values.

pub(crate) mod attributes;
pub(crate) mod batch;
mod by_name;
pub(crate) mod collections;
mod context;
mod forwarding;
mod lookup;
mod move_tasks;
mod permissions;
pub(crate) mod queues;
mod range;
pub(crate) mod receipts;
pub(crate) mod receive;
mod receive_result;
pub(crate) mod send;
pub(crate) mod tags;
mod terse;

pub(crate) use self::by_name::{Input, perform};
pub(crate) use self::context::{Action, Context};
