//! Fixtures for the scenarios that cross the sqs-rpc crates.

mod faulty;

pub use faulty::{Batch, Fault, Faulty, Operation, Seen};
