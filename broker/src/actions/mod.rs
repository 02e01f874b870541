//! The 23 actions. Each is one typed request that checks itself, applies itself and gives a typed
//! result. Both wire protocols and the in-process transport go through these, and nothing else.
//!
//! Faults are reported in this order: required parameters, the queue, then values.

pub(crate) mod attributes;
pub(crate) mod batch;
mod call;
pub(crate) mod collections;
mod move_tasks;
mod permissions;
pub(crate) mod queues;
pub(crate) mod receive;
mod received;
pub(crate) mod send;
pub(crate) mod settle;
pub(crate) mod tags;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::call::Call;
use crate::error::{Error, Result};

pub(crate) trait Action: Named + DeserializeOwned + Send {
    /// `()` for an action with no result.
    type Output: Serialize + Send;

    fn run(self, call: &Call<'_>) -> impl Future<Output = Result<Self::Output>> + Send;
}

pub(crate) trait Named {
    const NAME: ActionName;
}

/// The parameters of a request, read as far as is possible without knowing its action.
pub(crate) enum Input<'a> {
    Json(&'a str),
    Tree(serde_json::Value),
}

impl Input<'_> {
    fn into_request<A: Action>(self) -> Result<A> {
        match self {
            Self::Json(text) => serde_json::from_str(text),
            Self::Tree(tree) => serde_json::from_value(tree),
        }
        .map_err(Error::malformed)
    }
}

/// A form that any action's result can take.
pub(crate) trait Output: Sized {
    fn of(result: &impl Serialize) -> serde_json::Result<Self>;
}

impl Output for serde_json::Value {
    fn of(result: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::to_value(result)
    }
}

impl Output for Vec<u8> {
    fn of(result: &impl Serialize) -> serde_json::Result<Self> {
        // Enough for most answers, which saves growing the buffer several times.
        let mut json = Self::with_capacity(4096);
        serde_json::to_writer(&mut json, result)?;
        Ok(json)
    }
}

macro_rules! actions {
    ($($module:ident: $($action:ident),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum ActionName { $($($action,)+)+ }

        $($(impl Named for $module::$action {
            const NAME: ActionName = ActionName::$action;
        })+)+

        impl ActionName {
            pub(crate) const ALL: &[Self] = &[$($(Self::$action,)+)+];

            pub(crate) fn as_str(self) -> &'static str {
                match self { $($(Self::$action => stringify!($action),)+)+ }
            }

            /// Reads this action's request from `input`, and performs it.
            pub(crate) async fn perform<O: Output>(self, input: Input<'_>, call: &Call<'_>) -> Result<O> {
                match self {
                    $($(Self::$action => {
                        O::of(&call.perform(input.into_request::<$module::$action>()?).await?)
                    })+)+
                }
                .map_err(Error::internal)
            }
        }
    };
}

actions! {
    send: SendMessage, SendMessageBatch;
    receive: ReceiveMessage;
    settle: DeleteMessage, DeleteMessageBatch, ChangeMessageVisibility, ChangeMessageVisibilityBatch;
    queues: CreateQueue, GetQueueUrl, ListQueues, DeleteQueue, PurgeQueue, ListDeadLetterSourceQueues;
    attributes: GetQueueAttributes, SetQueueAttributes;
    tags: TagQueue, UntagQueue, ListQueueTags;
    permissions: AddPermission, RemovePermission;
    move_tasks: StartMessageMoveTask, ListMessageMoveTasks, CancelMessageMoveTask;
}

impl ActionName {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let known = Self::ALL.iter().find(|action| action.as_str() == name);
        known.copied().ok_or_else(|| Error::invalid_action(name))
    }

    fn can_answer_at_length(self) -> bool {
        use ActionName::*;
        matches!(
            self,
            ReceiveMessage
                | ListQueues
                | ListDeadLetterSourceQueues
                | ListQueueTags
                | GetQueueAttributes
        )
    }
}

/// Checks an optional whole number against its range.
fn in_range(
    value: Option<i64>,
    range: std::ops::RangeInclusive<u32>,
    refuse: impl FnOnce(i64) -> Error,
) -> Result<Option<u32>> {
    let check = |value| {
        u32::try_from(value).ok().filter(|it| range.contains(it)).ok_or_else(|| refuse(value))
    };
    value.map(check).transpose()
}
