//! The `sqs-broker` binary, run as a user would run it.
#![cfg(all(unix, feature = "cli"))]
#![expect(clippy::unwrap_used, reason = "a failed step fails the test")]

mod access;
mod configuration;
mod crashes;
mod deploying;
mod disk;
mod elasticmq;
mod hostile;
mod identities;
mod lifecycle;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(feature = "console")]
mod operating;
mod process;
