//! What the console shows that no SQS action tells: depths of all queues at once, and messages
//! that are looked at without being received.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};

use super::chosen::{Chosen, look_up, queue_at};
use super::search::{self, Look};
use super::take_out::message_gone;
use crate::backend::Peek;
use crate::error::Result;
use crate::model::counts::Summary;
use crate::model::definition::Definition;
use crate::model::message::{Message, Phase, sequence_number};
use crate::model::message_attributes;
use crate::model::receipt::Key;
use crate::model::time::millis;
use crate::node::Node;

/// Pages keep an answer small, however many queues and however long their messages.
const PAGE: usize = 25;
const PREVIEW_BYTES: usize = 200;
const MATCHES_AT_ONCE: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum View {
    Queues {
        filter: String,
        order: Order,
        page: usize,
        /// The names of the rows on show, which may no longer belong to this page.
        #[serde(default)]
        listed: BTreeSet<String>,
    },
    Queue {
        name: String,
        from: Key,
        #[serde(default)]
        search: String,
        /// The rows on show, which come before `from`.
        #[serde(default)]
        listed: Vec<Chosen>,
    },
    /// What an action on many messages would touch.
    Matches {
        name: String,
        from: Key,
        search: String,
    },
    Message {
        name: String,
        key: Key,
    },
    /// What the page must know before a send to a FIFO queue.
    Sending {
        name: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Name,
    Depth,
    Age,
}

impl View {
    pub(super) async fn show(self, node: &Node, origin: &str) -> Result<Value> {
        let find = async |path: &str| queue_at(node, path).await;
        match self {
            Self::Queues { filter, order, page, listed } => {
                let all = node.backend.count_all().await?;
                let mut list = queues(node, all, &filter, order, page, &listed);
                list["endpoint"] = origin.into();
                Ok(list)
            }
            Self::Queue { name, from, search, listed } => {
                queue(node, origin, &*find(&name).await?, from, &search, listed).await
            }
            Self::Matches { name, from, search } => {
                matches(node, &*find(&name).await?, from, &search).await
            }
            Self::Sending { name } => sending(node, &*find(&name).await?).await,
            Self::Message { name, key } => {
                match &node.backend.peek(&*find(&name).await?, key, 1).await?.messages[..] {
                    [(at, found)] if *at == key => Ok(message(key, found, usize::MAX)),
                    _ => Err(message_gone()),
                }
            }
        }
    }
}

fn queues(
    node: &Node,
    mut queues: Vec<Summary>,
    filter: &str,
    order: Order,
    page: usize,
    listed: &BTreeSet<String>,
) -> Value {
    let filter = filter.trim().to_ascii_lowercase();
    let total = queues.len();
    let targets: BTreeSet<_> = queues
        .iter()
        .filter_map(|it| it.dead_letter_queue.clone())
        .flat_map(|target| {
            node.forwards.route(&target).map(|route| route.home).into_iter().chain([target])
        })
        .collect();
    let describe = |queue: &Summary| summary(queue, targets.contains(&queue.name));
    let listed = queues.iter().filter(|queue| listed.contains(queue.name.path()));
    let listed: Vec<_> = listed.take(PAGE).map(describe).collect();
    queues.retain(|queue| queue.name.path().to_ascii_lowercase().contains(&filter));
    match order {
        Order::Name => {}
        Order::Depth => queues.sort_by_key(|queue| Reverse(queue.counts.total())),
        Order::Age => queues.sort_by_key(|queue| Reverse(queue.oldest_age)),
    }
    let pages = queues.len().div_ceil(PAGE).max(1);
    let page = page.min(pages - 1);
    let shown: Vec<_> = queues.iter().skip(page * PAGE).take(PAGE).map(describe).collect();
    json!({
        "total": total,
        "matching": queues.len(),
        "page": page,
        "pages": pages,
        "queues": shown,
        "listed": listed,
    })
}

fn summary(queue: &Summary, takes_dead_letters: bool) -> Value {
    json!({
        "name": queue.name,
        "visible": queue.counts.visible,
        "inFlight": queue.counts.in_flight,
        "delayed": queue.counts.delayed,
        "takesDeadLetters": takes_dead_letters,
        "oldestMs": queue.oldest_age.map(millis),
    })
}

async fn queue(
    node: &Node,
    origin: &str,
    queue: &Definition,
    from: Key,
    search: &str,
    listed: Vec<Chosen>,
) -> Result<Value> {
    let preview = |key, it: &Message| message(key, it, PREVIEW_BYTES);
    let listed = look_up(&*node.backend, queue, listed, preview).await?;
    // One more than a page shows that there is a next page, and that it is not empty.
    let Look { found, searched, resume, is_at_end } =
        search::look(&*node.backend, queue, from, search, PAGE + 1).await?;
    let Peek { summary: counted, latest_task, messages, .. } = found;
    let page: Vec<_> = messages.iter().take(PAGE).map(|(key, it)| preview(*key, it)).collect();
    let next_match = messages.get(PAGE).map(|&(key, _)| key);
    let mut sources = node.backend.list_sources(&queue.name, "", PAGE).await?;
    for (through, route) in node.forwards.routes().collect::<Vec<_>>() {
        if route.home == queue.name && *through != queue.name {
            sources.extend(node.backend.list_sources(through, "", PAGE).await?);
        }
    }
    let settings = queue.settings.describe(queue.name.is_fifo(), &node.account).into_iter();
    let settings: BTreeMap<_, _> =
        settings.filter_map(|(name, value)| Some((name, value?))).collect();
    let route = node.forwards.route(&queue.name);
    Ok(json!({
        "summary": summary(&counted, !sources.is_empty()),
        "incarnation": incarnation(queue),
        "url": node.account.url(origin, &queue.name),
        "settings": settings,
        "tags": queue.tags,
        "copiesTo": route.as_ref().map_or(&[][..], |route| &route.copies),
        "movesTo": route.as_ref().map(|route| &route.home).filter(|home| **home != queue.name),
        "arn": node.account.arn(&queue.name),
        "now": node.clock.timestamp().0,
        "deadLetterQueue": queue.settings.redrive.as_ref().map(|policy| &policy.target),
        "sources": sources,
        "task": latest_task.map(|task| {
            json!({"status": task.status, "moved": task.moved, "toMove": task.to_move})
        }),
        "messages": page,
        "listed": listed,
        "searched": searched,
        "hasMore": next_match.is_some(),
        "next": next_match.or((!is_at_end).then_some(resume)),
        "resume": next_match.unwrap_or(resume),
    }))
}

/// Keys start afresh in a queue that is made again, as after a restart with no storage.
fn incarnation(queue: &Definition) -> String {
    format!("{}-{}", queue.id.0, queue.created_at.0)
}

async fn matches(node: &Node, queue: &Definition, from: Key, search: &str) -> Result<Value> {
    let Look { found, resume, is_at_end, .. } =
        search::look(&*node.backend, queue, from, search, MATCHES_AT_ONCE).await?;
    let messages = found.messages.iter().map(|(key, it)| {
        json!({
            "key": key,
            "id": it.id,
            "state": state(it),
            "source": it.content.extras().source,
            "body": cut(&it.content.body, PREVIEW_BYTES),
        })
    });
    Ok(json!({
        "messages": messages.collect::<Vec<_>>(),
        "next": (!is_at_end).then_some(resume),
        "end": found.next_key,
    }))
}

/// SQS answers a duplicate with the original's sequence number, which is below the next one.
async fn sending(node: &Node, queue: &Definition) -> Result<Value> {
    let home = match node.forwards.route(&queue.name) {
        Some(route) => node.backend.find(&route.home).await?,
        None => None,
    };
    let next_key = node.backend.peek(home.as_deref().unwrap_or(queue), 0, 0).await?.next_key;
    Ok(json!({
        "nextSequenceNumber": sequence_number(queue.id, next_key).to_string(),
        "deduplicatesByContent": queue.settings.content_based_deduplication,
    }))
}

fn cut(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}

fn state(message: &Message) -> &'static str {
    match message.progress.phase {
        Phase::Delayed => "delayed",
        Phase::Visible => "visible",
        Phase::InFlight => "in flight",
    }
}

/// What an RPC request with a long delay stands for. A preview of its attributes would be cut short.
fn later(message: &Message, most_bytes: usize) -> Option<Value> {
    #[derive(Deserialize)]
    struct Options {
        method: String,
        due: u64,
        timeout_ms: Option<u64>,
    }
    let text = |name: &str| {
        let attribute = message.content.extras().attributes.iter().find(|it| *it.name == *name)?;
        match &attribute.value {
            message_attributes::Value::Text(text) => Some(&**text),
            message_attributes::Value::Binary(_) => None,
        }
    };
    let options = text("Options").filter(|_| text("Method") == Some("rpc.later"))?;
    let Options { method, due, timeout_ms } = serde_json::from_str(options).ok()?;
    Some(json!({"method": cut(&method, most_bytes), "due": due, "timeoutMs": timeout_ms}))
}

/// A message, with each text cut to at most `most_bytes`.
fn message(key: Key, message: &Message, most_bytes: usize) -> Value {
    let extras = message.content.extras();
    let attributes = extras.attributes.iter().map(|attribute| {
        let value = match &attribute.value {
            message_attributes::Value::Text(text) => cut(text, most_bytes).to_owned(),
            message_attributes::Value::Binary(bytes) => {
                BASE64_STANDARD.encode(&bytes[..bytes.len().min(most_bytes)])
            }
        };
        json!({"name": attribute.name, "type": attribute.data_type, "value": value})
    });
    json!({
        "key": key,
        "id": message.id,
        "state": state(message),
        "sentAt": message.sent_at.0,
        "delayedUntil": (message.progress.phase == Phase::Delayed).then_some(message.progress.visible_at.0),
        "later": later(message, most_bytes),
        "receives": message.progress.receive_count,
        "body": cut(&message.content.body, most_bytes),
        "bytes": message.content.body.len(),
        "group": extras.group,
        "deduplicationId": extras.deduplication_id,
        "traceHeader": extras.trace_header.as_deref().map(|it| cut(it, most_bytes)),
        "source": extras.source,
        "sender": extras.sender,
        "attributes": attributes.collect::<Vec<_>>(),
    })
}
