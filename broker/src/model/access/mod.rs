//! Who may do what: IAM's policy language, and its rules for weighing two policies.
//!
//! `judge.rs` decides. `grammar.rs` reads a policy into the statements that it goes by.

mod condition;
mod document;
mod grammar;
mod identity;
mod judge;
mod pattern;
mod principals;
mod request;
mod statement;

pub(crate) use self::grammar::{Kind, Rules};
pub(crate) use self::identity::Caller;
pub use self::identity::Identity;
pub(crate) use self::judge::judge;
pub(crate) use self::request::{Channel, Request, Tagging};

#[cfg(test)]
mod tests;
