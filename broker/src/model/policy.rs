//! A queue's access policy. It is kept as text, within SQS's limits.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};

use super::access::{Kind, Rules};
use super::account::is_account;
use super::action::ActionName;
use crate::error::{Code, Error, Result};

const OLDEST_VERSION: &str = "2008-10-17";
const MAX_BYTES: usize = 8192;
const MAX_STATEMENTS: usize = 20;
const MAX_PRINCIPALS: usize = 50;
const MAX_CONDITIONS: usize = 10;
const MAX_ACTIONS_PER_STATEMENT: usize = 7;

/// The text of a JSON object. Two policies are equal if their content is, their `Sid`s aside.
#[derive(Clone, Debug)]
pub(crate) struct Policy(Arc<(String, OnceLock<Rules>)>);

/// One statement of `AddPermission`.
pub(crate) struct Grant<'a> {
    pub(crate) label: &'a str,
    pub(crate) accounts: &'a [String],
    pub(crate) actions: &'a [String],
}

impl Policy {
    /// Checks a policy, and gives it as SQS reads it back.
    pub(crate) fn parse(text: String) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Code::OverLimit.error("Submitted policy is over max allowed size."));
        }
        let invalid =
            || Code::InvalidAttributeValue.error("Invalid value for the parameter Policy.");
        let mut document =
            serde_json::from_str(&text).ok().filter(Value::is_object).ok_or_else(invalid)?;
        let is_changed = normalise(&mut document);
        let statements = one_or_many(document.get("Statement"));
        at_most(MAX_STATEMENTS, statements.len(), "statements", "the submitted policy")?;
        statements.iter().try_for_each(check_statement)?;
        Rules::read(&text, Kind::Queue)
            .map_err(|cause| invalid().with_hint(&format!(" Cause: {cause:.1000}.")))?;
        Ok(Self::stored(if is_changed { document.to_string() } else { text }))
    }

    /// A policy that was checked before it was stored.
    pub(crate) fn stored(text: String) -> Self {
        Self(Arc::new((text, OnceLock::new())))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0.0
    }

    /// They are read when an identity first asks, so a broker with none never does.
    pub(crate) fn rules(&self) -> &Rules {
        self.0.1.get_or_init(|| Rules::stored(self.as_str()))
    }

    /// The policy of a queue, made if it has none, with one more statement.
    pub(crate) fn with_grant(current: Option<&Self>, arn: &str, grant: &Grant<'_>) -> Result<Self> {
        let mut document = current.map_or_else(
            || json!({"Version": OLDEST_VERSION, "Id": format!("{arn}/SQSDefaultPolicy")}),
            Self::document,
        );
        let mut statements = take_statements(&mut document);
        if statements.iter().any(|statement| statement["Sid"] == grant.label) {
            return Err(Error::invalid_value("Label", grant.label, "Already exists."));
        }
        for (limit, found, what) in [
            (MAX_ACTIONS_PER_STATEMENT, grant.actions.len(), "Actions"),
            (MAX_STATEMENTS, statements.len() + 1, "Statements"),
        ] {
            if found > limit {
                return Err(Code::OverLimit
                    .error(format!("{found} {what} were found, maximum allowed is {limit}. ")));
            }
        }
        let principals = grant.accounts.iter().map(|id| root_of(id));
        statements.push(json!({
            "Sid": grant.label,
            "Effect": "Allow",
            "Principal": {"AWS": bare_if_single(principals)},
            "Action": bare_if_single(grant.actions.iter().map(|action| format!("SQS:{action}"))),
            "Resource": arn,
        }));
        // Only the new one, since the others may have been stored under looser rules.
        statements.last().map(check_statement).transpose()?;
        document["Statement"] = statements.into();
        match document.to_string() {
            text if text.len() > MAX_BYTES => Self::parse(text),
            text => Ok(Self::stored(text)),
        }
    }

    /// The policy of a queue without one statement, or none if that was its last.
    pub(crate) fn without_label(current: Option<&Self>, label: &str) -> Result<Option<Self>> {
        let mut document = current.map_or(Value::Null, Self::document);
        let mut statements = take_statements(&mut document);
        let reason = if current.is_some() {
            "can't find label on existing policy."
        } else {
            "can't find label."
        };
        let index = statements
            .iter()
            .position(|statement| statement["Sid"] == label)
            .ok_or_else(|| Error::invalid_value("Label", label, reason))?;
        statements.remove(index);
        if statements.is_empty() {
            return Ok(None);
        }
        document["Statement"] = statements.into();
        Ok(Some(Self::stored(document.to_string())))
    }

    fn document(&self) -> Value {
        serde_json::from_str(self.as_str()).unwrap_or_default()
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        // One tree at a time: each can take a hundred times its text.
        let in_key_order = |policy: &Self| {
            let mut document = policy.document();
            normalise(&mut document);
            for statement in statements_mut(&mut document) {
                statement.as_object_mut().map(|members| members.remove("Sid"));
            }
            document.sort_all_objects();
            document.to_string()
        };
        self.as_str() == other.as_str() || in_key_order(self) == in_key_order(other)
    }
}

fn take_statements(document: &mut Value) -> Vec<Value> {
    match document.get_mut("Statement").map(Value::take) {
        Some(Value::Array(statements)) => statements,
        other => Vec::from_iter(other),
    }
}

fn one_or_many(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) => items,
        Some(item) => std::slice::from_ref(item),
        None => &[],
    }
}

fn bare_if_single(items: impl Iterator<Item = String>) -> Value {
    match <[String; 1]>::try_from(items.collect::<Vec<_>>()) {
        Ok([single]) => single.into(),
        Err(several) => several.into(),
    }
}

fn statements_mut(document: &mut Value) -> &mut [Value] {
    match document.get_mut("Statement") {
        Some(Value::Array(statements)) => statements,
        other => other.map_or(&mut [], std::slice::from_mut),
    }
}

fn root_of(account: &str) -> String {
    format!("arn:aws:iam::{account}:root")
}

/// Adds the version, spells out bare accounts and drops repeated principals. Says whether it had to.
fn normalise(document: &mut Value) -> bool {
    let mut is_changed = false;
    if let Some(members) = document.as_object_mut().filter(|it| !it.contains_key("Version")) {
        members.insert("Version".to_owned(), OLDEST_VERSION.into());
        is_changed = true;
    }
    for statement in statements_mut(document) {
        for place in ["/Principal/AWS", "/NotPrincipal/AWS"] {
            let Some(given) = statement.pointer_mut(place) else { continue };
            let mut distinct = Vec::new();
            for id in one_or_many(Some(given)) {
                let id = id
                    .as_str()
                    .filter(|id| is_account(id))
                    .map_or(id.clone(), |it| root_of(it).into());
                if !distinct.contains(&id) {
                    distinct.push(id);
                }
            }
            if distinct != one_or_many(Some(given)) {
                *given = if distinct.len() == 1 { distinct.remove(0) } else { distinct.into() };
                is_changed = true;
            }
        }
    }
    is_changed
}

fn check_statement(statement: &Value) -> Result<()> {
    const PLACE: &str = "a statement from the submitted policy";
    let actions = one_or_many(statement.get("Action").or(statement.get("NotAction")));
    at_most(MAX_ACTIONS_PER_STATEMENT, actions.len(), "actions", PLACE)?;
    if let Some(action) = actions.iter().find(|it| !it.as_str().is_some_and(is_right)) {
        let name = action.as_str().map_or_else(|| action.to_string(), str::to_owned);
        let reason = "Please refer to the appropriate WSDL for a list of valid actions.";
        return Err(Error::invalid_value("ActionName", name, reason));
    }
    let parts = |name| statement[name].as_object().into_iter().flat_map(Map::values);
    let conditions = parts("Condition").filter_map(Value::as_object).map(Map::len).sum();
    at_most(MAX_CONDITIONS, conditions, "conditions", PLACE)?;
    let principals = parts("Principal").map(|ids| one_or_many(Some(ids)).len()).sum();
    at_most(MAX_PRINCIPALS, principals, "principals", PLACE).map_err(|error| {
        Code::InvalidAttributeValue
            .error(format!("Invalid value for the parameter {}.", error.message()))
    })
}

fn is_right(action: &str) -> bool {
    let is_named = |name: &str| {
        let mut rights = ActionName::ALL.iter().filter(|it| it.right() == **it);
        name == "*" || rights.any(|it| it.as_str().eq_ignore_ascii_case(name))
    };
    action
        .split_once(':')
        .is_some_and(|(service, name)| service.eq_ignore_ascii_case("sqs") && is_named(name))
}

fn at_most(limit: usize, found: usize, what: &str, place: &str) -> Result<()> {
    if found > limit {
        let message = format!("{found} {what} were found in {place}, max allowed is {limit}");
        return Err(Code::OverLimit.error(message));
    }
    Ok(())
}

/// `CreateQueue` gives two of a policy's limits another code than `SetQueueAttributes` does.
pub(crate) fn as_for_new_queue(mut error: Error) -> Error {
    let counted = error.message().split(' ').nth(1);
    if error.code == Code::OverLimit && matches!(counted, Some("statements" | "conditions")) {
        error.code = Code::InvalidParameterValue;
    }
    error
}
