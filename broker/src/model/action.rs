//! The names of SQS's 23 actions.

use crate::error::{Error, Result};

macro_rules! action_names {
    ($($action:ident),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum ActionName { $($action),+ }

        impl ActionName {
            pub(crate) const ALL: &[Self] = &[$(Self::$action),+];

            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$action => stringify!($action)),+ }
            }
        }
    };
}

action_names! {
    SendMessage, SendMessageBatch, ReceiveMessage,
    DeleteMessage, DeleteMessageBatch, ChangeMessageVisibility, ChangeMessageVisibilityBatch,
    CreateQueue, GetQueueUrl, ListQueues, DeleteQueue, PurgeQueue, ListDeadLetterSourceQueues,
    GetQueueAttributes, SetQueueAttributes, TagQueue, UntagQueue, ListQueueTags,
    AddPermission, RemovePermission,
    StartMessageMoveTask, ListMessageMoveTasks, CancelMessageMoveTask,
}

impl ActionName {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let known = Self::ALL.iter().find(|action| action.as_str() == name);
        known.copied().ok_or_else(|| Error::invalid_action(name))
    }

    /// The action whose right it takes. A batch has none of its own.
    pub(crate) fn right(self) -> Self {
        match self {
            Self::SendMessageBatch => Self::SendMessage,
            Self::DeleteMessageBatch => Self::DeleteMessage,
            Self::ChangeMessageVisibilityBatch => Self::ChangeMessageVisibility,
            single => single,
        }
    }

    /// As a denial names it.
    pub(crate) fn as_right(self) -> String {
        format!("sqs:{}", self.as_str().to_ascii_lowercase())
    }

    /// Whether no policy can allow it to another account.
    pub(crate) fn is_for_owner_only(self) -> bool {
        use ActionName::*;
        !matches!(
            self.right(),
            SendMessage
                | ReceiveMessage
                | DeleteMessage
                | ChangeMessageVisibility
                | GetQueueUrl
                | GetQueueAttributes
                | PurgeQueue
                | ListDeadLetterSourceQueues
        )
    }

    pub(crate) fn can_answer_at_length(self) -> bool {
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
