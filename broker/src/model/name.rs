//! Queue names, and the other identifiers that share their rules.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::error::{Error, Result};

const FIFO_SUFFIX: &str = ".fifo";
const MAX_NAME_LEN: usize = 80;

/// The name of a queue, which ends in `.fifo` exactly if the queue is a FIFO queue, and its account.
///
/// It displays as the bare name. Backends know it by its [`key`](Self::key).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueName(Arc<str>);

impl QueueName {
    /// How the key of a queue in another account starts. It sorts after every character of a name.
    pub(crate) const OTHER_ACCOUNT: &str = "~";

    pub(crate) fn new(name: &str, fifo: bool) -> Result<Self> {
        match Self::parse(name) {
            Some(name) if name.is_fifo() == fifo => Ok(name),
            _ if fifo => Err(Error::invalid(
                "The name of a FIFO queue can only include alphanumeric characters, hyphens, or \
                 underscores, must end with .fifo suffix and be 1 to 80 in length.",
            )),
            _ => Err(Error::invalid(
                "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length",
            )),
        }
    }

    /// Reads a name of either type of queue, in the broker's own account.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(FIFO_SUFFIX).unwrap_or(name);
        (is_identifier(stem) && name.len() <= MAX_NAME_LEN).then(|| Self(name.into()))
    }

    /// A key that was checked before it was stored.
    pub(crate) fn stored(name: Arc<str>) -> Self {
        Self(name)
    }

    pub(crate) fn is_fifo(&self) -> bool {
        self.0.ends_with(FIFO_SUFFIX)
    }

    /// The same name in `account`, which is `None` for the broker's own.
    pub(crate) fn in_account(self, account: Option<&str>) -> Self {
        match account == self.account() {
            true => self,
            false => Self(Self::key_of(account, self.bare()).into()),
        }
    }

    /// `None` for the broker's own, so that its queues stay its own if its id changes.
    pub(crate) fn account(&self) -> Option<&str> {
        Some(self.0.strip_prefix(Self::OTHER_ACCOUNT)?.split_once('/')?.0)
    }

    /// Messages are moved only within an account.
    pub(crate) fn check_same_account(&self, destination: &Self) -> Result<()> {
        let refusal = "The source queue and destination queue must be in the same account.";
        if self.account() == destination.account() { Ok(()) } else { Err(Error::invalid(refusal)) }
    }

    pub(crate) fn bare(&self) -> &str {
        self.path().split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// `NAME`, or in another account `ACCOUNT/NAME`. The console shows this, and it works as a URL.
    pub(crate) fn path(&self) -> &str {
        self.0.strip_prefix(Self::OTHER_ACCOUNT).unwrap_or(&self.0)
    }

    /// `NAME`, or in another account `~ACCOUNT/NAME`. It is stored.
    pub(crate) fn key(&self) -> &str {
        &self.0
    }

    /// The key of a name, or of the start of one.
    pub(crate) fn key_of(account: Option<&str>, name: &str) -> String {
        account.map_or_else(|| name.to_owned(), |id| [Self::OTHER_ACCOUNT, id, "/", name].concat())
    }
}

impl Serialize for QueueName {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.path())
    }
}

impl Borrow<str> for QueueName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.bare())
    }
}

/// The rule for standard queue names, batch entry ids and permission labels.
pub(crate) fn is_identifier(text: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

/// Checks a group id, a deduplication id or a receive attempt id.
pub(crate) fn check_token(parameter: &str, token: Option<&str>) -> Result<()> {
    let is_valid = |token: &str| {
        (1..=128).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic())
    };
    match token {
        Some(token) if !is_valid(token) => Err(Error::invalid_value(
            parameter,
            token,
            format_args!(
                "{parameter} can only include alphanumeric and punctuation characters. \
                 1 to 128 in length."
            ),
        )),
        _ => Ok(()),
    }
}
