//! A request, from its builder to its end. `perform` has the one way that each takes.

mod builders;
mod compose;
mod connection;
mod delay;
mod fake;
mod groups;
mod intercept;
mod kind;
mod known_methods;
mod meters;
mod new_job;
mod perform;
mod request;
mod retry;
mod send;
mod settings;
mod steps;

pub use self::builders::{Call, OneWay};
pub(crate) use self::builders::{call_setters, delay_setters, request_setters};
pub(crate) use self::connection::Connection;
pub(crate) use self::delay::When;
pub(crate) use self::fake::{Fake, FakeHandler, ItemSender};
pub(crate) use self::intercept::Boxed;
pub use self::intercept::Outgoing;
pub(crate) use self::kind::Kind;
pub(crate) use self::new_job::NewJob;
pub(crate) use self::perform::perform;
pub(crate) use self::request::{Backend, Destination, Request};
pub use self::retry::Retry;
pub(crate) use self::settings::Settings;

#[cfg(test)]
mod tests;
