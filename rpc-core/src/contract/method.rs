//! What a caller and a server agree on for one method.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A request type, with the name that it travels under and the types that answer it.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use sqs_rpc_core::Method;
///
/// #[derive(Serialize, Deserialize)]
/// struct Quote { sku: String, quantity: u32 }
///
/// #[derive(Serialize, Deserialize)]
/// enum QuoteError { UnknownSku, CatalogueOffline }
///
/// impl Method for Quote {
///     const NAME: &'static str = "quote";
///     type Response = u64;
///     type Error = QuoteError;
///
///     fn retryable(error: &QuoteError) -> bool {
///         matches!(error, QuoteError::CatalogueOffline)
///     }
/// }
/// # assert!(!Quote::retryable(&QuoteError::UnknownSku));
/// ```
pub trait Method: Serialize + DeserializeOwned + Send + 'static {
    /// The name on the wire, unique among the methods of one queue.
    const NAME: &'static str;
    /// What the handler answers with.
    type Response: Serialize + DeserializeOwned + Send + 'static;
    /// The application's own failure, which reaches the caller with its type.
    type Error: Serialize + DeserializeOwned + Send + 'static;

    /// Whether a repeat is harmless, or the handler uses the request's idempotency key itself.
    ///
    /// A server must otherwise keep a key's promise through its store, and rejects a key that it
    /// cannot keep.
    const IDEMPOTENT: bool = false;

    /// The request's group, unless its call names one. A FIFO queue runs a group's requests one at a
    /// time, in order. On a standard queue this names the tenant, for fair queueing.
    fn group(&self) -> Option<String> {
        None
    }

    /// Whether the server should run the request again later instead of answering with `error`.
    ///
    /// A one-way request that fails runs again whatever this says, until it is dead-lettered,
    /// unless its server has `dead_letter_failures`.
    fn retryable(error: &Self::Error) -> bool {
        let _ = error;
        false
    }
}

/// A [`Method`] whose handler sends items, such as rows or progress, before its response or error.
pub trait StreamingMethod: Method {
    /// One of them. Its JSON must fit in a message.
    type Item: Serialize + DeserializeOwned + Send + 'static;
}

/// A caller's own headers. They travel as one message attribute, however many there are.
pub type Metadata = BTreeMap<String, String>;
