//! The backend that keeps every queue in PostgreSQL, so that any number of nodes can serve it.
//!
//! `sql/code` is the logic. Each queue has one lock, and a node gathers all that its requests ask of a
//! queue into one `step` under it: so counts and order are exact, and one commit serves many.

mod backend;
mod catalog;
mod chores;
mod code;
mod connections;
mod database;
mod listener;
mod lookups;
#[cfg(feature = "storage")]
mod migrate;
mod rows;
mod schema;
mod steps;
mod watcher;

pub use sqs_rpc_core::postgres::DatabaseError;

pub(crate) use self::backend::PostgresBackend;
#[cfg(feature = "storage")]
pub use self::migrate::{Migrated, migrate};
