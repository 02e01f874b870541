//! All that a policy can ask about a request.

use std::net::IpAddr;
use std::time::{Duration, UNIX_EPOCH};

use super::grammar::Rules;
use super::identity::Principal;
use crate::model::action::ActionName;
use crate::model::tags::Tags;
use crate::model::time::Timestamp;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) principal: &'a Principal,
    pub(crate) right: ActionName,
    /// The queue's, with no name for a listing.
    pub(crate) arn: &'a str,
    pub(crate) queue_policy: Option<&'a Rules>,
    pub(crate) queue_tags: Option<&'a Tags>,
    pub(crate) tagging: Tagging<'a>,
    pub(crate) channel: Channel,
    pub(crate) now: Timestamp,
}

/// What a request does to a queue's tags.
#[derive(Clone, Copy, Default)]
pub(crate) enum Tagging<'a> {
    #[default]
    Nothing,
    Add(&'a Tags),
    Remove(&'a [String]),
}

/// How a request has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Channel {
    pub(crate) peer: Option<IpAddr>,
    pub(crate) is_secure: bool,
}

impl Channel {
    pub(crate) const IN_PROCESS: Self = Self { peer: None, is_secure: true };
}

impl Request<'_> {
    /// The account of the queue.
    pub(super) fn owner(&self) -> &str {
        self.arn.split(':').nth(4).unwrap_or_default()
    }

    /// The values of a condition key, which is in lower case. One that only AWS could know has none.
    pub(super) fn values(&self, key: &str) -> Vec<String> {
        let (principal, identity) = (self.principal, &self.principal.identity);
        let one = |value: &dyn ToString| vec![value.to_string()];
        let seconds = self.now.min(Timestamp::LAST).whole_seconds();
        let (key, tag) = key.split_once('/').map_or((key, None), |(key, tag)| (key, Some(tag)));
        let tagged = |tags: Option<&Tags>| {
            let same =
                tags.into_iter().flatten().filter(|(it, _)| Some(&*it.to_lowercase()) == tag);
            same.map(|(_, value)| value.clone()).collect()
        };
        match (key.strip_prefix("aws:").unwrap_or_default(), self.tagging) {
            ("principaltag", _) => tagged(Some(&identity.tags)),
            ("resourcetag", _) => tagged(self.queue_tags),
            ("requesttag", Tagging::Add(tags)) => tagged(Some(tags)),
            _ if tag.is_some() => Vec::new(),
            ("tagkeys", Tagging::Add(tags)) => tags.keys().cloned().collect(),
            ("tagkeys", Tagging::Remove(keys)) => keys.to_vec(),
            ("username", _) if !identity.is_role => one(&identity.name),
            ("userid", _) => one(&principal.sender_id),
            ("principalarn", _) => one(&principal.arn),
            ("principalaccount", _) => one(&principal.account),
            ("principaltype", _) => one(if identity.is_role { &"AssumedRole" } else { &"User" }),
            ("principalisawsservice" | "viaawsservice", _) => one(&false),
            ("resourceaccount", _) => one(&self.owner()),
            ("requestedregion", _) => one(&self.arn.split(':').nth(3).unwrap_or_default()),
            ("securetransport", _) => one(&self.channel.is_secure),
            ("sourceip", _) if let Some(peer) = self.channel.peer => one(&peer.to_canonical()),
            ("epochtime", _) => one(&seconds),
            ("currenttime", _) => {
                one(&humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds)))
            }
            _ => Vec::new(),
        }
    }
}
