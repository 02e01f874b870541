//! `DeleteMessage`, `ChangeMessageVisibility` and their batch forms.

use serde::Deserialize;

use super::batch::{self, Batch, BatchOutput};
use super::context::{Action, Context};
use super::range::in_range;
use crate::error::{Code, Error, Result, required};
use crate::faults::Quota;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::quota::{MAX_VISIBILITY_SECONDS, seconds};
use crate::model::receipt::{Receipt, ReceiptError, Settlement};

/// A single request, which has a `QueueUrl`, or an entry of a batch, which has an `Id`.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct DeleteMessage {
    pub(crate) queue_url: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) receipt_handle: Option<String>,
}

/// Likewise a single request or an entry.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ChangeMessageVisibility {
    pub(crate) queue_url: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) receipt_handle: Option<String>,
    pub(crate) visibility_timeout: Option<i64>,
}

pub(crate) type DeleteMessageBatch = Batch<DeleteMessage>;
pub(crate) type ChangeMessageVisibilityBatch = Batch<ChangeMessageVisibility>;

impl Action for DeleteMessage {
    const NAME: ActionName = ActionName::DeleteMessage;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let entry = self.entry()?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        context.check_fifo_rate(&queue, Quota::FifoDelete)?;
        settle_one(entry, &queue, context).await
    }
}

impl Action for ChangeMessageVisibility {
    const NAME: ActionName = ActionName::ChangeMessageVisibility;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let entry = self.entry()?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        settle_one(entry, &queue, context).await
    }
}

impl Action for DeleteMessageBatch {
    const NAME: ActionName = ActionName::DeleteMessageBatch;
    type Output = BatchOutput<()>;

    async fn run(self, context: &Context<'_>) -> Result<Self::Output> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let entries = required(self.entries, "Entries")?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        context.check_fifo_rate(&queue, Quota::FifoDelete)?;
        let (ids, entries) = batch::check(Self::NAME, entries, |entry| &mut entry.id)?;
        settle_batch(ids, entries.iter().map(DeleteMessage::entry).collect(), &queue, context).await
    }
}

impl Action for ChangeMessageVisibilityBatch {
    const NAME: ActionName = ActionName::ChangeMessageVisibilityBatch;
    type Output = BatchOutput<()>;

    async fn run(self, context: &Context<'_>) -> Result<Self::Output> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let entries = required(self.entries, "Entries")?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        let (ids, entries) = batch::check(Self::NAME, entries, |entry| &mut entry.id)?;
        let entries = entries.iter().map(ChangeMessageVisibility::entry).collect();
        settle_batch(ids, entries, &queue, context).await
    }
}

impl DeleteMessage {
    fn entry(&self) -> Result<Entry<'_>> {
        Ok(Entry { handle: required_handle(&self.receipt_handle)?, timeout_seconds: None })
    }
}

impl ChangeMessageVisibility {
    fn entry(&self) -> Result<Entry<'_>> {
        Ok(Entry {
            handle: required_handle(&self.receipt_handle)?,
            timeout_seconds: Some(required(self.visibility_timeout, "VisibilityTimeout")?),
        })
    }
}

fn required_handle(handle: &Option<String>) -> Result<&str> {
    required(handle.as_deref().filter(|handle| !handle.is_empty()), "ReceiptHandle")
}

async fn settle_one(entry: Entry<'_>, queue: &Definition, context: &Context<'_>) -> Result<()> {
    let (receipt, settlement) = entry.check(Form::Single)?;
    if receipt.queue != queue.id && receipt.queue.is_of(&queue.name) {
        return Err(Error::no_such_queue());
    }
    let results = context.backend().settle(queue, &[(receipt, settlement)]).await?;
    results.into_iter().try_for_each(|result| result.map_err(|it| entry.explain(it, Form::Single)))
}

async fn settle_batch(
    ids: Vec<String>,
    entries: Vec<Result<Entry<'_>>>,
    queue: &Definition,
    context: &Context<'_>,
) -> Result<BatchOutput<()>> {
    let mut receipts = Vec::with_capacity(entries.len());
    let check = |entry| {
        let entry: Entry<'_> = batch::maybe_fail_entry(context).and(entry)?;
        receipts.push(entry.check(Form::Batch)?);
        Ok(entry)
    };
    let checked = entries.into_iter().map(check).collect();
    let results = context.backend().settle(queue, &receipts).await?;
    let results = batch::merge(checked, results, |entry, result| {
        result.map_err(|error| entry.explain(error, Form::Batch))
    });
    Ok(BatchOutput { ids, results })
}

/// SQS words some errors one way for a single request, and another for an entry of a batch.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Single,
    Batch,
}

/// What is asked of one message.
struct Entry<'a> {
    handle: &'a str,
    /// None for a delete.
    timeout_seconds: Option<i64>,
}

impl Entry<'_> {
    fn check(&self, form: Form) -> Result<(Receipt, Settlement)> {
        let timeout = in_range(self.timeout_seconds, 0..=MAX_VISIBILITY_SECONDS, |value| {
            let reason = "VisibilityTimeout must be an integer between 0 and 43200.";
            Error::invalid_value("VisibilityTimeout", value, reason)
        })?;
        let receipt = Receipt::parse(self.handle);
        let receipt = receipt.ok_or_else(|| self.explain(ReceiptError::NotAHandle, form))?;
        Ok((receipt, timeout.map(seconds).map_or(Settlement::Delete, Settlement::ChangeVisibility)))
    }

    fn explain(&self, error: ReceiptError, form: Form) -> Error {
        let handle = self.handle;
        let stale = |reason: &'static str| {
            if form == Form::Batch {
                Code::ReceiptHandleIsInvalid.error(reason)
            } else {
                Error::invalid_value("ReceiptHandle", handle, format_args!("{reason}."))
            }
        };
        match error {
            ReceiptError::Expired => stale("The receipt handle has expired"),
            ReceiptError::MessageGone => {
                stale("Message does not exist or is not available for visibility timeout change")
            }
            ReceiptError::NotAHandle if !handle.bytes().all(is_base64) => {
                Code::ReceiptHandleIsInvalid.error("The input receipt handle is invalid.")
            }
            ReceiptError::NotAHandle => Code::ReceiptHandleIsInvalid.error(format!(
                "The input receipt handle \"{handle}\" is not a valid receipt handle."
            )),
            ReceiptError::OtherQueue => Code::ReceiptHandleIsInvalid
                .error(format!("The receipt handle \"{handle}\" is not valid for this queue.")),
            ReceiptError::BeyondTwelveHours => Error::invalid_value(
                "VisibilityTimeout",
                self.timeout_seconds.unwrap_or_default(),
                "Total VisibilityTimeout for the message is beyond the limit [43200 seconds].",
            ),
        }
    }
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}
