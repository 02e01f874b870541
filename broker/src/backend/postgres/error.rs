//! What can be wrong with a database.

use std::error::Error;
use std::fmt::Display;

/// Why a database cannot be used. It never shows the password.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct DatabaseError {
    pub(super) message: String,
    /// Whether it only has no connection to spare.
    pub(super) is_full: bool,
}

impl DatabaseError {
    pub(super) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), is_full: false }
    }
}

/// One line that has the cause, which the driver's own message leaves out.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |&it| it.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
