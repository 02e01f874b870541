//! How an AWS client gets connections of its own.

use std::time::Duration;

/// The SDK keeps a pool of connections for each pair of timeouts. So a client with this one, which
/// nobody else would choose, shares no connection, and keeps the user's TLS and proxy settings.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(3607);
