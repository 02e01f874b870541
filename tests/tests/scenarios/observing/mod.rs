//! What an operator can see.

pub(crate) mod logs;
pub(crate) mod telemetry;
