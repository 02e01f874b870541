//! `GetQueueAttributes` and `SetQueueAttributes`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::collections::{List, Pairs, items, not_empty, pairs};
use super::context::{Action, Context};
use crate::error::{Result, required};
use crate::model::action::ActionName;
use crate::model::counts::Counts;
use crate::model::definition::Definition;
use crate::model::name::QueueName;
use crate::model::redrive::RedrivePolicy;
use crate::model::settings::{Changes, unknown_attribute};
use crate::model::time::Timestamp;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct GetQueueAttributes {
    pub(crate) queue_url: Option<String>,
    pub(crate) attribute_names: Option<List<String>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Described {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) attributes: BTreeMap<String, String>,
}

impl Action for GetQueueAttributes {
    const NAME: ActionName = ActionName::GetQueueAttributes;
    type Output = Described;

    async fn run(self, context: &Context<'_>) -> Result<Described> {
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        let known = describe(&queue, context.backend().count(&queue).await?, context);
        let asked = items(self.attribute_names);
        let is_known =
            |asked: &String| asked == "All" || known.iter().any(|(name, _)| name == asked);
        if let Some(name) = asked.iter().find(|asked| !is_known(asked)) {
            return Err(unknown_attribute(name));
        }
        let attributes = (known.into_iter())
            .filter(|(name, _)| asked.iter().any(|asked| asked == "All" || asked == name))
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect();
        Ok(Described { attributes })
    }
}

/// Every attribute by name, with its value if it shows on this queue.
fn describe(
    definition: &Definition,
    counts: Counts,
    context: &Context<'_>,
) -> Vec<(&'static str, Option<String>)> {
    let (account, faults) = (&context.node.account, &context.node.faults);
    let counts = faults.counts(definition.id, counts);
    let shown = |time: Timestamp| (time + faults.clock_skew()).whole_seconds().to_string();
    let read_only = [
        ("QueueArn", account.arn(&definition.name)),
        ("CreatedTimestamp", shown(definition.created_at)),
        ("LastModifiedTimestamp", shown(definition.modified_at)),
        ("ApproximateNumberOfMessages", counts.visible.to_string()),
        ("ApproximateNumberOfMessagesNotVisible", counts.in_flight.to_string()),
        ("ApproximateNumberOfMessagesDelayed", counts.delayed.to_string()),
    ];
    let is_foreign = (context.caller.principal())
        .is_some_and(|caller| caller.account != account.owner(&definition.name));
    let writable = (definition.settings.describe(definition.name.is_fifo(), account).into_iter())
        .map(|(name, value)| (name, value.filter(|_| !(is_foreign && name == "Policy"))));
    read_only.into_iter().map(|(name, value)| (name, Some(value))).chain(writable).collect()
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SetQueueAttributes {
    queue_url: Option<String>,
    attributes: Option<Pairs>,
}

impl Action for SetQueueAttributes {
    const NAME: ActionName = ActionName::SetQueueAttributes;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let attributes = not_empty(pairs(self.attributes), "Attribute.Name")?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        let changes = parse_changes(attributes, &queue.name, false, context).await?;
        let edit = |definition: &mut Definition, now| {
            definition.set_settings(definition.settings.with(&changes)?, now);
            Ok(())
        };
        context.backend().redefine(&queue, Box::new(edit)).await
    }
}

/// Reads attributes for a queue, with a look at the dead-letter queue that they name.
pub(super) async fn parse_changes(
    attributes: Vec<(String, String)>,
    queue: &QueueName,
    skips_unknown: bool,
    context: &Context<'_>,
) -> Result<Changes> {
    // Of one name, the last counts. Each of the others could cost a document and a look-up.
    let mut names = BTreeSet::new();
    let lasts = attributes.into_iter().rev().filter(|(name, _)| names.insert(name.clone()));
    let mut attributes: Vec<_> = lasts.collect();
    attributes.reverse();

    let (account, mut targets) = (&context.node.account, Vec::new());
    for (name, value) in &attributes {
        if name == "RedrivePolicy"
            && let Some(target) = RedrivePolicy::target_in(value, account)
        {
            targets.extend(context.backend().find(&target).await?);
        }
    }
    Changes::parse(attributes, queue, account, skips_unknown, |text| {
        RedrivePolicy::parse(text, queue, account, |name| {
            let target = targets.iter().find(|target| target.name == *name)?;
            Some(target.settings.redrive_allow.clone())
        })
    })
}
