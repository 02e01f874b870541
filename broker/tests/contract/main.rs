//! What Amazon SQS does, checked against the broker over HTTP in both protocols.

#![cfg(all(feature = "auth", feature = "postgres"))]
#![expect(clippy::unwrap_used, reason = "a panic in a helper fails the test that called it")]

mod harness;
#[path = "../support/nodes.rs"]
mod nodes;

mod accounts;
mod addresses;
mod batches;
#[cfg(feature = "console")]
mod console;
mod dead_letters;
mod deep_queues;
mod digests;
mod fair_queues;
mod faults;
mod fifo;
mod forwards;
mod json_protocol;
mod lifecycle;
mod like_aws;
mod listing;
mod long_polling;
mod message_attributes;
mod move_tasks;
mod moving;
mod permissions;
mod query_protocol;
mod queue_attributes;
mod receipt_handles;
mod receiving;
mod rights;
mod sending;
mod tags;
