//! The identities that the configuration file declares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::Identity;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::options::{Options, access_key};
use super::text;
use super::values::{AccountId, as_texts, its_text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct DeclaredIdentity {
    name: String,
    #[serde(default)]
    role: bool,
    account: Option<AccountId>,
    #[serde(alias = "access_key")]
    access_key: String,
    policy: Option<PathBuf>,
    #[serde(default)]
    tags: BTreeMap<String, toml::Value>,
}

/// An identity, and the key that its requests are signed with.
pub(crate) struct KeyHolder {
    pub(crate) name: String,
    pub(crate) identity: Identity,
    pub(crate) key: (String, String),
}

/// Policy files are in `folder`, unless their paths are absolute.
pub(crate) fn read(
    declared: &[DeclaredIdentity],
    folder: &Path,
    options: &Options,
) -> Result<Vec<KeyHolder>> {
    let mut key_ids: BTreeSet<_> = options.access_keys.iter().map(|(id, _)| id.clone()).collect();
    let mut names = BTreeSet::new();
    let mut read_one = |declared: &DeclaredIdentity| {
        let account = declared.account.map_or(options.account, |AccountId(id)| id);
        // IAM tells no names apart by their case.
        let is_new = names.insert((account, declared.role, declared.name.to_ascii_lowercase()));
        ensure!(is_new, "declared twice");
        let key = access_key(&declared.access_key).context("access-key: expected ID:SECRET")?;
        ensure!(
            key_ids.insert(key.0.clone()),
            "access-key: another identity or an administrator has its id"
        );
        let identity = declared.identity(folder)?.account(account);
        Ok(KeyHolder { name: declared.name.clone(), identity, key })
    };
    declared
        .iter()
        .map(|it| read_one(it).with_context(|| format!("identity {:?}", it.name)))
        .collect()
}

impl DeclaredIdentity {
    fn identity(&self, folder: &Path) -> Result<Identity> {
        let named = if self.role { Identity::role(&self.name) } else { Identity::user(&self.name) };
        let tag = |identity: Identity, (key, value)| identity.tag(key, value);
        let identity = as_texts(&self.tags).into_iter().fold(named.map_err(its_text)?, tag);
        let Some(file) = self.policy.as_ref().map(|path| folder.join(path)) else {
            return Ok(identity);
        };
        ensure!(
            !file.to_string_lossy().contains("\"Statement\""),
            "policy: give the name of a file that has the JSON"
        );
        text::read(&file, 1)
            .and_then(|json| identity.policy(&json).map_err(its_text))
            .with_context(|| format!("policy {}", file.display()))
    }
}
