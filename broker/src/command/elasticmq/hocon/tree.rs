//! The settings as they are written, before substitutions.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Error, anyhow};

/// Each key with all its definitions, oldest first, since one may refer to those before it.
pub(in crate::command::elasticmq) type Keys = BTreeMap<String, Vec<Node>>;

pub(in crate::command::elasticmq) enum Node {
    Null,
    /// Numbers too, as they are written.
    Text(String),
    /// What stands between joined values, which counts only if they are text.
    Space(String),
    List(Vec<Node>),
    Section(Keys),
    Joined(Vec<Node>, Place),
    Substitution(Box<Substitution>),
}

pub(in crate::command::elasticmq) struct Substitution {
    pub(super) id: usize,
    /// From the top, through the section that its file was included in.
    pub(super) path: Vec<String>,
    /// Where in `path` the written part starts.
    pub(super) written_from: usize,
    pub(super) is_optional: bool,
    pub(super) place: Place,
}

#[derive(Clone)]
pub(in crate::command::elasticmq) struct Place {
    /// None in the first file, which the caller names.
    pub(super) included: Option<Rc<Path>>,
    pub(super) line: Option<usize>,
}

impl Place {
    pub(super) fn at(&self, line: usize) -> Self {
        Self { included: self.included.clone(), line: Some(line) }
    }

    pub(super) fn error(&self, what: impl Display) -> Error {
        let file = self.included.as_ref().map(|file| format!("{}: ", file.display()));
        let line = self.line.map(|line| format!("near line {line}: "));
        anyhow!("{}{}{what}", file.unwrap_or_default(), line.unwrap_or_default())
    }
}

/// The section that further keys under `key` go into.
pub(super) fn open<'a>(keys: &'a mut Keys, key: &str) -> &'a mut Keys {
    let definitions = keys.entry(key.to_owned()).or_default();
    if !matches!(definitions.last(), Some(Node::Section(_))) {
        definitions.push(Node::Section(Keys::new()));
    }
    match definitions.last_mut() {
        Some(Node::Section(section)) => section,
        _ => unreachable!("the last definition has just been made a section"),
    }
}
