//! Who may use the broker over HTTP.

use std::sync::Arc;

use hyper::http::request::Parts;

use super::cors::Origins;
#[cfg(feature = "auth")]
use super::signature::{AccessKeys, Key};
use super::{browser, signing_time};
use crate::error::Result;
use crate::model::access::Caller;
use crate::node::Node;

/// With keys, whoever has one may. With none, anyone may but a page of a site that is not allowed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Access {
    #[cfg(feature = "auth")]
    keys: AccessKeys,
    pub(crate) origins: Origins,
}

impl Access {
    #[cfg(feature = "auth")]
    pub(crate) fn with_key(mut self, id: String, secret: String, caller: Arc<Caller>) -> Self {
        self.keys.0.insert(id, Key { secret, caller });
        self
    }

    pub(crate) fn requires_keys(&self) -> bool {
        #[cfg(feature = "auth")]
        return !self.keys.0.is_empty();
        #[cfg(not(feature = "auth"))]
        false
    }

    /// Says whom an SQS request is from.
    #[cfg_attr(
        not(feature = "auth"),
        expect(unused_variables, reason = "only a signature covers the body")
    )]
    pub(super) fn check_sqs<'a>(
        &'a self,
        head: &Parts,
        body: &[u8],
        node: &'a Node,
    ) -> Result<&'a Caller> {
        #[cfg(feature = "auth")]
        if self.requires_keys() {
            return self.keys.verify(head, body, &node.account.region, signing_time::present(node));
        }
        if !node.faults.clock_skew().is_zero()
            && let Some(date) = signing_time::claimed(head)
        {
            signing_time::check(&date, None, signing_time::present(node))?;
        }
        if self.origins.of(head).is_none() {
            browser::check_host(head, node.fixed_url())?;
            browser::check_site(head, node.fixed_url())?;
        }
        Ok(&node.administrator)
    }

    #[cfg(feature = "console")]
    pub(super) fn check_console(&self, head: &Parts, node: &Node) -> Result<()> {
        let public_url = node.fixed_url();
        match self.requires_keys() {
            #[cfg(feature = "auth")]
            true => self.keys.verify_basic(head)?,
            _ => browser::check_host(head, public_url)?,
        }
        // A browser sends its stored password with any page's request, so keys do not replace this.
        if crate::console::acts(head) { browser::check_site(head, public_url) } else { Ok(()) }
    }
}
