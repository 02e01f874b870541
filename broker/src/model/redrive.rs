//! The two policies that tie a queue to its dead-letter queue.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::{Code, Error, Result};
use crate::model::account::{Account, is_queue_arn};
use crate::model::name::QueueName;

const MAX_SOURCE_ARNS: usize = 10;

/// Several times the longest policy. As a tree, a document can take a hundred times its length.
const MAX_BYTES: usize = 4096;

fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(Some(text).filter(|text| text.len() <= MAX_BYTES)?).ok()
}

/// Where a queue's messages go once they have been received too often.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RedrivePolicy {
    pub(crate) target: QueueName,
    pub(crate) max_receive_count: u32,
}

impl RedrivePolicy {
    /// The queue that a policy names, if any, so that it can be looked up before [`parse`](Self::parse).
    pub(crate) fn target_in(text: &str, account: &Account) -> Option<QueueName> {
        let document: Map<_, _> = read(text)?;
        account.queue_in_arn(document.get("deadLetterTargetArn")?.as_str()?)
    }

    /// Reads the policy of the queue `source`. `find` gives the allow policy of a queue that exists.
    pub(crate) fn parse(
        text: &str,
        source: &QueueName,
        account: &Account,
        find: impl FnOnce(&QueueName) -> Option<Option<AllowPolicy>>,
    ) -> Result<Self> {
        let refuse = |reason: &dyn Display| Error::invalid_value("RedrivePolicy", text, reason);
        let document: Map<_, _> =
            read(text).ok_or_else(|| refuse(&"Redrive policy is not a valid JSON map."))?;
        let member = |key: &str| match document.get(key) {
            Some(Value::String(text)) => Ok(text.clone()),
            Some(other) => Ok(other.to_string()),
            None => Err(refuse(&format_args!(
                "Redrive policy does not contain mandatory attribute: {key}."
            ))),
        };
        let (arn, count) = (member("deadLetterTargetArn")?, member("maxReceiveCount")?);

        let Ok(max_receive_count @ 1..=1000) = count.parse() else {
            return Err(refuse(&format_args!(
                "Invalid value for maxReceiveCount: {count}, valid values are from 1 to 1000 \
                 both inclusive."
            )));
        };
        if !is_queue_arn(&arn) {
            return Err(refuse(&"Invalid value for deadLetterTargetArn."));
        }
        let hinted = |reason: &str| refuse(&reason).with_hint(&account.hint_on(&arn));
        if !account.is_in_region(&arn) {
            return Err(hinted("Dead-letter target must be in same region as the source."));
        }
        if arn.split(':').nth(4) != Some(account.owner(source)) {
            return Err(hinted("Dead-letter target owner should be same as the source."));
        }
        let (allow_policy, target) = account
            .queue_in_arn(&arn)
            .and_then(|target| Some((find(&target)?, target)))
            .ok_or_else(|| hinted("Dead letter target does not exist."))?;
        if target.is_fifo() != source.is_fifo() {
            return Err(refuse(&"Dead-letter queue must be same type of queue as the source.."));
        }
        if allow_policy.is_some_and(|policy| !policy.allows(&account.arn(source))) {
            return Err(Error::invalid_value(
                "RedrivePolicy",
                format_args!(
                    "RedrivePolicy(maxReceiveCount={max_receive_count}, deadLetterTargetArn={arn})"
                ),
                "The value for the dead-letter queue's RedriveAllowPolicy attribute prevents you \
                 from completing this request.",
            ));
        }
        Ok(Self { target, max_receive_count })
    }

    pub(crate) fn to_json(&self, account: &Account) -> String {
        let arn = account.arn(&self.target);
        json!({"deadLetterTargetArn": arn, "maxReceiveCount": self.max_receive_count}).to_string()
    }
}

/// Which queues may name this one as their dead-letter queue.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AllowPolicy {
    AllowAll,
    DenyAll,
    ByQueue(Vec<String>),
}

impl AllowPolicy {
    pub(crate) fn parse(text: &str, account: &Account) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Document {
            redrive_permission: String,
            source_queue_arns: Option<Vec<String>>,
        }

        const REFUSAL: &str = "Amazon SQS can't create the redrive allow policy";
        let refuse = |reason| {
            Error::invalid_value("RedriveAllowPolicy", text, format_args!("{REFUSAL}. {reason}"))
        };
        let unsupported = || {
            Code::InvalidAttributeValue.error(format!(
                "Invalid value for the parameter RedriveAllowPolicy. Reason: {REFUSAL}, as it’s in \
                 an unsupported format."
            ))
        };
        let document: Document = read(text).ok_or_else(unsupported)?;
        let arns = document.source_queue_arns.unwrap_or_default();
        Err(match (document.redrive_permission.as_str(), arns.len()) {
            ("allowAll", 0) => return Ok(Self::AllowAll),
            ("denyAll", 0) => return Ok(Self::DenyAll),
            ("allowAll" | "denyAll", _) => refuse(
                "To specify one or more source queue ARNs, you must set redrivePermission to byQueue.",
            ),
            ("byQueue", 0) => refuse(
                "When you specify the byQueue permission type, you must also specify one or more \
                 sourceQueueArns values.",
            ),
            ("byQueue", count) if count > MAX_SOURCE_ARNS => {
                refuse("The maximum number of source queue ARNs you can specify is 10.")
            }
            ("byQueue", _) if arns.iter().all(|arn| is_queue_arn(arn)) => {
                let Some(far) = arns.iter().find(|arn| !account.is_in_region(arn)) else {
                    return Ok(Self::ByQueue(arns));
                };
                refuse("All source queue ARNs must be in the same region as the current SQS queue.")
                    .with_hint(&account.hint_on(far))
            }
            _ => unsupported(),
        })
    }

    pub(super) fn allows(&self, source_arn: &str) -> bool {
        match self {
            Self::AllowAll => true,
            Self::DenyAll => false,
            Self::ByQueue(arns) => arns.iter().any(|arn| arn == source_arn),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        match self {
            Self::AllowAll => json!({"redrivePermission": "allowAll"}),
            Self::DenyAll => json!({"redrivePermission": "denyAll"}),
            Self::ByQueue(arns) => json!({"redrivePermission": "byQueue", "sourceQueueArns": arns}),
        }
        .to_string()
    }
}
