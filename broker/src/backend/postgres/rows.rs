//! The schema's rows and types, as values of the model.

use std::sync::Arc;
use std::time::Duration;

use postgres_derive::{FromSql, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::backend::records::{self, Record};
use crate::error::{Error, Result};
use crate::model::definition::Definition;
use crate::model::message::{Content, Extras, Message, Phase, Progress};
use crate::model::move_task::{MoveTask, TaskStatus};
use crate::model::name::QueueName;
use crate::model::receipt::{Key, QueueId};
use crate::model::time::{Timestamp, millis};

/// How the column `extras` starts: the attributes and the trace header. The rest, if any, is the
/// sender as plain text, which a node of an older release skips.
type StoredExtras = (Vec<records::Attribute>, Option<Arc<str>>);

const STATUSES: [(TaskStatus, &str); 6] = [
    (TaskStatus::Running, "running"),
    (TaskStatus::Completed, "completed"),
    (TaskStatus::Cancelled, "cancelled"),
    (TaskStatus::DestinationGone, "destination gone"),
    (TaskStatus::SourceUnknown, "source unknown"),
    (TaskStatus::OutOfTime, "out of time"),
];

pub(super) fn id_of(queue: QueueId) -> i64 {
    queue.0.cast_signed()
}

fn stored(name: &QueueName) -> String {
    name.key().to_owned()
}

pub(super) fn span(span: Duration) -> i64 {
    millis(span).cast_signed()
}

pub(super) fn time(millis: i64) -> Timestamp {
    Timestamp(millis.cast_unsigned())
}

pub(super) fn count(count: i64) -> usize {
    count.try_into().unwrap_or(0)
}

fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(record).expect("a record has no part of unknown length")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::internal(format_args!("A row of the database is damaged: {cause}."))
}

pub(super) fn definition(bytes: &[u8]) -> Result<Definition> {
    Ok(decode::<records::Definition>(bytes)?.into_live())
}

pub(super) fn extras(content: &Content) -> Option<Vec<u8>> {
    let Extras { attributes, trace_header, sender, .. } = content.extras();
    let is_any = !attributes.is_empty() || trace_header.is_some() || sender.is_some();
    is_any.then(|| {
        let mut column = encode(&(Vec::<records::Attribute>::of(attributes), trace_header));
        column.extend(sender.as_deref().unwrap_or_default().as_bytes());
        column
    })
}

#[derive(Debug, ToSql)]
#[postgres(name = "settings")]
pub(super) struct SettingsRow {
    id: i64,
    name: String,
    definition: Vec<u8>,
    delay: i64,
    visibility: i64,
    retention: i64,
    dead_letter_queue: Option<String>,
    max_receives: Option<i32>,
}

impl SettingsRow {
    pub(super) fn of(queue: &Definition) -> Self {
        let (settings, millis) = (&queue.settings, |seconds| i64::from(seconds) * 1000);
        Self {
            id: id_of(queue.id),
            name: stored(&queue.name),
            definition: encode(&records::Definition::of(queue)),
            delay: millis(settings.delay_seconds),
            visibility: millis(settings.visibility_seconds),
            retention: millis(settings.retention_seconds),
            dead_letter_queue: settings.redrive.as_ref().map(|it| stored(&it.target)),
            max_receives: settings.redrive.as_ref().map(|it| it.max_receive_count.cast_signed()),
        }
    }
}

#[derive(Debug, Default, FromSql, ToSql)]
#[postgres(name = "message")]
pub(super) struct MessageRow {
    generation: i64,
    key: i64,
    turn: i64,
    place: i64,
    visible_at: i64,
    sent_at: i64,
    arrived_at: i64,
    first_received_at: i64,
    received_at: i64,
    id: Uuid,
    receives: i32,
    line: i16,
    is_head: bool,
    delivered_here: bool,
    touched: bool,
    group_id: Option<String>,
    deduplication_id: Option<String>,
    source: Option<String>,
    digest: Vec<u8>,
    extras: Option<Vec<u8>>,
    body: Vec<u8>,
}

impl MessageRow {
    /// The function `store` works out the rest.
    pub(super) fn of(key: Key, message: &Message, is_fifo: bool) -> Self {
        let (Message { content, progress, .. }, extras) = (message, message.content.extras());
        Self {
            key: key.cast_signed(),
            turn: if is_fifo { key } else { progress.turn }.cast_signed(),
            visible_at: progress.visible_at.0.cast_signed(),
            sent_at: message.sent_at.0.cast_signed(),
            arrived_at: message.arrived_at.0.cast_signed(),
            first_received_at: progress.first_received_at.0.cast_signed(),
            received_at: progress.received_at.0.cast_signed(),
            id: message.id,
            receives: progress.receive_count.cast_signed(),
            delivered_here: progress.delivered_here,
            touched: progress.touched,
            group_id: extras.group.as_deref().map(str::to_owned),
            deduplication_id: extras.deduplication_id.as_deref().map(str::to_owned),
            source: extras.source.as_ref().map(stored),
            digest: content.digest().to_vec(),
            extras: self::extras(content),
            body: content.body.as_bytes().to_vec(),
            ..Self::default()
        }
    }

    pub(super) fn into_message(self) -> Result<(Key, Message)> {
        let stored = self.extras.as_deref().map(postcard::take_from_bytes::<StoredExtras>);
        let ((attributes, trace_header), sender) =
            stored.transpose().map_err(damaged)?.unwrap_or_default();
        let sender = str::from_utf8(sender).map_err(damaged)?;
        let extras = Extras {
            attributes: attributes.into_live(),
            trace_header,
            group: self.group_id.map(Arc::from),
            deduplication_id: self.deduplication_id.map(Arc::from),
            source: self.source.map(|name| QueueName::stored(name.into())),
            sender: (!sender.is_empty()).then(|| sender.into()),
        };
        let content = Content {
            body: str::from_utf8(&self.body).map_err(damaged)?.into(),
            body_digest: Some(self.digest[..].try_into().map_err(damaged)?),
            extras: (extras != Extras::default()).then(|| Arc::new(extras)),
        };
        let progress = Progress {
            phase: match (self.line, self.delivered_here) {
                (2, true) => Phase::InFlight,
                (2, false) => Phase::Delayed,
                _ => Phase::Visible,
            },
            visible_at: time(self.visible_at),
            turn: self.turn.cast_unsigned(),
            receive_count: self.receives.cast_unsigned(),
            first_received_at: time(self.first_received_at),
            received_at: time(self.received_at),
            delivered_here: self.delivered_here,
            touched: self.touched,
        };
        let (sent_at, arrived_at) = (time(self.sent_at), time(self.arrived_at));
        Ok((
            self.key.cast_unsigned(),
            Message { id: self.id, content, sent_at, arrived_at, progress },
        ))
    }
}

#[derive(Debug, FromSql, ToSql)]
#[postgres(name = "move_task")]
pub(super) struct TaskRow {
    queue: i64,
    number: i64,
    id: Uuid,
    destination: Option<String>,
    per_second: Option<i32>,
    started_at: i64,
    status: String,
    moved: i64,
    to_move: i64,
    from_key: i64,
    to_key: i64,
    paced_at: i64,
    paced_moved: i64,
}

impl TaskRow {
    pub(super) fn of(queue: QueueId, number: i64, task: &MoveTask) -> Self {
        Self {
            queue: id_of(queue),
            number,
            id: task.id,
            destination: task.destination.as_ref().map(stored),
            per_second: task.per_second.map(u32::cast_signed),
            started_at: task.started_at.0.cast_signed(),
            status: STATUSES.iter().filter(|it| it.0 == task.status).map(|it| it.1).collect(),
            moved: task.moved.cast_signed(),
            to_move: task.to_move.cast_signed(),
            from_key: task.keys.start.cast_signed(),
            to_key: task.keys.end.cast_signed(),
            paced_at: task.paced_from.0.0.cast_signed(),
            paced_moved: task.paced_from.1.cast_signed(),
        }
    }

    pub(super) fn into_task(self) -> Result<MoveTask> {
        Ok(MoveTask {
            id: self.id,
            destination: self.destination.map(|name| QueueName::stored(name.into())),
            per_second: self.per_second.map(i32::cast_unsigned),
            started_at: time(self.started_at),
            status: STATUSES
                .iter()
                .find(|it| it.1 == self.status)
                .ok_or_else(|| damaged(&self.status))?
                .0,
            moved: self.moved.cast_unsigned(),
            to_move: self.to_move.cast_unsigned(),
            keys: self.from_key.cast_unsigned()..self.to_key.cast_unsigned(),
            paced_from: (time(self.paced_at), self.paced_moved.cast_unsigned()),
        })
    }
}
