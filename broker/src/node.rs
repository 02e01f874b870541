//! What all requests to one broker share.

use std::sync::Arc;
use std::time::SystemTime;

use crate::backend::Backend;
use crate::clock::Clock;
use crate::faults::Injector;
use crate::limits::{Budget, Limits};
use crate::model::access::Caller;
use crate::model::account::Account;
use crate::model::forwards::Forwards;
use crate::model::public_url::PublicUrl;
use crate::stats::Stats;

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) account: Account,
    /// Of the broker's own account. Every request is from it while there are no keys.
    pub(crate) administrator: Arc<Caller>,
    pub(crate) public_url: Option<PublicUrl>,
    pub(crate) auto_create: bool,
    pub(crate) is_lenient: bool,
    pub(crate) forwards: Forwards,
    pub(crate) clock: Clock,
    pub(crate) faults: Injector,
    pub(crate) stats: Stats,
    pub(crate) limits: Limits,
    /// The memory that requests and responses take on their way.
    pub(crate) buffers: Budget,
}

impl Node {
    /// How queue URLs start when no request names a host.
    pub(crate) fn default_origin(&self) -> &str {
        self.public_url.as_ref().map_or("http://localhost", |public| &public.url)
    }

    pub(crate) fn fixed_url(&self) -> Option<&str> {
        self.public_url.as_ref()?.fixed()
    }

    pub(crate) fn path_prefix(&self) -> &str {
        self.public_url.as_ref().map_or("", |public| &public.prefix)
    }

    /// A request's path without the prefix, which a proxy may have taken off already.
    pub(crate) fn local_path<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(self.path_prefix()) {
            Some("") => "/",
            Some(rest) if rest.starts_with('/') => rest,
            _ => path,
        }
    }

    /// The time as clients see it.
    pub(crate) fn shown_time(&self) -> SystemTime {
        (self.clock.timestamp() + self.faults.clock_skew()).into()
    }
}
