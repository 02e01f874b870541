//! Fixtures for the scenarios that cross the sqs-rpc crates.

mod bank;
mod faulty;
mod faulty_store;
mod prefixed;
mod wire;

pub use bank::{Bank, Transfer};
pub use faulty::{Batch, Fault, Faulty, Operation, Seen};
pub use faulty_store::FaultyStore;
pub use prefixed::Prefixed;
pub use wire::{attribute, correlation_ids};

/// Runs the Rust code of the manual as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/aws.md")]
#[doc = include_str!("../../docs/broker.md")]
#[doc = include_str!("../../docs/broker/access.md")]
#[doc = include_str!("../../docs/broker/embedding.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/long-work.md")]
#[doc = include_str!("../../docs/later.md")]
#[doc = include_str!("../../docs/once.md")]
#[doc = include_str!("../../docs/middleware.md")]
#[doc = include_str!("../../docs/changing.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/lambda.md")]
mod manual {}
