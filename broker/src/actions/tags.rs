//! `TagQueue`, `UntagQueue` and `ListQueueTags`.

use serde::{Deserialize, Serialize};

use super::collections::{List, Pairs, items, not_empty, pairs};
use super::context::{Action, Context};
use super::lookup::Need;
use crate::error::{Result, required};
use crate::faults::Quota;
use crate::model::access::Tagging;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::tags::{self, Tags};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct TagQueue {
    pub(crate) queue_url: Option<String>,
    pub(crate) tags: Option<Pairs>,
}

impl Action for TagQueue {
    const NAME: ActionName = ActionName::TagQueue;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        context.check_rate(Quota::Tag)?;
        let added = not_empty(pairs(self.tags), "Tags")?;
        // First, since a policy's conditions go through each.
        let mut asked = Tags::new();
        tags::merge(&mut asked, added.clone(), context.named_by(self.queue_url.as_deref())?.name)?;
        let need = Need(Self::NAME, Tagging::Add(&asked));
        let queue = context.queue(self.queue_url.as_deref(), need).await?;
        let edit = |definition: &mut Definition, _| {
            tags::merge(&mut definition.tags, added, queue.name.bare())
        };
        context.backend().redefine(&queue, Box::new(edit)).await
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct UntagQueue {
    queue_url: Option<String>,
    tag_keys: Option<List<String>>,
}

impl Action for UntagQueue {
    const NAME: ActionName = ActionName::UntagQueue;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        context.check_rate(Quota::Untag)?;
        let keys = not_empty(items(self.tag_keys), "TagKeys")?;
        keys.iter().try_for_each(|key| tags::check_key_length(key))?;
        let need = Need(Self::NAME, Tagging::Remove(&keys));
        let queue = context.queue(self.queue_url.as_deref(), need).await?;
        let edit = |definition: &mut Definition, _| {
            definition.tags.retain(|key, _| !keys.contains(key));
            Ok(())
        };
        context.backend().redefine(&queue, Box::new(edit)).await
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListQueueTags {
    pub(crate) queue_url: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct TagList {
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub(crate) tags: Tags,
}

impl Action for ListQueueTags {
    const NAME: ActionName = ActionName::ListQueueTags;
    type Output = TagList;

    async fn run(self, context: &Context<'_>) -> Result<TagList> {
        context.check_rate(Quota::ListTags)?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        Ok(TagList { tags: queue.tags.clone() })
    }
}
