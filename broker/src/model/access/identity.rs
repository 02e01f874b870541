//! Those who make requests.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::grammar::{Kind, Rules};
use super::principals::Who;
use crate::error::{Error, Result};
use crate::model::account::Account;
use crate::model::tags::Tags;

/// An IAM user or role, which may do only what its policies and the queue's allow.
///
/// ```
/// use sqs_broker::{Broker, Identity};
/// use sqs_rpc_core::Transport;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), sqs_broker::Error> {
/// let policy = r#"{"Statement": {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "*"}}"#;
/// let checkout = Identity::role("checkout")?.policy(policy)?;
///
/// let refused = Broker::new().transport_as(&checkout).list_queues("", None).await.unwrap_err();
/// assert!(refused.to_string().contains("not authorized to perform: sqs:listqueues"));
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Identity {{ name: {name:?}, account: {account:?}, .. }}")]
#[must_use]
pub struct Identity {
    pub(super) name: String,
    pub(super) is_role: bool,
    account: Option<u64>,
    pub(super) rules: Rules,
    pub(super) tags: Tags,
}

impl Identity {
    /// The user `arn:aws:iam::ACCOUNT:user/NAME`, with no policy yet.
    ///
    /// # Errors
    /// If IAM would not take the name.
    pub fn user(name: &str) -> Result<Self, Error> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_legal) {
            return Err(Error::invalid(
                "a name is 1 to 64 letters, digits and characters of +=,.@_-",
            ));
        }
        let (account, rules, tags) = Default::default();
        Ok(Self { name: name.to_owned(), is_role: false, account, rules, tags })
    }

    /// A session of the role `arn:aws:iam::ACCOUNT:role/NAME`. The session has that name too.
    ///
    /// # Errors
    /// As for [`user`](Self::user).
    pub fn role(name: &str) -> Result<Self, Error> {
        Ok(Self { is_role: true, ..Self::user(name)? })
    }

    /// Its account, padded to twelve digits. The default is the broker's own.
    pub fn account(self, account: u64) -> Self {
        Self { account: Some(account), ..self }
    }

    /// Adds a policy, as it would be given to IAM.
    ///
    /// # Errors
    /// If it has a mistake, or an element or operator that the broker does not know.
    pub fn policy(mut self, json: &str) -> Result<Self, Error> {
        self.rules.0.extend(Rules::read(json, Kind::Identity).map_err(Error::invalid)?.0);
        Ok(self)
    }

    /// Adds a tag, which policies read as `aws:PrincipalTag/KEY`.
    pub fn tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }
}

/// Whom a request is from.
#[derive(Debug)]
pub(crate) enum Caller {
    /// No policy binds it. It makes and lists queues in this account.
    Administrator(String),
    Identity(Box<Principal>),
}

/// An identity in a broker.
#[derive(Debug)]
pub(crate) struct Principal {
    pub(super) identity: Identity,
    pub(crate) account: String,
    /// That of the user or the role.
    pub(super) arn: String,
    /// That of the user or the session.
    pub(super) caller_arn: String,
    /// In AWS's form. It follows from the account and the name, so it is the same on every node and run.
    pub(crate) sender_id: Arc<str>,
}

impl Caller {
    /// From now on, `home` knows of its account.
    pub(crate) fn of(identity: &Identity, home: &Account) -> Self {
        let account = identity.account.map_or_else(|| home.id.clone(), |id| home.add(id));
        let (Identity { name, is_role, .. }, partition) = (identity, home.partition);
        let (kind, prefix) = if *is_role { ("role", "AROA") } else { ("user", "AIDA") };
        let arn = format!("arn:{partition}:iam::{account}:{kind}/{name}");
        let hash = const_hex::encode_upper(Sha256::digest(format!("{account}:{kind}/{name}")));
        let id = format!("{prefix}{hash:.17}");
        let (caller_arn, sender_id) = match is_role {
            true => (
                format!("arn:{partition}:sts::{account}:assumed-role/{name}/{name}"),
                format!("{id}:{name}").into(),
            ),
            false => (arn.clone(), id.into()),
        };
        let identity = identity.clone();
        Self::Identity(Box::new(Principal { identity, account, arn, caller_arn, sender_id }))
    }

    pub(crate) fn account(&self) -> &str {
        match self {
            Self::Administrator(account) => account,
            Self::Identity(principal) => &principal.account,
        }
    }

    /// `None` for an administrator.
    pub(crate) fn principal(&self) -> Option<&Principal> {
        match self {
            Self::Administrator(_) => None,
            Self::Identity(principal) => Some(principal),
        }
    }
}

impl Principal {
    pub(super) fn who(&self) -> Who<'_> {
        Who { account: &self.account, name: &self.identity.name, is_role: self.identity.is_role }
    }
}
