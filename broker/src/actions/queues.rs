//! Creating, finding, listing, purging and deleting queues.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use super::attributes::parse_changes;
use super::collections::{Pairs, pairs};
use super::context::{Action, Context};
use super::lookup::Need;
use super::range::in_range;
use crate::error::{Code, Error, Result, required};
use crate::model::access::Tagging;
use crate::model::action::ActionName;
use crate::model::name::QueueName;
use crate::model::policy;
use crate::model::tags::{self, Tags};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct CreateQueue {
    pub(crate) queue_name: Option<String>,
    pub(crate) attributes: Option<Pairs>,
    #[serde(rename = "tags", alias = "Tags")]
    pub(crate) tags: Option<Pairs>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Located {
    pub(crate) queue_url: String,
}

impl Action for CreateQueue {
    const NAME: ActionName = ActionName::CreateQueue;
    type Output = Located;

    async fn run(self, context: &Context<'_>) -> Result<Located> {
        let name = required(self.queue_name, "QueueName")?;
        let attributes = pairs(self.attributes);
        let fifo = (attributes.iter())
            .any(|(name, value)| name == "FifoQueue" && value.eq_ignore_ascii_case("true"));
        let account = context.node.account.unless_own(context.caller.account());
        let name = QueueName::new(&name, fifo)?.in_account(account);
        let mut tags = Tags::new();
        tags::merge(&mut tags, pairs(self.tags), name.bare())?;
        context.allow_by_identity(Need(Self::NAME, Tagging::Add(&tags)), name.bare())?;
        if !tags.is_empty() {
            context
                .allow_by_identity(Need(ActionName::TagQueue, Tagging::Add(&tags)), name.bare())?;
        }
        let changes = parse_changes(attributes, &name, context.is_lenient, context).await;
        let changes = changes.map_err(policy::as_for_new_queue)?;
        // Beforehand, or another request could see it for a moment.
        if context.backend().find(&name).await?.is_none() {
            context.node.faults.hide_new_queue(&name);
        }
        let queue = context.backend().create(name, &changes, tags).await?;
        Ok(Located { queue_url: context.url(&queue.name) })
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct GetQueueUrl {
    #[serde(rename = "QueueName")]
    pub(crate) queue_name: Option<String>,
    #[serde(rename = "QueueOwnerAWSAccountId")]
    pub(crate) owner: Option<String>,
}

impl Action for GetQueueUrl {
    const NAME: ActionName = ActionName::GetQueueUrl;
    type Output = Located;

    async fn run(self, context: &Context<'_>) -> Result<Located> {
        let name = required(self.queue_name, "QueueName")?;
        let named = context.named(self.owner.as_deref().filter(|id| !id.is_empty()), &name);
        match context.find_or_auto_create(named, Self::NAME).await {
            Err(unknown) if unknown.code == Code::InvalidAddress => Err(Error::no_such_queue()),
            found => Ok(Located { queue_url: context.url(&found?.name) }),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct DeleteQueue {
    pub(crate) queue_url: Option<String>,
}

impl Action for DeleteQueue {
    const NAME: ActionName = ActionName::DeleteQueue;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        // Beforehand, or a send could find it missing for a moment.
        context.node.faults.keep_taking_sends(&queue);
        context.backend().delete(&queue).await
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct PurgeQueue {
    queue_url: Option<String>,
}

impl Action for PurgeQueue {
    const NAME: ActionName = ActionName::PurgeQueue;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        context.backend().purge(&queue).await
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListQueues {
    pub(crate) queue_name_prefix: Option<String>,
    pub(crate) max_results: Option<i64>,
    pub(crate) next_token: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct QueueList {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) queue_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) next_token: Option<String>,
}

impl Action for ListQueues {
    const NAME: ActionName = ActionName::ListQueues;
    type Output = QueueList;

    async fn run(self, context: &Context<'_>) -> Result<QueueList> {
        context.allow_by_identity(Self::NAME, "")?;
        let account = context.node.account.unless_own(context.caller.account());
        let page = Page::new(self.max_results, self.next_token, account)?;
        let prefix = QueueName::key_of(account, &self.queue_name_prefix.unwrap_or_default());
        let mut names = context.backend().list(&prefix, &page.after, page.size() + 1).await?;
        // The keys of other accounts follow those of the broker's own.
        names.retain(|name| name.account() == account);
        Ok(page.fill(names, context))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListDeadLetterSourceQueues {
    queue_url: Option<String>,
    max_results: Option<i64>,
    next_token: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct SourceList {
    #[serde(rename = "queueUrls", skip_serializing_if = "Vec::is_empty")]
    queue_urls: Vec<String>,
    #[serde(rename = "NextToken", skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

impl Action for ListDeadLetterSourceQueues {
    const NAME: ActionName = ActionName::ListDeadLetterSourceQueues;
    type Output = SourceList;

    async fn run(self, context: &Context<'_>) -> Result<SourceList> {
        let target = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        let page = Page::new(self.max_results, self.next_token, target.name.account())?;
        let sources = context.backend().list_sources(&target.name, &page.after, page.size() + 1);
        let QueueList { queue_urls, next_token } = page.fill(sources.await?, context);
        Ok(SourceList { queue_urls, next_token })
    }
}

/// One page of a listing. Its token holds the last name, so it survives creations and deletions.
struct Page {
    asked_size: Option<u32>,
    /// A queue's key.
    after: String,
}

impl Page {
    const MAX_SIZE: u32 = 1000;
    const TOKEN_PREFIX: &str = "after:";

    fn new(max_results: Option<i64>, token: Option<String>, account: Option<&str>) -> Result<Self> {
        let asked_size = in_range(max_results, 1..=Self::MAX_SIZE, |_| {
            Error::invalid(
                "Value for parameter MaxResults is invalid. Reason: MaxResults must be an integer \
                 between 1 and 1000.",
            )
        })?;
        let after = match token.filter(|token| !token.is_empty()) {
            Some(token) => (BASE64_STANDARD.decode(token).ok())
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .and_then(|text| text.strip_prefix(Self::TOKEN_PREFIX).map(str::to_owned))
                .ok_or_else(|| Error::invalid("Invalid or expired next token."))?,
            None => String::new(),
        };
        Ok(Self { asked_size, after: QueueName::key_of(account, &after) })
    }

    fn size(&self) -> usize {
        self.asked_size.unwrap_or(Self::MAX_SIZE) as usize
    }

    fn fill(&self, queues: Vec<QueueName>, context: &Context<'_>) -> QueueList {
        let mut queues = queues.into_iter();
        let page: Vec<_> = queues.by_ref().take(self.size()).collect();
        let continues = self.asked_size.is_some() && queues.next().is_some();
        let last = page.last().filter(|_| continues);
        QueueList {
            queue_urls: page.iter().map(|queue| context.url(queue)).collect(),
            next_token: last
                .map(|last| BASE64_STANDARD.encode(format!("{}{last}", Self::TOKEN_PREFIX))),
        }
    }
}
