//! What can be seen of a server: its spans, its metrics and its health.

mod meters;
mod monitor;
mod stalls;

pub(crate) use self::meters::{DeliveryMeters, Meters};
pub use self::monitor::Monitor;
