//! The broker on a socket.

mod listener;
mod routes;

pub use self::listener::Listener;
