//! What the console shows that no SQS action tells: depths of all queues at once, and messages
//! that are looked at without being received.

use std::cmp::Reverse;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::clock::{Timestamp, millis};
use crate::engine::{Engine, LiveQueue, Summary};
use crate::error::{Code, Error, Result};
use crate::model::message_attributes;
use crate::model::receipt::Key;
use crate::queue::{Message, Phase, Queue};

/// Pages keep an answer small, however many queues and however long their messages.
const PAGE: usize = 25;
const PREVIEW_BYTES: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum View {
    Queues { filter: String, order: Order, page: usize },
    Queue { name: String, from: Key },
    Message { name: String, key: Key },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Name,
    Depth,
    Age,
}

impl View {
    pub(super) fn parse(body: &[u8]) -> Result<Self> {
        serde_json::from_slice(body).map_err(Error::malformed)
    }

    pub(super) fn show(self, engine: &Engine) -> Result<Value> {
        let find = |name: &str| engine.find(name).ok_or_else(Error::no_such_queue);
        match self {
            Self::Queues { filter, order, page } => Ok(queues(engine, &filter, order, page)),
            Self::Queue { name, from } => queue(engine, &find(&name)?, from),
            Self::Message { name, key } => {
                let found = engine.with(&find(&name)?, |queue, _| {
                    queue.peek(key).next().filter(|&(at, _)| at == key).map(|(_, it)| it.clone())
                })?;
                let gone = || Code::ResourceNotFound.error("The message has left the queue.");
                Ok(message(key, &found.ok_or_else(gone)?, usize::MAX))
            }
        }
    }
}

fn queues(engine: &Engine, filter: &str, order: Order, page: usize) -> Value {
    let (mut queues, filter) = (engine.summaries(), filter.trim().to_ascii_lowercase());
    let total = queues.len();
    queues.retain(|queue| queue.name.as_str().to_ascii_lowercase().contains(&filter));
    match order {
        Order::Name => {}
        Order::Depth => queues.sort_by_key(|queue| Reverse(queue.counts.total())),
        Order::Age => queues.sort_by_key(|queue| Reverse(queue.oldest_age)),
    }
    let pages = queues.len().div_ceil(PAGE).max(1);
    let page = page.min(pages - 1);
    let shown: Vec<_> = queues.iter().skip(page * PAGE).take(PAGE).map(summary).collect();
    json!({"total": total, "matching": queues.len(), "page": page, "pages": pages, "queues": shown})
}

fn summary(queue: &Summary) -> Value {
    json!({
        "name": queue.name,
        "visible": queue.counts.visible,
        "inFlight": queue.counts.in_flight,
        "delayed": queue.counts.delayed,
        "oldestMs": queue.oldest_age.map(millis),
    })
}

fn queue(engine: &Engine, live: &Arc<LiveQueue>, from: Key) -> Result<Value> {
    let sources: Vec<_> =
        engine.sources_of(&live.name, "").take(PAGE).map(|source| source.name.clone()).collect();
    engine.with(live, |queue: &mut Queue, now: Timestamp| {
        let mut messages = queue.peek(from);
        let page: Vec<_> =
            messages.by_ref().take(PAGE).map(|(key, it)| message(key, it, PREVIEW_BYTES)).collect();
        json!({
            "summary": summary(&Summary::of(queue, now)),
            "arn": engine.account.arn(&live.name),
            "now": now.0,
            "deadLetterQueue": queue.settings().redrive.as_ref().map(|policy| &policy.target),
            "sources": sources,
            "task": queue.move_tasks().first().map(|task| {
                json!({"status": task.status, "moved": task.moved, "toMove": task.to_move})
            }),
            "messages": page,
            "next": messages.next().map(|(key, _)| key),
        })
    })
}

/// A message, with each text cut to at most `most_bytes`.
fn message(key: Key, message: &Message, most_bytes: usize) -> Value {
    let cut = |text: &str| text[..text.floor_char_boundary(most_bytes)].to_owned();
    let extras = message.content.extras();
    let attributes = extras.attributes.iter().map(|attribute| {
        let value = match &attribute.value {
            message_attributes::Value::Text(text) => cut(text),
            message_attributes::Value::Binary(bytes) => {
                BASE64_STANDARD.encode(&bytes[..bytes.len().min(most_bytes)])
            }
        };
        json!({"name": attribute.name, "type": attribute.data_type, "value": value})
    });
    json!({
        "key": key,
        "id": message.id,
        "state": match message.progress.phase {
            Phase::Delayed => "delayed",
            Phase::Visible => "visible",
            Phase::InFlight => "in flight",
        },
        "sentAt": message.sent_at.0,
        "receives": message.progress.receive_count,
        "body": cut(&message.content.body),
        "bytes": message.content.body.len(),
        "group": extras.group,
        "source": extras.source,
        "attributes": attributes.collect::<Vec<_>>(),
    })
}
