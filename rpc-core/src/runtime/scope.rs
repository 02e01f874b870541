//! What a handler's nested calls inherit.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::contract::Metadata;

/// What a request passes on to the calls that its handler makes: its deadline, its trace, its
/// cancellation, and the headers that their client propagates.
///
/// A server's `&Context` converts to it, so a handler writes `call.within(&context)`.
#[derive(Clone, derive_more::Debug, Default)]
#[non_exhaustive]
pub struct Scope {
    // Open only to the client and server crates.
    #[doc(hidden)]
    pub deadline: Option<Instant>,
    #[doc(hidden)]
    pub traceparent: Option<Arc<str>>,
    #[doc(hidden)]
    pub tracestate: Option<Arc<str>>,
    #[doc(hidden)]
    pub cancelled: Option<CancellationToken>,
    #[doc(hidden)]
    #[debug(skip)]
    pub metadata: Option<Arc<Metadata>>,
}
