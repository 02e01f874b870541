//! The broker's one account and region, and the URLs and ARNs of its queues.

use crate::error::{Code, Error, Result};
use crate::model::name::QueueName;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) id: String,
    pub(crate) region: String,
    /// Stands in for the IAM id of every sender, since the broker knows no users.
    pub(crate) sender_id: String,
    arn_prefix: String,
    takes_any_id: bool,
}

impl Account {
    pub(crate) fn new(id: u64, region: &str, takes_any_id: bool) -> Self {
        let partition = match region {
            _ if region.starts_with("cn-") => "aws-cn",
            _ if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        };
        let id = format!("{id:012}");
        Self {
            sender_id: format!("AIDA{id}LOCAL"),
            arn_prefix: format!("arn:{partition}:sqs:{region}:{id}:"),
            id,
            region: region.to_owned(),
            takes_any_id,
        }
    }

    pub(crate) fn url(&self, origin: &str, name: &QueueName) -> String {
        format!("{origin}/{}/{name}", self.id)
    }

    pub(crate) fn arn(&self, name: &QueueName) -> String {
        format!("{}{name}", self.arn_prefix)
    }

    /// The queue name in an ARN, if the ARN is of this account and region.
    pub(crate) fn name_in_arn<'a>(&self, arn: &'a str) -> Option<&'a str> {
        arn.strip_prefix(&self.arn_prefix)
    }

    pub(crate) fn is_in_region(&self, arn: &str) -> bool {
        arn.split(':').nth(3) == Some(&self.region)
    }

    /// What to change if an ARN is of another region or account.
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
            _ if id == own || !is_number(id) => String::new(),
            12 => format!(
                " This broker's account is {own}; start it with --account {id} to change that."
            ),
            digits => format!(
                " An account id has 12 digits, and this one has {digits}. This broker's account is {own}."
            ),
        }
    }

    /// Whether `id` names this account, or counts as doing so.
    pub(crate) fn is_named_by(&self, id: &str) -> bool {
        id == self.id || self.takes_any_id && is_number(id)
    }

    /// The queue name in a `QueueUrl`. Scheme and host play no part, so that a URL made under
    /// one host name works under every other.
    pub(crate) fn name_in_url<'a>(&self, url: &'a str, origin: &str) -> Result<&'a str> {
        let invalid = |address: &str| {
            Code::InvalidAddress
                .error(format!("The address {address} is not valid for this endpoint."))
        };
        if url.bytes().any(|byte| byte == b' ' || byte.is_ascii_control()) {
            return Err(invalid(url));
        }
        let Some((parent, name)) = url.trim_end_matches('/').rsplit_once('/') else {
            let is_bare_name = url.is_ascii() && !url.contains(':');
            return if is_bare_name { Ok(url) } else { Err(invalid(url)) };
        };
        match parent.rsplit('/').next() {
            Some(owner) if self.is_named_by(owner) || owner == "queue" => Ok(name),
            _ if parent.ends_with(":/") => Err(Error::no_such_queue()),
            _ if parent.is_empty() || is_origin(parent) => Ok(name),
            owner => {
                let hint = self.hint_on_account(owner.unwrap_or_default());
                Err(invalid(&format!("{origin}/")).with_hint(&hint))
            }
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_origin(url: &str) -> bool {
    url.split_once("://").is_some_and(|(_, host)| !host.contains('/'))
}

/// Whether this has the form of some queue's ARN, in any account.
pub(crate) fn is_queue_arn(arn: &str) -> bool {
    let parts: Vec<_> = arn.splitn(6, ':').collect();
    matches!(parts[..], ["arn", _, "sqs", _, _, name] if !name.is_empty()) && arn.len() <= 256
}
