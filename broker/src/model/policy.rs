//! A queue's access policy. The broker keeps it within SQS's limits, but does not enforce it.

use serde_json::{Map, Value, json};

use crate::error::{Code, Error, Result};

const MAX_BYTES: usize = 8192;
const MAX_STATEMENTS: usize = 20;
const MAX_PRINCIPALS: usize = 50;
const MAX_CONDITIONS: usize = 10;
const MAX_ACTIONS_PER_STATEMENT: usize = 7;

/// The text of a JSON object. Two policies are equal if their content is.
#[derive(Clone, Debug)]
pub(crate) struct Policy(String);

/// One statement of `AddPermission`.
pub(crate) struct Grant<'a> {
    pub(crate) label: &'a str,
    pub(crate) accounts: &'a [String],
    pub(crate) actions: &'a [String],
}

impl Policy {
    pub(crate) fn parse(text: String) -> Result<Self> {
        at_most(MAX_BYTES, text.len(), "bytes")?;
        let document: Map<_, _> = serde_json::from_str(&text).map_err(|_| {
            Code::InvalidAttributeValue.error("Invalid value for the parameter Policy.")
        })?;
        let statements = one_or_many(document.get("Statement"));
        at_most(MAX_STATEMENTS, statements.len(), "Statements")?;
        let (mut principals, mut conditions) = (0, 0);
        for statement in statements {
            at_most(
                MAX_ACTIONS_PER_STATEMENT,
                one_or_many(statement.get("Action")).len(),
                "Actions",
            )?;
            let parts = |name| statement[name].as_object().into_iter().flat_map(Map::values);
            principals += parts("Principal").map(|ids| one_or_many(Some(ids)).len()).sum::<usize>();
            conditions +=
                parts("Condition").filter_map(Value::as_object).map(Map::len).sum::<usize>();
        }
        at_most(MAX_PRINCIPALS, principals, "Principals")?;
        at_most(MAX_CONDITIONS, conditions, "Conditions")?;
        Ok(Self(text))
    }

    /// A policy that was checked before it was stored.
    pub(crate) fn stored(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The policy of a queue, made if it has none, with one more statement.
    pub(crate) fn with_grant(current: Option<&Self>, arn: &str, grant: &Grant<'_>) -> Result<Self> {
        let mut document = current.map_or_else(
            || json!({"Version": "2008-10-17", "Id": format!("{arn}/SQSDefaultPolicy")}),
            Self::document,
        );
        let mut statements = take_statements(&mut document);
        if statements.iter().any(|statement| statement["Sid"] == grant.label) {
            return Err(Error::invalid_value("Label", grant.label, "Already exists."));
        }
        let principals = grant.accounts.iter().map(|id| format!("arn:aws:iam::{id}:root"));
        statements.push(json!({
            "Sid": grant.label,
            "Effect": "Allow",
            "Principal": {"AWS": bare_if_single(principals)},
            "Action": bare_if_single(grant.actions.iter().map(|action| format!("SQS:{action}"))),
            "Resource": arn,
        }));
        document["Statement"] = statements.into();
        let text = document.to_string();
        drop(document);
        Self::parse(text)
    }

    /// The policy of a queue without one statement, or none if that was its last.
    pub(crate) fn without_label(current: Option<&Self>, label: &str) -> Result<Option<Self>> {
        let mut document = current.map_or(Value::Null, Self::document);
        let mut statements = take_statements(&mut document);
        let index = statements
            .iter()
            .position(|statement| statement["Sid"] == label)
            .ok_or_else(|| Error::invalid_value("Label", label, "can't find label."))?;
        statements.remove(index);
        if statements.is_empty() {
            return Ok(None);
        }
        document["Statement"] = statements.into();
        Ok(Some(Self(document.to_string())))
    }

    fn document(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        // One tree at a time: each can take a hundred times its text.
        let in_key_order = |policy: &Self| {
            let mut document = policy.document();
            document.sort_all_objects();
            document.to_string()
        };
        self.0 == other.0 || in_key_order(self) == in_key_order(other)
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

fn at_most(limit: usize, found: usize, what: &str) -> Result<()> {
    if found > limit {
        let message = format!("{found} {what} were found, maximum allowed is {limit}.");
        return Err(Code::OverLimit.error(message));
    }
    Ok(())
}
