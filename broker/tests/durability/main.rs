//! A broker with a data folder gives back what it acknowledged.
#![cfg(feature = "storage")]
#![expect(clippy::unwrap_used, reason = "a failed step fails the test")]

mod accounts;
mod bulk;
mod changes;
#[cfg(feature = "postgres")]
#[path = "../support/database.rs"]
mod database;
mod folder;
mod format_1;
mod random;
mod release_0_1_1;
mod rig;
