//! What can be wrong with a database.

use std::error::Error;
use std::fmt::Display;

/// Why a database cannot be used. It never shows the password.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct DatabaseError {
    pub(super) message: String,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// It only has no connection to spare.
    Full,
    /// It knows no such role, password or database.
    Login,
    Other,
}

// Open only to the broker.
#[doc(hidden)]
impl DatabaseError {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), cause: Cause::Other }
    }

    pub fn is_full(&self) -> bool {
        self.cause == Cause::Full
    }

    pub(crate) fn refuses_login(&self) -> bool {
        self.cause == Cause::Login
    }
}

/// One line that has the cause, which the driver's own message leaves out.
pub fn explain(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |&it| it.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
