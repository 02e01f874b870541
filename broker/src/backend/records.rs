//! The records of format 1. **Never change one:** postcard goes by position, so the order and types
//! of these fields are what users have in their data folders and databases. A change takes a new format and a migration.
//!
//! Each record names every field of its live type. So a new field there stops the build here, until
//! it is given a value for the records that lack it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::name::QueueName;
use crate::model::policy::Policy;
use crate::model::receipt::QueueId;
use crate::model::time::Timestamp;
use crate::model::{
    definition, memo, message, message_attributes, move_task, receipt, redrive, settings,
};

/// The stored form of a `Live` value.
pub(crate) trait Record<Live>: Serialize + DeserializeOwned {
    fn of(live: &Live) -> Self;
    fn into_live(self) -> Live;
}

/// Declares each record, and converts it field by field.
macro_rules! records {
    ($(struct $name:ident = $live:path { $($field:ident: $type:ty,)+ })+) => {$(
        #[derive(Serialize, Deserialize)]
        pub(crate) struct $name { $($field: $type,)+ }

        impl Record<$live> for $name {
            fn of(live: &$live) -> Self {
                Self { $($field: Record::of(&live.$field),)+ }
            }

            fn into_live(self) -> $live {
                $live { $($field: self.$field.into_live(),)+ }
            }
        }
    )+};
    ($(enum $name:ident = $live:path { $($variant:ident $(($value:ident: $type:ty))?,)+ })+) => {$(
        #[derive(Serialize, Deserialize)]
        pub(crate) enum $name { $($variant $(($type))?,)+ }

        impl Record<$live> for $name {
            fn of(live: &$live) -> Self {
                type Live = $live;
                match live { $(Live::$variant $(($value))? => Self::$variant $((Record::of($value)))?,)+ }
            }

            fn into_live(self) -> $live {
                type Live = $live;
                match self { $(Self::$variant $(($value))? => Live::$variant $(($value.into_live()))?,)+ }
            }
        }
    )+};
}

records! {
    struct Definition = definition::Definition {
        id: u64,
        name: Arc<str>,
        settings: Settings,
        tags: BTreeMap<String, String>,
        created_at: u64,
        modified_at: u64,
        purged_at: Option<u64>,
        other_scope_until: u64,
    }
    struct Settings = settings::Settings {
        delay_seconds: u32,
        max_message_bytes: u32,
        retention_seconds: u32,
        wait_seconds: u32,
        visibility_seconds: u32,
        managed_sse: bool,
        kms_key: Option<String>,
        kms_reuse_seconds: u32,
        policy: Option<String>,
        redrive: Option<RedrivePolicy>,
        redrive_allow: Option<AllowPolicy>,
        content_based_deduplication: bool,
        deduplicates_by_group: bool,
        throughput_per_group: bool,
    }
    struct RedrivePolicy = redrive::RedrivePolicy {
        target: Arc<str>,
        max_receive_count: u32,
    }
    struct Attribute = message_attributes::MessageAttribute {
        name: Cow<'static, str>,
        data_type: Cow<'static, str>,
        value: AttributeValue,
    }
    struct Progress = message::Progress {
        phase: Phase,
        visible_at: u64,
        turn: u64,
        receive_count: u32,
        first_received_at: u64,
        received_at: u64,
        delivered_here: bool,
        touched: bool,
    }
    struct Memo = memo::Memo {
        expires_at: u64,
        id: [u8; 16],
        of: Remembered,
    }
    struct Accepted = message::Accepted {
        id: Uuid,
        key: u64,
    }
    struct Attempt = memo::Attempt {
        receipts: Vec<Receipt>,
        hidden_until: u64,
        expires_at: u64,
    }
    struct Receipt = receipt::Receipt {
        queue: u64,
        key: u64,
        message_mark: u32,
        receive_count: u32,
        time_mark: u32,
    }
    struct MoveTask = move_task::MoveTask {
        id: Uuid,
        destination: Option<Arc<str>>,
        per_second: Option<u32>,
        started_at: u64,
        status: TaskStatus,
        moved: u64,
        to_move: u64,
        keys: Range<u64>,
        paced_from: (u64, u64),
    }
}

records! {
    enum AllowPolicy = redrive::AllowPolicy { AllowAll, DenyAll, ByQueue(arns: Vec<String>), }
    enum AttributeValue = message_attributes::Value { Text(text: Arc<str>), Binary(bytes: Arc<[u8]>), }
    enum Phase = message::Phase { Delayed, Visible, InFlight, }
    enum Remembered = memo::Remembered { Send(accepted: Accepted), Attempt(attempt: Attempt), }
    enum TaskStatus = move_task::TaskStatus {
        Running, Completed, Cancelled, DestinationGone, SourceUnknown, OutOfTime,
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Content {
    body: Arc<str>,
    body_digest: [u8; 16],
    extras: MaybeExtras,
}

/// The first two are written as an `Option` is. Only a data folder of format 3 has the last.
#[derive(Serialize, Deserialize)]
enum MaybeExtras {
    None,
    Some(Extras),
    WithSender(Extras, Arc<str>),
}

#[derive(Serialize, Deserialize)]
struct Extras {
    attributes: Vec<Attribute>,
    trace_header: Option<Arc<str>>,
    group: Option<Arc<str>>,
    deduplication_id: Option<Arc<str>>,
    source: Option<Arc<str>>,
}

impl Record<Option<Arc<message::Extras>>> for MaybeExtras {
    fn of(live: &Option<Arc<message::Extras>>) -> Self {
        let Some(live) = live else { return Self::None };
        let extras = Extras {
            attributes: Record::of(&live.attributes),
            trace_header: live.trace_header.clone(),
            group: live.group.clone(),
            deduplication_id: live.deduplication_id.clone(),
            source: Record::of(&live.source),
        };
        match live.sender.clone() {
            Some(sender) => Self::WithSender(extras, sender),
            None => Self::Some(extras),
        }
    }

    fn into_live(self) -> Option<Arc<message::Extras>> {
        let (Extras { attributes, trace_header, group, deduplication_id, source }, sender) =
            match self {
                Self::None => return None,
                Self::Some(extras) => (extras, None),
                Self::WithSender(extras, sender) => (extras, Some(sender)),
            };
        let (attributes, source) = (attributes.into_live(), source.into_live());
        Some(Arc::new(message::Extras {
            attributes,
            trace_header,
            group,
            deduplication_id,
            source,
            sender,
        }))
    }
}

impl Record<message::Content> for Content {
    fn of(live: &message::Content) -> Self {
        Self {
            body: live.body.clone(),
            body_digest: live.digest(),
            extras: Record::of(&live.extras),
        }
    }

    fn into_live(self) -> message::Content {
        let Self { body, body_digest, extras } = self;
        message::Content { body, body_digest: Some(body_digest), extras: extras.into_live() }
    }
}

/// All of a message but its [`Progress`], which changes and so has a column of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct Message {
    id: Uuid,
    content: Content,
    sent_at: u64,
    arrived_at: u64,
}

impl Message {
    pub(crate) fn of(
        message::Message { id, content, sent_at, arrived_at, .. }: &message::Message,
    ) -> Self {
        Self {
            id: *id,
            content: Content::of(content),
            sent_at: sent_at.0,
            arrived_at: arrived_at.0,
        }
    }

    pub(crate) fn into_live(self, progress: Progress) -> message::Message {
        message::Message {
            id: self.id,
            content: self.content.into_live(),
            sent_at: Timestamp(self.sent_at),
            arrived_at: Timestamp(self.arrived_at),
            progress: progress.into_live(),
        }
    }
}

/// Says how each plain type stands for a live one.
macro_rules! stands_for {
    ($($record:ty => $live:ty: $of:expr, $into_live:expr;)+) => {$(
        impl Record<$live> for $record {
            fn of(live: &$live) -> Self {
                let of: fn(&$live) -> Self = $of;
                of(live)
            }

            fn into_live(self) -> $live {
                let into_live: fn(Self) -> $live = $into_live;
                into_live(self)
            }
        }
    )+};
    (themselves: $($type:ty),+) => {
        stands_for! { $($type => $type: Clone::clone, std::convert::identity;)+ }
    };
}

stands_for!(themselves: bool, u32, u64, [u8; 16], Range<u64>, Uuid);
stands_for!(themselves: String, Arc<str>, Arc<[u8]>, Cow<'static, str>, BTreeMap<String, String>);
stands_for! {
    u64 => QueueId: |id| id.0, QueueId;
    u64 => Timestamp: |time| time.0, Timestamp;
    (u64, u64) => (Timestamp, u64): |&(time, count)| (time.0, count), |(time, count)| (Timestamp(time), count);
    Arc<str> => QueueName: |name| name.key().into(), QueueName::stored;
    String => Policy: |policy| policy.as_str().to_owned(), Policy::stored;
}

impl<Live, R: Record<Live>> Record<Option<Live>> for Option<R> {
    fn of(live: &Option<Live>) -> Self {
        live.as_ref().map(R::of)
    }

    fn into_live(self) -> Option<Live> {
        self.map(R::into_live)
    }
}

impl<Live, R: Record<Live>> Record<Vec<Live>> for Vec<R> {
    fn of(live: &Vec<Live>) -> Self {
        live.iter().map(R::of).collect()
    }

    fn into_live(self) -> Vec<Live> {
        self.into_iter().map(R::into_live).collect()
    }
}
