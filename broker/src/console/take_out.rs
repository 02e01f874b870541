//! Deleting or redriving chosen messages, for which SQS has no action.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::chosen::{Chosen, look_up, queue_at};
use crate::actions::Context;
use crate::error::{Code, Error, Result};
use crate::model::account::{is_queue_arn, read_url};
use crate::model::definition::Definition;
use crate::model::message::{Accepted, Phase};
use crate::model::name::QueueName;
use crate::model::receipt::Key;

/// One message, even if it is in flight: the operator has seen its state.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TakeOut {
    name: String,
    key: Key,
    id: Uuid,
    destination: Option<String>,
}

impl TakeOut {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Outcome> {
        let Self { name, key, id, destination } = self;
        let one = TakeOutMany { name, messages: vec![Chosen { key, id }], destination };
        let outcome = one.take(context, |_| true).await?;
        if outcome.taken == 0 { Err(message_gone()) } else { Ok(outcome) }
    }
}

/// Several messages, oldest first, but for those that are in flight.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TakeOutMany {
    name: String,
    messages: Vec<Chosen>,
    /// A queue's name, ARN or URL. With none, the messages are deleted.
    destination: Option<String>,
}

/// Messages that are counted in neither had left the queue.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    taken: usize,
    in_flight: usize,
}

impl TakeOutMany {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Outcome> {
        self.take(context, |phase| phase != Phase::InFlight).await
    }

    async fn take(self, context: &Context<'_>, may_take: fn(Phase) -> bool) -> Result<Outcome> {
        let backend = &*context.node.backend;
        backend.ready().await?;
        let queue = queue_at(context.node, &self.name).await?;
        let destination = match &self.destination {
            Some(given) => Some(find_destination(given, &queue.name, context).await?),
            None => None,
        };
        let found = look_up(backend, &queue, self.messages, |key, it| {
            (Accepted { id: it.id, key }, it.progress.phase, it.group().is_some())
        })
        .await?;
        if destination.as_ref().is_some_and(|to| to.name.is_fifo())
            && let Some((message, ..)) = found.iter().find(|(.., has_group)| !has_group)
        {
            return Err(Error::invalid(format!(
                "A FIFO queue needs a group, and message {} has none.",
                message.id
            )));
        }
        let mut outcome = Outcome::default();
        for (message, phase, _) in found {
            if !may_take(phase) {
                outcome.in_flight += 1;
            } else if backend.take_out(&queue, message, destination.as_deref()).await? {
                outcome.taken += 1;
            }
        }
        backend.sync().await.map(|()| outcome)
    }
}

/// A bare name is one in the account of `source`.
async fn find_destination(
    given: &str,
    source: &QueueName,
    context: &Context<'_>,
) -> Result<Arc<Definition>> {
    let account = &context.node.account;
    let (name, missing) = if is_queue_arn(given) {
        (
            account.queue_in_arn(given),
            format!("No queue has the ARN {given}.{}", account.hint_on(given)),
        )
    } else {
        let (owner, name) = if given.contains('/') { read_url(given)? } else { (None, given) };
        let owner = owner.unwrap_or(account.owner(source));
        if owner != account.owner(source) && !account.knows(owner) {
            return Err(account.unknown(owner, context.origin));
        }
        (account.queue(owner, name), format!("No queue is named {name}."))
    };
    let found = match name {
        Some(name) => context.node.backend.find(&name).await?,
        None => None,
    };
    let found = found.ok_or_else(|| Code::ResourceNotFound.error(missing))?;
    source.check_same_account(&found.name).map(|()| found)
}

pub(super) fn message_gone() -> Error {
    Code::ResourceNotFound.error("The message has left the queue.")
}
