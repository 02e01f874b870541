//! `ReceiveMessage`.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::collections::{List, items};
use super::context::{Action, Context};
use super::range::in_range;
use super::receive_result::{Received, Selection};
use crate::backend::Wait;
use crate::error::{Code, Error, Result};
use crate::faults::Quota;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::message::Delivery;
use crate::model::name::check_token;
use crate::model::quota::{MAX_BATCH_ENTRIES, MAX_VISIBILITY_SECONDS, MAX_WAIT_SECONDS, seconds};
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::node::Node;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ReceiveMessage {
    pub(crate) queue_url: Option<String>,
    pub(crate) max_number_of_messages: Option<i64>,
    pub(crate) visibility_timeout: Option<i64>,
    pub(crate) wait_time_seconds: Option<i64>,
    pub(crate) attribute_names: Option<List<String>>,
    pub(crate) message_system_attribute_names: Option<List<String>>,
    pub(crate) message_attribute_names: Option<List<String>>,
    pub(crate) receive_request_attempt_id: Option<String>,
}

impl Action for ReceiveMessage {
    const NAME: ActionName = ActionName::ReceiveMessage;
    type Output = Received;

    fn bytes_of_bodies(received: &Received) -> usize {
        received.deliveries.iter().map(|it| it.message.content.body.len()).sum()
    }

    async fn run(self, context: &Context<'_>) -> Result<Received> {
        let node = context.node;
        let named = context.named_by(self.queue_url.as_deref())?;
        let queue = context.find_or_auto_create(named, Self::NAME).await?;
        context.check_fifo_rate(&queue, Quota::FifoReceive)?;
        let refuse = |name, rule| {
            move |value| Error::invalid_value(name, value, format!("Must be {rule}, if provided."))
        };
        let relax = |asked: Option<i64>, most: u32| {
            asked.map(|it| if node.limits.is_relaxed { it.min(most.into()) } else { it })
        };
        let most = in_range(
            relax(self.max_number_of_messages, MAX_BATCH_ENTRIES),
            1..=MAX_BATCH_ENTRIES,
            refuse("MaxNumberOfMessages", "between 1 and 10"),
        )?;
        let wait = in_range(
            relax(self.wait_time_seconds, MAX_WAIT_SECONDS),
            0..=MAX_WAIT_SECONDS,
            refuse("WaitTimeSeconds", ">= 0 and <= 20"),
        )?;
        let visibility = in_range(
            self.visibility_timeout,
            0..=MAX_VISIBILITY_SECONDS,
            refuse("VisibilityTimeout", ">= 0 and <= 43200"),
        )?;
        let attempt_id = self.receive_request_attempt_id.filter(|_| queue.name.is_fifo());
        check_token("ReceiveRequestAttemptId", attempt_id.as_deref())?;

        let system = [self.attribute_names, self.message_system_attribute_names].map(items);
        let selection =
            Selection::new(system.into_iter().flatten(), items(self.message_attribute_names));
        let fifo = queue.name.is_fifo();
        let request = ReceiveRequest {
            max_messages: most.unwrap_or(1) as usize,
            max_if_short: if fifo { None } else { node.faults.partial_receive() },
            visibility: visibility.map(seconds),
            attempt_id,
        };
        let poll =
            Poll { wait: seconds(wait.unwrap_or(queue.settings.wait_seconds)), queue, request };
        let mut deliveries = if node.faults.polls_linger() {
            // A task of its own goes on when this request is dropped.
            let (node, closing) = (node.clone(), context.closing.cloned());
            let lingering = tokio::spawn(async move { poll.run(&node, closing.as_ref()).await });
            lingering.await.map_err(Error::internal)??
        } else {
            poll.run(node, context.closing).await?
        };
        let skew = node.faults.clock_skew();
        for Delivery { message, .. } in &mut deliveries {
            message.sent_at = message.sent_at + skew;
            message.progress.first_received_at = message.progress.first_received_at + skew;
        }
        Ok(Received { deliveries, selection, fifo, node: node.clone() })
    }
}

struct Poll {
    queue: Arc<Definition>,
    request: ReceiveRequest,
    wait: Duration,
}

impl Poll {
    async fn run(&self, node: &Node, closing: Option<&CancellationToken>) -> Result<Vec<Delivery>> {
        let wait = Wait { time: self.wait, closing, buffers: &node.buffers };
        let taken = node.backend.receive(&self.queue, &self.request, wait).await?;
        taken.or_else(|error| match error {
            ReceiveError::TooManyInFlight if self.wait.is_zero() && !self.queue.name.is_fifo() => {
                Err(Code::OverLimit.error("The maximum number of in flight messages is reached."))
            }
            ReceiveError::TooManyInFlight => Ok(Vec::new()),
            ReceiveError::AttemptNotRetryable => Err(Error::invalid_value(
                "ReceiveRequestAttemptId",
                self.request.attempt_id.as_deref().unwrap_or_default(),
                "The receiveRequestAttemptId is not valid anymore since the receive call is not \
                 retryable.",
            )),
        })
    }
}
