//! What can be seen of a server: its spans, its metrics and its health.

mod meters;
mod monitor;
mod refused_hop;
mod stalls;

pub(crate) use self::meters::{DeliveryMeters, Meters};
pub use self::monitor::Monitor;
pub(crate) use self::refused_hop::RefusedHop;
pub(crate) use self::stalls::STALL_CHECK;
