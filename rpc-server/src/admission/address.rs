//! Decides where the server is willing to send replies.
//!
//! Whoever can send a request chooses its reply address. Unchecked, that would let them write to
//! any queue that the server can.

use sqs_rpc_core::protocol::{QueuePath, REPLY_QUEUE_PREFIX, split_address};

/// The prefix of the reply queues of AWS's Temporary Queue Client for Java.
const JAVA_PREFIX: &str = "__RequesterClientQueues__";

pub(crate) type ReplyPolicy = Box<dyn Fn(&ReplyAddress<'_>) -> bool + Send + Sync>;

/// The user's policy, with the account that owns the request queue.
pub(crate) struct ReplyRule {
    pub(crate) policy: ReplyPolicy,
    pub(crate) account: String,
}

impl ReplyRule {
    pub(crate) fn accepts(&self, address: &str) -> bool {
        ReplyAddress::parse(address, &self.account).is_some_and(|it| (self.policy)(&it))
    }
}

/// The queue that a request wants its reply sent to.
///
/// The address's host plays no part: a server only ever talks to its own endpoint.
#[derive(Clone, Copy, Debug)]
pub struct ReplyAddress<'a> {
    url: &'a str,
    queue: QueuePath<'a>,
    virtual_queue: Option<&'a str>,
    own_account: &'a str,
}

impl<'a> ReplyAddress<'a> {
    /// Reads a queue's URL or name, or a virtual queue's address, as a server in `own_account` does.
    /// Gives `None` for anything that SQS could take for another queue than it seems to name.
    ///
    /// ```
    /// # use sqs_rpc_server::ReplyAddress;
    /// let address = ReplyAddress::parse("https://sqs.test/111/rpc-reply-7#upload", "111").unwrap();
    /// assert_eq!(address.queue_url(), "https://sqs.test/111/rpc-reply-7");
    /// assert_eq!(address.virtual_queue(), Some("upload"));
    /// assert!(address.is_accepted_by_default());
    /// ```
    pub fn parse(address: &'a str, own_account: &'a str) -> Option<Self> {
        let (url, virtual_queue) = split_address(address);
        let queue = QueuePath::parse(url).filter(|_| virtual_queue != Some(""))?;
        Some(Self { url, queue, virtual_queue, own_account })
    }

    /// The queue to send to, as the address gives it.
    pub fn queue_url(&self) -> &'a str {
        self.url
    }

    /// The name of the virtual queue, if the address has one.
    pub fn virtual_queue(&self) -> Option<&'a str> {
        self.virtual_queue
    }

    /// The name of the queue; for a virtual address, of its host queue.
    pub fn queue_name(&self) -> &'a str {
        self.queue.name
    }

    /// The account that owns the queue.
    pub fn account(&self) -> &'a str {
        self.queue.account.unwrap_or(self.own_account)
    }

    /// Whether the queue is in the same account as the server's request queue.
    pub fn is_in_own_account(&self) -> bool {
        self.account() == self.own_account
    }

    /// The default rule: the server's own account, and a name that starts with `rpc-reply-` or
    /// `__RequesterClientQueues__`.
    pub fn is_accepted_by_default(&self) -> bool {
        let name = self.queue_name();
        self.is_in_own_account()
            && (name.starts_with(REPLY_QUEUE_PREFIX) || name.starts_with(JAVA_PREFIX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_accepts_only_reply_queues_of_the_own_account() {
        let accepted = |address| {
            ReplyAddress::parse(address, "111").is_some_and(|a| a.is_accepted_by_default())
        };
        assert!(accepted("https://sqs/111/rpc-reply-1"));
        assert!(accepted("https://sqs/111/__RequesterClientQueues__1#a/b#c"));
        assert!(!accepted("https://sqs/222/rpc-reply-1"));
        assert!(!accepted("https://sqs/111/payments"));
        assert!(!accepted("https://sqs/111/payments#/111/rpc-reply-1"));
        assert!(!accepted("https://sqs/111/rpc-reply-1#"));
    }
}
