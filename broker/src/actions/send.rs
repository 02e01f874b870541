//! `SendMessage` and `SendMessageBatch`.

use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use super::batch::{self, Batch, BatchOutput, EntryOutput};
use super::collections::{Pairs, pairs};
use super::context::{Action, Context};
use super::forwarding;
use super::range::in_range;
use super::receive_result::Hex;
use crate::error::{Code, Error, Result, required};
use crate::faults::Quota;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::message::{Accepted, Content, Extras, Placement, sequence_number};
use crate::model::message_attributes::{self, Digest, Name, SentValue};
use crate::model::name::check_token;
use crate::model::quota::{MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES, seconds};
use crate::model::receipt::QueueId;
use crate::model::text::Text;

/// A body of this size does not get as far as SQS's own checks. Where that starts is not known.
const HUGE_BYTES: usize = 2 << 20;

/// A single send, which has a `QueueUrl`, or an entry of a batch, which has an `Id`.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SendMessage {
    pub(crate) queue_url: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) message_body: Option<Text>,
    pub(crate) delay_seconds: Option<i64>,
    pub(crate) message_attributes: Option<Pairs<Name, SentValue>>,
    /// Only one name is legal, so a few are enough to find fault with more.
    pub(crate) message_system_attributes: Option<Pairs<Name, SentValue, 10>>,
    pub(crate) message_group_id: Option<Arc<str>>,
    pub(crate) message_deduplication_id: Option<Arc<str>>,
}

pub(crate) type SendMessageBatch = Batch<SendMessage>;

impl Action for SendMessage {
    const NAME: ActionName = ActionName::SendMessage;
    type Output = Sent;

    async fn run(self, context: &Context<'_>) -> Result<Sent> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        required(self.message_body.as_ref().filter(|body| body.len() > 0), "MessageBody")?;
        let to = Destination::find(self.queue_url.as_deref(), context).await?;
        self.check_not_huge(context)?;
        to.check_fifo_ids(&self, Code::MissingParameter)?;
        to.check_size(&self, "are invalid", context)?;
        let mut results = to.send(vec![Ok(self.check(&to, context)?)], context).await?;
        results.swap_remove(0)
    }
}

impl Action for SendMessageBatch {
    const NAME: ActionName = ActionName::SendMessageBatch;
    type Output = BatchOutput<Sent>;

    async fn run(self, context: &Context<'_>) -> Result<Self::Output> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let entries = required(self.entries, "Entries")?;
        let to = Destination::find(self.queue_url.as_deref(), context).await?;
        let (ids, entries) = batch::check(Self::NAME, entries, |entry| &mut entry.id)?;
        entries.iter().try_for_each(|entry| entry.check_not_huge(context))?;
        let size: usize = entries.iter().map(SendMessage::size).sum();
        if size > MAX_MESSAGE_BYTES as usize && !context.node.limits.is_relaxed {
            return Err(Code::BatchRequestTooLong.error(format!(
                "Batch requests cannot be longer than {MAX_MESSAGE_BYTES} bytes. \
                 You have sent {size} bytes."
            )));
        }
        for entry in &entries {
            to.check_fifo_ids(entry, Code::InvalidParameterValue)?;
        }

        let check_entry = |(entry, number): (SendMessage, usize)| {
            if entry.message_body.as_ref().is_none_or(|body| body.len() == 0) {
                let code =
                    if to.is_fifo() { Code::InvalidParameterValue } else { Code::EmptyValue };
                return Err(code.error(format!(
                    "No Value Found for SendMessageBatchRequestEntry.{number}.MessageBody."
                )));
            }
            to.check_size(&entry, "cannot be validated", context)?;
            entry.check(&to, context)
        };
        let mut checked: Vec<_> = entries.into_iter().zip(1..).map(check_entry).collect();
        for entry in &mut checked {
            match entry {
                Err(error) if to.is_fifo() => return Err(error.clone()),
                _ if let Err(fault) = batch::maybe_fail_entry(context) => *entry = Err(fault),
                _ => {}
            }
        }
        Ok(BatchOutput { ids, results: to.send(checked, context).await? })
    }
}

/// The queue that a send is for.
struct Destination {
    queue: Arc<Definition>,
    /// An injected fault: it seems to take messages, and drops them.
    is_deleted: bool,
}

impl Destination {
    async fn find(url: Option<&str>, context: &Context<'_>) -> Result<Self> {
        let named = context.named_by(url)?;
        match context.find_or_auto_create(named, SendMessage::NAME).await {
            Err(missing) if missing.code == Code::QueueDoesNotExist => {
                let deleted = |name| context.node.faults.deleted_queue(&name);
                let queue = context.name_of(named).and_then(deleted).ok_or(missing)?;
                context.allow(SendMessage::NAME, &queue)?;
                Ok(Self { queue, is_deleted: true })
            }
            found => {
                let queue = found?;
                context.check_fifo_rate(&queue, Quota::FifoSend)?;
                Ok(Self { queue, is_deleted: false })
            }
        }
    }

    /// Sends the entries that passed their checks, and gives a result for each of all.
    async fn send(
        &self,
        entries: Vec<Result<Checked>>,
        context: &Context<'_>,
    ) -> Result<Vec<Result<Sent>>> {
        let mut messages = Vec::with_capacity(entries.len());
        let mut set_aside = |Checked { content, placement, digests }| {
            messages.push((content, placement));
            digests
        };
        let digests = entries.into_iter().map(|entry| entry.map(&mut set_aside)).collect();
        let accepted = match context.node.forwards.route(&self.queue.name) {
            _ if self.is_deleted => (1..)
                .take(messages.len())
                .map(|key| context.node.faults.pretend_to_accept(key))
                .collect(),
            Some(route) => {
                Box::pin(forwarding::send(&self.queue, route, messages, context)).await?
            }
            None => context.backend().send(&self.queue, messages).await?,
        };
        let numbered_by = self.is_fifo().then_some(self.queue.id);
        Ok(batch::merge(digests, accepted, |digests, accepted| {
            Ok(Sent { accepted, digests, numbered_by })
        }))
    }

    fn is_fifo(&self) -> bool {
        self.queue.name.is_fifo()
    }

    /// SQS gives a missing group one code in a single send, and another in a batch.
    fn check_fifo_ids(&self, message: &SendMessage, no_group: Code) -> Result<()> {
        if self.is_fifo() && message.message_group_id.is_none() {
            return Err(no_group.error("The request must contain the parameter MessageGroupId."));
        }
        if self.is_fifo()
            && message.message_deduplication_id.is_none()
            && !self.queue.settings.content_based_deduplication
        {
            return Err(Error::invalid(
                "The queue should either have ContentBasedDeduplication enabled or \
                 MessageDeduplicationId provided explicitly",
            ));
        }
        Ok(())
    }

    /// SQS words this error one way in a single send, and another in a batch.
    fn check_size(
        &self,
        message: &SendMessage,
        wording: &str,
        context: &Context<'_>,
    ) -> Result<()> {
        if message.size() > self.queue.settings.max_message_bytes as usize
            && !context.node.limits.is_relaxed
        {
            return Err(Error::invalid(format!(
                "One or more parameters {wording}. Reason: Message must be shorter than {} bytes.",
                self.queue.settings.max_message_bytes
            )));
        }
        Ok(())
    }
}

struct Checked {
    content: Content,
    placement: Placement,
    digests: Digests,
}

impl SendMessage {
    fn size(&self) -> usize {
        let attributes = self.message_attributes.iter().flat_map(|map| &map.0);
        self.message_body.as_ref().map_or(0, Text::len)
            + attributes.map(|(name, value)| name.len() + value.size()).sum::<usize>()
    }

    fn check_not_huge(&self, context: &Context<'_>) -> Result<()> {
        let is_huge = self.message_body.as_ref().is_some_and(|body| body.len() >= HUGE_BYTES);
        if is_huge && !context.node.limits.is_relaxed { Err(Error::too_large("")) } else { Ok(()) }
    }

    fn check(self, to: &Destination, context: &Context<'_>) -> Result<Checked> {
        let body = required(self.message_body, "MessageBody")?.allowed().map_err(|code_point| {
            Code::InvalidMessageContents.error(format!(
                "Invalid binary character '#x{code_point:X}' was found in the message body, the \
                 set of allowed characters is #x9 | #xA | #xD | [#x20-#xD7FF] | [#xE000-#xFFFD] | \
                 [#x10000-#x10FFFF]."
            ))
        })?;
        let placement = placement(self.delay_seconds, to, context)?;

        check_token("MessageGroupId", self.message_group_id.as_deref())?;
        check_token("MessageDeduplicationId", self.message_deduplication_id.as_deref())?;
        let deduplication_id = match self.message_deduplication_id {
            Some(id) if !to.is_fifo() => {
                return Err(wrong_queue_type("MessageDeduplicationId", id));
            }
            None if to.is_fifo() => Some(const_hex::encode(Sha256::digest(body.as_bytes())).into()),
            given => given,
        };

        let attributes = pairs(self.message_attributes);
        if !context.node.limits.is_relaxed {
            message_attributes::check_count(attributes.len())?;
        }
        let (attributes, attributes_digest) =
            message_attributes::check(attributes, context.shows_digests)?;
        let (trace_header, system_digest) =
            message_attributes::check_system(pairs(self.message_system_attributes))?.unzip();
        let trace_header = trace_header.or_else(|| context.trace_header.map(Arc::from));

        let group = self.message_group_id;
        let sender = context.caller.principal().map(|it| it.sender_id.clone());
        let extras =
            Extras { attributes, trace_header, group, deduplication_id, source: None, sender };
        let mut content = Content::new(body, extras);
        content.body_digest = context.shows_digests.then(|| content.digest());
        let digests = Digests {
            body: content.body_digest.unwrap_or_default(),
            attributes: attributes_digest,
            system: system_digest,
        };
        Ok(Checked { content, placement, digests })
    }
}

fn placement(
    delay_seconds: Option<i64>,
    to: &Destination,
    context: &Context<'_>,
) -> Result<Placement> {
    let delay = in_range(delay_seconds, 0..=MAX_DELAY_SECONDS, |value| {
        Error::invalid_value("DelaySeconds", value, "DelaySeconds must be >= 0 and <= 900.")
    })?;
    match delay {
        Some(delay @ 1..) if to.is_fifo() => Err(wrong_queue_type("DelaySeconds", delay)),
        _ if to.is_fifo() => Ok(Placement::default()),
        _ => Ok(Placement {
            delay: delay.map(seconds),
            places_behind: context.node.faults.places_behind(),
            twice: context.node.faults.strikes(|faults| faults.duplicates),
        }),
    }
}

fn wrong_queue_type(parameter: &str, value: impl Display) -> Error {
    let reason = "The request include parameter that is not valid for this queue type.";
    Error::invalid_value(parameter, value, reason)
}

#[derive(Debug)]
struct Digests {
    body: Digest,
    attributes: Option<Digest>,
    system: Option<Digest>,
}

#[derive(Debug)]
pub(crate) struct Sent {
    accepted: Accepted,
    digests: Digests,
    /// The queue, if it is one that gives sequence numbers.
    numbered_by: Option<QueueId>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SentOnWire<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    message_id: Uuid,
    #[serde(rename = "MD5OfMessageBody")]
    body_digest: Hex,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    attributes_digest: Option<Hex>,
    #[serde(rename = "MD5OfMessageSystemAttributes", skip_serializing_if = "Option::is_none")]
    system_digest: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<String>,
}

impl Sent {
    fn on_wire<'a>(&self, id: Option<&'a str>) -> SentOnWire<'a> {
        SentOnWire {
            id,
            message_id: self.accepted.id,
            body_digest: Hex(self.digests.body),
            attributes_digest: self.digests.attributes.map(Hex),
            system_digest: self.digests.system.map(Hex),
            sequence_number: self
                .numbered_by
                .map(|queue| sequence_number(queue, self.accepted.key).to_string()),
        }
    }
}

impl Serialize for Sent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.on_wire(None).serialize(to)
    }
}

impl EntryOutput for Sent {
    fn with_id<'a>(&'a self, id: &'a str) -> impl Serialize {
        self.on_wire(Some(id))
    }
}
