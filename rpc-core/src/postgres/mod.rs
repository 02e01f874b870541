//! Connects to PostgreSQL as libpq would, for the store and for the broker.
//!
//! This module is outside the stable surface: any release may change it.

mod address;
mod connector;
mod error;
mod tls;

pub use self::connector::{Connection, Connector, begin};
pub use self::error::{DatabaseError, explain};
