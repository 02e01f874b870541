//! The backend that keeps every queue in PostgreSQL, so that any number of nodes can serve it.
//!
//! `sql/code` is the logic. Each queue has one lock, and a node gathers all that its requests ask of a
//! queue into one `step` under it: so counts and order are exact, and one commit serves many.

mod address;
mod backend;
mod catalog;
mod chores;
mod code;
mod connections;
mod connector;
mod database;
mod error;
mod listener;
mod lookups;
#[cfg(feature = "storage")]
mod migrate;
mod rows;
mod schema;
mod steps;
mod tls;
mod watcher;

pub(crate) use self::backend::PostgresBackend;
pub use self::error::DatabaseError;
#[cfg(feature = "storage")]
pub use self::migrate::{Migrated, migrate};
