//! Clients and servers as IAM identities.

mod across_accounts;
mod manual;
mod policies;
mod senders;
