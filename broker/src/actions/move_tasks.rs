//! Starting, listing and cancelling the tasks that empty a dead-letter queue.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::context::{Action, Context};
use super::range::in_range;
use crate::error::{Code, Error, Result, required};
use crate::model::account::is_queue_arn;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::move_task::{MoveTask, TaskStatus};

/// What a `TaskHandle` is the base64 of.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handle {
    task_id: String,
    source_arn: String,
}

fn handle_of(task: Uuid, source_arn: &str) -> String {
    let handle = Handle { task_id: task.to_string(), source_arn: source_arn.to_owned() };
    BASE64_STANDARD.encode(serde_json::to_vec(&handle).unwrap_or_default())
}

async fn queue_at(arn: &str, parameter: &str, context: &Context<'_>) -> Result<Arc<Definition>> {
    if !is_queue_arn(arn) {
        return Err(Error::invalid_value(parameter, arn, "Must be the ARN of a queue."));
    }
    let queue = match context.node.account.queue_in_arn(arn) {
        Some(name) => context.backend().find(&name).await?,
        None => None,
    };
    queue.ok_or_else(|| {
        let text =
            format!("The resource that you specified for the {parameter} parameter doesn't exist.");
        Code::ResourceNotFound.error(text).with_hint(&context.node.account.hint_on(arn))
    })
}

/// The dead-letter queue of a task. Each action takes its own right there, and these.
async fn source_at(
    arn: &str,
    action: ActionName,
    context: &Context<'_>,
) -> Result<Arc<Definition>> {
    use ActionName::*;
    let further: &[_] = match action {
        ListMessageMoveTasks => &[GetQueueAttributes],
        _ => &[ReceiveMessage, DeleteMessage, GetQueueAttributes],
    };
    let source = queue_at(arn, "SourceArn", context).await?;
    [action].iter().chain(further).try_for_each(|&right| context.allow(right, &source))?;
    Ok(source)
}

/// With no destination, each message goes back to the queue that it came from.
async fn allow_sending_back(source: &Definition, context: &Context<'_>) -> Result<()> {
    if context.caller.principal().is_some() {
        for name in context.backend().list_sources(&source.name, "", usize::MAX).await? {
            if let Some(queue) = context.backend().find(&name).await? {
                context.allow(ActionName::SendMessage, &queue)?;
            }
        }
    }
    Ok(())
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct StartMessageMoveTask {
    source_arn: Option<String>,
    destination_arn: Option<String>,
    max_number_of_messages_per_second: Option<i64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Started {
    task_handle: String,
}

impl Action for StartMessageMoveTask {
    const NAME: ActionName = ActionName::StartMessageMoveTask;
    type Output = Started;

    async fn run(self, context: &Context<'_>) -> Result<Started> {
        let source_arn = required(self.source_arn, "SourceArn")?;
        let source = source_at(&source_arn, Self::NAME, context).await?;
        let destination = match self.destination_arn.filter(|arn| !arn.is_empty()) {
            Some(arn) => {
                let destination = queue_at(&arn, "DestinationArn", context).await?;
                context.allow(ActionName::SendMessage, &destination)?;
                source.name.check_same_account(&destination.name)?;
                Some(destination.name.clone())
            }
            None => allow_sending_back(&source, context).await.map(|()| None)?,
        };
        let per_second = in_range(self.max_number_of_messages_per_second, 1..=500, |_| {
            Error::invalid(
                "Value for parameter MaxNumberOfMessagesPerSecond is invalid. Reason: You must \
                 enter a number that's between 1 and 500.",
            )
        })?;
        if context.backend().list_sources(&source.name, "", 1).await?.is_empty() {
            return Err(Error::invalid("Source queue must be configured as a Dead Letter Queue."));
        }
        if destination.as_ref() == Some(&source.name) {
            return Err(Error::invalid(
                "Source queue arn and destination queue arn cannot be the same.",
            ));
        }
        if destination.as_ref().is_some_and(|name| name.is_fifo() != source.name.is_fifo()) {
            return Err(Error::invalid(
                "The source queue and destination queue must be of the same queue type.",
            ));
        }
        let task = context.backend().start_move_task(&source, destination, per_second).await?;
        let task = task.ok_or_else(|| {
            Error::invalid(
                "There is already a task running. Only one active task is allowed for a \
                     source queue arn at a given time.",
            )
        })?;
        Ok(Started { task_handle: handle_of(task, &source_arn) })
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListMessageMoveTasks {
    source_arn: Option<String>,
    max_results: Option<i64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct TaskList {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<ShownTask>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct ShownTask {
    #[serde(skip_serializing_if = "Option::is_none")]
    task_handle: Option<String>,
    status: &'static str,
    source_arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_arn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_number_of_messages_per_second: Option<u32>,
    approximate_number_of_messages_moved: u64,
    approximate_number_of_messages_to_move: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<&'static str>,
    started_timestamp: u64,
}

impl Action for ListMessageMoveTasks {
    const NAME: ActionName = ActionName::ListMessageMoveTasks;
    type Output = TaskList;

    async fn run(self, context: &Context<'_>) -> Result<TaskList> {
        let source_arn = required(self.source_arn, "SourceArn")?;
        let source = source_at(&source_arn, Self::NAME, context).await?;
        let most = in_range(self.max_results, 1..=10, |_| {
            Error::invalid(
                "Value for parameter MaxResults is invalid. Reason: You must enter a number that's \
                 between 1 and 10.",
            )
        })?;
        let tasks = context.backend().move_tasks(&source).await?;
        let newest = tasks.iter().take(most.unwrap_or(1) as usize);
        Ok(TaskList { results: newest.map(|task| show(task, &source_arn, context)).collect() })
    }
}

fn show(task: &MoveTask, source_arn: &str, context: &Context<'_>) -> ShownTask {
    let (status, failure_reason) = match task.status {
        TaskStatus::Running => ("RUNNING", None),
        TaskStatus::Completed => ("COMPLETED", None),
        TaskStatus::Cancelled => ("CANCELLED", None),
        TaskStatus::DestinationGone => ("FAILED", Some(Code::QueueDoesNotExist.wire().legacy)),
        TaskStatus::SourceUnknown => ("FAILED", Some("CouldNotDetermineMessageSource")),
        TaskStatus::OutOfTime => ("FAILED", Some("TaskTimedOut")),
    };
    ShownTask {
        task_handle: (task.status == TaskStatus::Running).then(|| handle_of(task.id, source_arn)),
        status,
        source_arn: source_arn.to_owned(),
        destination_arn: task.destination.as_ref().map(|name| context.node.account.arn(name)),
        max_number_of_messages_per_second: task.per_second,
        approximate_number_of_messages_moved: task.moved,
        approximate_number_of_messages_to_move: task.to_move,
        failure_reason,
        started_timestamp: (task.started_at + context.node.faults.clock_skew()).0,
    }
}

const MAX_HANDLE_BYTES: usize = 4096;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct CancelMessageMoveTask {
    task_handle: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Cancelled {
    approximate_number_of_messages_moved: u64,
}

impl Action for CancelMessageMoveTask {
    const NAME: ActionName = ActionName::CancelMessageMoveTask;
    type Output = Cancelled;

    async fn run(self, context: &Context<'_>) -> Result<Cancelled> {
        let Handle { task_id, source_arn } =
            (BASE64_STANDARD.decode(required(self.task_handle, "TaskHandle")?).ok())
                .filter(|json| json.len() <= MAX_HANDLE_BYTES)
                .and_then(|json| serde_json::from_slice(&json).ok())
                .ok_or_else(|| Error::invalid("Value for parameter TaskHandle is invalid."))?;
        let source =
            source_at(&source_arn, Self::NAME, context).await.map_err(Error::without_hint)?;
        let task = context.backend().cancel_move_task(&source, &task_id).await?;
        let task = task.ok_or_else(|| Code::ResourceNotFound.error("Task does not exist."))?;
        if task.status != TaskStatus::Running {
            return Err(Error::invalid("Only active tasks can be cancelled."));
        }
        Ok(Cancelled { approximate_number_of_messages_moved: task.moved })
    }
}
