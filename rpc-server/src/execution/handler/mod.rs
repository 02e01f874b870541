//! From a request to its answer, by way of the layers, its route and its handler.
//!
//! It knows no transport, lease or poll.

mod context;
pub(crate) mod describe;
mod dispatcher;
pub(crate) mod erase;
mod from_fn;
mod items;
mod next;
mod reply_handle;
mod request;
pub(crate) mod route_layer;
mod router;
pub mod untyped;

pub use self::context::Context;
pub(crate) use self::context::ServerState;
pub(crate) use self::describe::Schemas;
pub(crate) use self::dispatcher::{ApplyLayer, Dispatcher};
pub(crate) use self::erase::Handler;
pub use self::from_fn::{FromFn, from_fn};
pub use self::items::Items;
pub use self::next::Next;
pub use self::reply_handle::ReplyHandle;
pub use self::request::{Request, Response};
pub use self::route_layer::HandlerService;
pub(crate) use self::router::{Idempotent, Route, RouteKind, Router};
