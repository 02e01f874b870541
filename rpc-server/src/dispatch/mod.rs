//! The third stage: from a request to its answer, by way of the layers, its route and its handler.
//!
//! It knows no transport, lease or poll.

mod context;
pub(crate) mod describe;
mod dispatcher;
mod from_fn;
pub(crate) mod handler;
mod items;
pub(crate) mod layer;
mod next;
mod reply_handle;
mod request;
mod router;

pub use self::context::Context;
pub(crate) use self::context::Surroundings;
pub(crate) use self::dispatcher::{Dispatcher, Wrap};
pub use self::from_fn::{FromFn, from_fn};
pub(crate) use self::handler::Handler;
pub use self::items::Items;
pub use self::layer::HandlerService;
pub use self::next::Next;
pub use self::reply_handle::ReplyHandle;
pub use self::request::{Request, Response};
pub(crate) use self::router::{Idempotent, Kind, Route, Router};
