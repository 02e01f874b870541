//! Whom a queue policy's `Principal` or `NotPrincipal` lists.

use super::document::Json;
use crate::model::account::is_account;

/// Services and federated users are left out, since none ever calls this broker.
#[derive(Clone, Debug)]
pub(super) struct Principals(Vec<Listed>);

#[derive(Clone, Debug)]
enum Listed {
    Everyone,
    Account(Box<str>),
    User { account: Box<str>, name: Box<str> },
    Role { account: Box<str>, name: Box<str> },
    Session { account: Box<str>, role: Box<str>, name: Box<str> },
}

/// A caller, as far as a policy can name it. A role's session has the role's name.
#[derive(Clone, Copy)]
pub(super) struct Who<'a> {
    pub(super) account: &'a str,
    pub(super) name: &'a str,
    pub(super) is_role: bool,
}

/// How a list covers a caller.
#[derive(Clone, Copy, Default)]
pub(super) struct Cover {
    pub(super) account: bool,
    /// Its user or its role.
    pub(super) identity: bool,
    pub(super) session: bool,
}

impl Principals {
    pub(super) fn read(element: &Json) -> Result<Self, String> {
        if element.text() == Ok("*") {
            return Ok(Self(vec![Listed::Everyone]));
        }
        let mut listed = Vec::new();
        for (kind, names) in element.distinct_members()? {
            match &**kind {
                "AWS" => listed.extend(names.each(read_one)?.into_iter().flatten()),
                "Service" | "Federated" | "CanonicalUser" => drop(names.each(|_| Ok(()))?),
                _ => return Err(format!("{kind} is no kind of principal")),
            }
        }
        Ok(Self(listed))
    }

    pub(super) fn cover(&self, who: Who<'_>) -> Cover {
        let is = |account: &str, name: &str, is_role| {
            (account, name, is_role) == (who.account, who.name, who.is_role)
        };
        let mut cover = Cover::default();
        for listed in &self.0 {
            match listed {
                Listed::Everyone => (cover.account, cover.identity) = (true, true),
                Listed::Account(id) => cover.account |= **id == *who.account,
                Listed::User { account, name } => cover.identity |= is(account, name, false),
                Listed::Role { account, name } => cover.identity |= is(account, name, true),
                Listed::Session { account, role, name } => {
                    cover.session |= is(account, role, true) && name == role;
                }
            }
        }
        cover
    }
}

fn read_one(text: &str) -> Result<Option<Listed>, String> {
    let invalid = || format!("{text:?} is not *, an account, or the whole ARN of a user or role");
    let (service, account, resource) = match Vec::from_iter(text.splitn(6, ':'))[..] {
        ["*"] => return Ok(Some(Listed::Everyone)),
        [id] if is_account(id) => return Ok(Some(Listed::Account(id.into()))),
        // So AWS shows a user or role that has been deleted.
        [id] if id.starts_with("AIDA") || id.starts_with("AROA") => return Ok(None),
        ["arn", _, service, "", account, resource]
            if is_account(account) && !text.contains(['*', '?']) =>
        {
            (service, account.into(), resource)
        }
        _ => return Err(invalid()),
    };
    // A name is unique in its account, whatever its path is.
    Ok(Some(match (service, &Vec::from_iter(resource.split('/'))[..]) {
        ("iam", ["root"]) => Listed::Account(account),
        ("iam", &["user", .., name]) => Listed::User { account, name: name.into() },
        ("iam", &["role", .., name]) => Listed::Role { account, name: name.into() },
        ("sts", &["assumed-role", role, name]) => {
            Listed::Session { account, role: role.into(), name: name.into() }
        }
        ("sts", ["federated-user", _]) => return Ok(None),
        _ => return Err(invalid()),
    }))
}
