//! The broker's own account and its one region, and the URLs and ARNs of all queues.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::error::{Code, Error, Result};
use crate::model::name::QueueName;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) id: String,
    pub(crate) region: String,
    pub(crate) partition: &'static str,
    /// That of an administrator, and so of everyone where there are no identities.
    pub(crate) sender_id: Arc<str>,
    /// How every ARN starts, up to its account.
    arn_prefix: String,
    /// The other accounts that have had a caller. To name any further one is taken for a mistake.
    others: Arc<RwLock<BTreeSet<String>>>,
}

impl Account {
    pub(crate) fn new(id: u64, region: &str) -> Self {
        let partition = match region {
            _ if region.starts_with("cn-") => "aws-cn",
            _ if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        };
        let id = format!("{id:012}");
        Self {
            sender_id: format!("AIDA{id}LOCAL").into(),
            arn_prefix: format!("arn:{partition}:sqs:{region}:"),
            id,
            region: region.to_owned(),
            partition,
            others: Arc::default(),
        }
    }

    /// Notes that an account exists, and gives its id.
    pub(crate) fn add(&self, id: u64) -> String {
        let id = format!("{id:012}");
        self.others.write().insert(id.clone());
        id
    }

    pub(crate) fn knows(&self, id: &str) -> bool {
        id == self.id || self.others.read().contains(id)
    }

    /// An account as a [`QueueName`] has it.
    pub(crate) fn unless_own<'a>(&self, id: &'a str) -> Option<&'a str> {
        (id != self.id).then_some(id)
    }

    pub(crate) fn owner<'a>(&'a self, name: &'a QueueName) -> &'a str {
        name.account().unwrap_or(&self.id)
    }

    /// The queue `name` of the account `owner`, if both have the right form.
    pub(crate) fn queue(&self, owner: &str, name: &str) -> Option<QueueName> {
        let other = self.unless_own(owner);
        Some(QueueName::parse(name).filter(|_| other.is_none_or(is_account))?.in_account(other))
    }

    /// The queue with this [`path`](QueueName::path).
    pub(crate) fn queue_at(&self, path: &str) -> Option<QueueName> {
        let (owner, name) = path.split_once('/').unwrap_or((&self.id, path));
        self.queue(owner, name)
    }

    pub(crate) fn url(&self, origin: &str, name: &QueueName) -> String {
        format!("{origin}/{}/{name}", self.owner(name))
    }

    pub(crate) fn arn(&self, name: &QueueName) -> String {
        self.arn_of(self.owner(name), name.bare())
    }

    pub(crate) fn arn_of(&self, owner: &str, name: &str) -> String {
        [&self.arn_prefix, owner, ":", name].concat()
    }

    /// The queue that an ARN names, if it is of this region.
    pub(crate) fn queue_in_arn(&self, arn: &str) -> Option<QueueName> {
        let (owner, name) = arn.strip_prefix(&self.arn_prefix)?.split_once(':')?;
        self.queue(owner, name)
    }

    pub(crate) fn is_in_region(&self, arn: &str) -> bool {
        arn.split(':').nth(3) == Some(&self.region)
    }

    /// What to change if an ARN is of another region, or of an unknown account.
    pub(crate) fn hint_on(&self, arn: &str) -> String {
        match arn.split(':').collect::<Vec<_>>()[..] {
            [_, _, _, region, ..] if region != self.region => format!(
                " This broker's region is {}; start it with --region {region} to change that.",
                self.region
            ),
            [_, _, _, _, id, ..] => self.hint_on_account(id),
            _ => String::new(),
        }
    }

    fn hint_on_account(&self, id: &str) -> String {
        let own = &self.id;
        match id.len() {
            _ if self.knows(id) || !is_number(id) => String::new(),
            12 => format!(
                " This broker's account is {own}; start it with --account {id} to change that."
            ),
            digits => format!(
                " An account id has 12 digits, and this one has {digits}. This broker's account is {own}."
            ),
        }
    }

    /// The error for a URL with an account that does not exist.
    pub(crate) fn unknown(&self, id: &str, origin: &str) -> Error {
        invalid_address(&format!("{origin}/")).with_hint(&self.hint_on_account(id))
    }

    /// Why a broker cannot start on stored queues that have its own id as another account's.
    pub(crate) fn clash(&self) -> String {
        format!(
            "it has queues of the account {} beside those of the broker's own, so that cannot be \
             the broker's own account; start it with the account that it had before",
            self.id
        )
    }
}

/// What a `QueueUrl` has in the place of an account, if anything, and its queue's name. Scheme and
/// host play no part, so that a URL made under one host name works under every other.
pub(crate) fn read_url(url: &str) -> Result<(Option<&str>, &str)> {
    if url.bytes().any(|byte| byte == b' ' || byte.is_ascii_control()) {
        return Err(invalid_address(url));
    }
    let Some((parent, name)) = url.trim_end_matches('/').rsplit_once('/') else {
        let is_bare_name = url.is_ascii() && !url.contains(':');
        return if is_bare_name { Ok((None, url)) } else { Err(invalid_address(url)) };
    };
    match parent.rsplit('/').next() {
        Some("queue") => Ok((None, name)),
        _ if parent.ends_with(":/") => Err(Error::no_such_queue()),
        owner if owner.is_some_and(is_number) => Ok((owner, name)),
        _ if parent.is_empty() || is_origin(parent) => Ok((None, name)),
        owner => Ok((owner, name)),
    }
}

fn invalid_address(address: &str) -> Error {
    Code::InvalidAddress.error(format!("The address {address} is not valid for this endpoint."))
}

pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn is_account(id: &str) -> bool {
    id.len() == 12 && is_number(id)
}

fn is_origin(url: &str) -> bool {
    url.split_once("://").is_some_and(|(_, host)| !host.contains('/'))
}

/// Whether this has the form of some queue's ARN, in any account.
pub(crate) fn is_queue_arn(arn: &str) -> bool {
    let parts: Vec<_> = arn.splitn(6, ':').collect();
    matches!(parts[..], ["arn", _, "sqs", _, _, name] if !name.is_empty()) && arn.len() <= 256
}
