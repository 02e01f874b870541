//! Queues and messages that the page has listed, and what has become of them since.

use std::sync::Arc;

use serde::Deserialize;
use uuid::Uuid;

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::model::definition::Definition;
use crate::model::message::Message;
use crate::model::receipt::Key;
use crate::node::Node;

const MAX_CHOSEN: usize = 100;
/// Messages whose keys are this close are read together.
const NEIGHBOURS: Key = 25;

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Chosen {
    pub(super) key: Key,
    /// A key alone could name another message, in a queue that was made again.
    pub(super) id: Uuid,
}

/// The page knows a queue as `NAME`, or in another account as `ACCOUNT/NAME`.
pub(super) async fn queue_at(node: &Node, path: &str) -> Result<Arc<Definition>> {
    let name = node.account.queue_at(path).ok_or_else(Error::no_such_queue)?;
    node.backend.find(&name).await?.ok_or_else(Error::no_such_queue)
}

/// Reads each of the chosen messages that is still in the queue, oldest first.
pub(super) async fn look_up<T>(
    backend: &dyn Backend,
    queue: &Definition,
    mut chosen: Vec<Chosen>,
    read: impl Fn(Key, &Message) -> T,
) -> Result<Vec<T>> {
    if chosen.len() > MAX_CHOSEN {
        return Err(Error::invalid(format!("Name at most {MAX_CHOSEN} messages at once.")));
    }
    chosen.sort_by_key(|it| it.key);
    let (mut rest, mut found) = (&chosen[..], Vec::new());
    while let Some(first) = rest.first() {
        let near;
        (near, rest) = rest.split_at(rest.partition_point(|it| it.key - first.key < NEIGHBOURS));
        let span = (first.key..=near.last().unwrap_or(first).key).count();
        for (key, message) in backend.peek(queue, first.key, span).await?.messages {
            if near.iter().any(|it| it.key == key && it.id == message.id) {
                found.push(read(key, &message));
            }
        }
    }
    Ok(found)
}
