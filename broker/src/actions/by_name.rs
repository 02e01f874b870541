//! Performs an action that is known only by its name.

use serde::Serialize;

use super::context::{Action, Context};
use super::terse::Terse;
use super::{attributes, move_tasks, permissions, queues, receipts, receive, send, tags};
use crate::error::{Error, Result};
use crate::model::action::ActionName;

/// The parameters of a request, read as far as is possible without knowing its action.
pub(crate) enum Input<'a> {
    Json(&'a str),
    Tree(serde_json::Value),
}

impl Input<'_> {
    fn into_request<A: Action>(self) -> Result<A> {
        match self {
            Self::Json(text) => {
                let mut json = serde_json::Deserializer::from_str(text);
                A::deserialize(Terse(&mut json)).and_then(|request| json.end().map(|()| request))
            }
            Self::Tree(tree) => A::deserialize(Terse(tree)),
        }
        .map_err(|error| Error::malformed(in_sqs_words(&error.to_string())))
    }
}

/// serde's words for a value of the wrong type, where SQS's own are known.
fn in_sqs_words(error: &str) -> &str {
    let mismatch = error.strip_prefix("invalid type: ").and_then(|it| it.split_once(", expected "));
    let Some((found, expected)) = mismatch else { return error };
    let is_number = found.starts_with("integer") || found.starts_with("floating point");
    match () {
        () if expected.starts_with("a string") && is_number => {
            "NUMBER_VALUE cannot be converted to String"
        }
        () if found == "map" => "Start of structure or map found where not expected",
        () if expected.starts_with("a list") && is_number => "Unexpected field type",
        () => error,
    }
}

/// A form that any action's result can take.
pub(crate) trait Output: Sized {
    fn of(result: &impl Serialize, bytes_of_bodies: usize) -> serde_json::Result<Self>;
}

impl Output for serde_json::Value {
    fn of(result: &impl Serialize, _: usize) -> serde_json::Result<Self> {
        serde_json::to_value(result)
    }
}

impl Output for Vec<u8> {
    fn of(result: &impl Serialize, bytes_of_bodies: usize) -> serde_json::Result<Self> {
        // Enough for most answers, which saves growing the buffer several times.
        let mut json = Self::with_capacity(4096 + bytes_of_bodies + bytes_of_bodies / 4);
        serde_json::to_writer(&mut json, result)?;
        Ok(json)
    }
}

/// Reads the request of the action `name` from `input`, and performs it.
pub(crate) async fn perform<O: Output>(
    name: ActionName,
    input: Input<'_>,
    context: &Context<'_>,
) -> Result<O> {
    macro_rules! each {
        ($($module:ident: $($action:ident),+;)+) => {
            match name {
                $($(ActionName::$action => {
                    let result = context.perform(input.into_request::<$module::$action>()?).await?;
                    O::of(&result, $module::$action::bytes_of_bodies(&result))
                })+)+
            }
        };
    }
    let output = each! {
        send: SendMessage, SendMessageBatch;
        receive: ReceiveMessage;
        receipts: DeleteMessage, DeleteMessageBatch, ChangeMessageVisibility, ChangeMessageVisibilityBatch;
        queues: CreateQueue, GetQueueUrl, ListQueues, DeleteQueue, PurgeQueue, ListDeadLetterSourceQueues;
        attributes: GetQueueAttributes, SetQueueAttributes;
        tags: TagQueue, UntagQueue, ListQueueTags;
        permissions: AddPermission, RemovePermission;
        move_tasks: StartMessageMoveTask, ListMessageMoveTasks, CancelMessageMoveTask;
    };
    output.map_err(Error::internal)
}
