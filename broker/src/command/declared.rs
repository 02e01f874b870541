//! The queues that the configuration file declares.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Broker, BrokerTransport, Forwards};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::values::{AccountId, as_texts, its_text};

const DEFAULT_MAX_RECEIVE_COUNT: u32 = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct DeclaredQueue {
    name: String,
    account: Option<AccountId>,
    #[serde(default)]
    attributes: BTreeMap<String, toml::Value>,
    #[serde(default)]
    tags: BTreeMap<String, toml::Value>,
    #[serde(alias = "dead_letter_queue")]
    dead_letter_queue: Option<String>,
    #[serde(alias = "max_receive_count")]
    max_receive_count: Option<u32>,
    #[serde(alias = "copy_to", alias = "copyTo")]
    copy_to: Option<String>,
    #[serde(alias = "move_to", alias = "moveTo")]
    move_to: Option<String>,
}

pub(crate) fn forwards(queues: &[DeclaredQueue], own_account: u64) -> Result<Forwards> {
    let mut forwards = Forwards::new();
    for queue in queues {
        ensure!(
            queue.account(own_account) == own_account
                || queue.copy_to.is_none() && queue.move_to.is_none(),
            "{}: copy-to and move-to are for queues of the broker's own account",
            queue.place()
        );
        let refuse = |error: crate::error::Error| anyhow!("{}: {}", queue.place(), error.message());
        if let Some(to) = &queue.copy_to {
            forwards = forwards.copy_to(&queue.name, to).map_err(refuse)?;
        }
        if let Some(to) = &queue.move_to {
            forwards = forwards.move_to(&queue.name, to).map_err(refuse)?;
        }
    }
    Ok(forwards)
}

/// Creates the queues, or brings stored ones up to date. Dead-letter queues are linked last, so
/// that the file can name them in any order.
pub(crate) async fn declare(
    queues: &[DeclaredQueue],
    own_account: u64,
    broker: &Broker,
) -> Result<()> {
    let mut names = BTreeSet::new();
    for queue in queues {
        let account = queue.account(own_account);
        ensure!(names.insert((account, &queue.name)), "{}: declared twice", queue.place());
        queue.create(&broker.transport_in(account)).await.with_context(|| queue.place())?;
    }
    for queue in queues {
        queue
            .link(&broker.transport_in(queue.account(own_account)))
            .await
            .with_context(|| queue.place())?;
        for (to, verb) in [(&queue.copy_to, "copied"), (&queue.move_to, "moved")] {
            if let Some(to) = to.as_ref().filter(|to| !names.contains(&(own_account, to))) {
                let place = queue.place();
                tracing::warn!("{place}: {to} is not declared; nothing is {verb} until it exists");
            }
        }
    }
    Ok(())
}

impl DeclaredQueue {
    fn account(&self, own: u64) -> u64 {
        self.account.map_or(own, |AccountId(id)| id)
    }

    fn place(&self) -> String {
        format!("queue {:?}", self.name)
    }

    async fn create(&self, sqs: &BrokerTransport) -> Result<()> {
        let mut attributes = as_texts(&self.attributes);
        attributes.remove("RedrivePolicy");
        if self.name.ends_with(".fifo") {
            attributes.entry("FifoQueue").or_insert("true".to_owned());
        }
        let create = json!({"QueueName": self.name, "Attributes": attributes});
        let mut created = sqs.request("CreateQueue", create.clone()).await;
        if created.as_ref().is_err_and(is_cooling_down) {
            tracing::warn!(
                "{} was just deleted; waiting up to a minute to create it",
                self.place()
            );
        }
        while created.as_ref().is_err_and(is_cooling_down) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            created = sqs.request("CreateQueue", create.clone()).await;
        }
        match created {
            Ok(_) => {}
            Err(error) if error.code() == "QueueAlreadyExists" => {
                self.set_attributes(json!(attributes), sqs).await.context("attributes")?;
            }
            Err(error) => return Err(its_text(error)),
        }
        if !self.tags.is_empty() {
            let tag = json!({"QueueUrl": self.name, "Tags": as_texts(&self.tags)});
            request(sqs, "TagQueue", tag).await.context("tags")?;
        }
        Ok(())
    }

    async fn link(&self, sqs: &BrokerTransport) -> Result<()> {
        let written_out = as_texts(&self.attributes).remove("RedrivePolicy");
        let (key, policy) = match (&self.dead_letter_queue, self.max_receive_count, written_out) {
            (None, None, None) => return Ok(()),
            (None, None, Some(policy)) => ("attributes", policy),
            (None, Some(_), _) => bail!("max-receive-count needs a dead-letter-queue"),
            (Some(_), _, Some(_)) => bail!("give dead-letter-queue or a RedrivePolicy, not both"),
            (Some(target), count, None) => {
                let ask = json!({"QueueUrl": target, "AttributeNames": ["QueueArn"]});
                let described = sqs.request("GetQueueAttributes", ask).await.map_err(|_| {
                    anyhow!("dead-letter-queue: no queue is named {target:?}; declare it too")
                })?;
                let policy = json!({
                    "deadLetterTargetArn": described["Attributes"]["QueueArn"],
                    "maxReceiveCount": count.unwrap_or(DEFAULT_MAX_RECEIVE_COUNT),
                });
                ("dead-letter-queue", policy.to_string())
            }
        };
        self.set_attributes(json!({"RedrivePolicy": policy}), sqs).await.context(key)
    }

    async fn set_attributes(&self, attributes: Value, sqs: &BrokerTransport) -> Result<()> {
        let set = json!({"QueueUrl": self.name, "Attributes": attributes});
        request(sqs, "SetQueueAttributes", set).await
    }
}

fn is_cooling_down(error: &crate::error::Error) -> bool {
    error.code().ends_with("QueueDeletedRecently")
}

async fn request(sqs: &BrokerTransport, action: &str, parameters: Value) -> Result<()> {
    sqs.request(action, parameters).await.map(drop).map_err(its_text)
}
