//! A send to a queue that copies or passes on its messages.

use super::context::Context;
use crate::error::{Code, Result};
use crate::model::definition::Definition;
use crate::model::forwards::Route;
use crate::model::message::{Accepted, Content, Placement};
use crate::model::name::QueueName;

/// Copies come first, so that a send which fails halfway and is retried leaves none out.
pub(super) async fn send(
    queue: &Definition,
    route: Route,
    messages: Vec<(Content, Placement)>,
    context: &Context<'_>,
) -> Result<Vec<Accepted>> {
    let backend = context.backend();
    let try_queue = async |name: &QueueName| {
        let Some(to) = backend.find(name).await? else { return Ok(None) };
        let suited = messages
            .iter()
            .map(|(content, placement)| (content.clone().suited_to(&to.name), *placement));
        match backend.send(&to, suited.collect()).await {
            Err(error) if error.code == Code::QueueDoesNotExist => Ok(None),
            sent => sent.map(Some),
        }
    };
    for name in &route.copies {
        try_queue(name).await?;
    }
    if route.home != queue.name
        && let Some(accepted) = try_queue(&route.home).await?
    {
        return Ok(accepted);
    }
    backend.send(queue, messages).await
}
