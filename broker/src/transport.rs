//! RPC's `Transport`, in process. It runs the same actions as the wire does, checks included.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use sqs_rpc_core::protocol::data_type;
use sqs_rpc_core::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage, Sender,
    Transport, TransportError,
};

use crate::actions::attributes::GetQueueAttributes;
use crate::actions::batch::{Batch, BatchOutput};
use crate::actions::collections::Pairs;
use crate::actions::queues::{CreateQueue, DeleteQueue, GetQueueUrl, ListQueues};
use crate::actions::receipts::{ChangeMessageVisibility, DeleteMessage};
use crate::actions::receive::ReceiveMessage;
use crate::actions::send::SendMessage;
use crate::actions::tags::{ListQueueTags, TagQueue};
use crate::actions::{self, Action, Context, Input};
use crate::error::Error;
use crate::model::access::Caller;
use crate::model::action::ActionName;
use crate::model::message::Delivery;
use crate::model::message_attributes::{SentValue, Value};
use crate::model::text::Text;
use crate::node::Node;

/// A [`Transport`] to a broker in the same process. [`Broker::transport`](crate::Broker::transport) makes one.
#[derive(Clone)]
pub struct BrokerTransport {
    node: Arc<Node>,
    caller: Arc<Caller>,
}

impl BrokerTransport {
    pub(crate) fn new(node: Arc<Node>, caller: Arc<Caller>) -> Self {
        Self { node, caller }
    }

    /// Who its messages are from, as a handler's `sender()` tells it.
    pub fn sender(&self) -> Sender {
        let own = self.caller.principal().map(|it| &it.sender_id);
        Sender::new(own.unwrap_or(&self.node.account.sender_id).clone())
    }

    /// As [`Broker::request`](crate::Broker::request), with this transport's rights.
    ///
    /// # Errors
    /// Whatever SQS would refuse the request with.
    pub async fn request(
        &self,
        action: &str,
        parameters: serde_json::Value,
    ) -> Result<serde_json::Value, Error> {
        let context = Context::in_process(&self.node, &self.caller);
        let result =
            actions::perform(ActionName::parse(action)?, Input::Tree(parameters), &context).await;
        result.inspect_err(|error| self.node.stats.count_error(error))
    }

    async fn perform<A: Action>(&self, request: A) -> Result<A::Output, TransportError> {
        let context =
            Context { shows_digests: false, ..Context::in_process(&self.node, &self.caller) };
        let result = context.perform(request).await;
        result
            .inspect_err(|error| self.node.stats.count_error(error))
            .map_err(|error| classify(&error))
    }

    async fn perform_batch<I: Sync, E, T>(
        &self,
        queue: &str,
        items: &[I],
        entry: fn(Option<String>, &I) -> E,
    ) -> BatchResult
    where
        Batch<E>: Action<Output = BatchOutput<T>>,
    {
        let entries = items.iter().enumerate().map(|(id, item)| entry(Some(id.to_string()), item));
        let batch = Batch { queue_url: Some(queue.to_owned()), entries: Some(entries.collect()) };
        let results = self.perform(batch).await?.results;
        Ok(results.iter().map(|result| result.as_ref().map(|_| ()).map_err(classify)).collect())
    }
}

fn classify(error: &Error) -> TransportError {
    TransportError::from_sqs(error.code(), error.message(), error.is_senders_fault())
}

fn pairs(properties: &Properties) -> Option<Pairs> {
    Some(Pairs(properties.clone().into_iter().collect()))
}

fn whole_seconds(span: Duration) -> i64 {
    span.as_secs().try_into().unwrap_or(i64::MAX)
}

#[async_trait]
impl Transport for BrokerTransport {
    async fn queue_url(&self, name: &str) -> Result<String, TransportError> {
        let request = GetQueueUrl { queue_name: Some(name.to_owned()), owner: None };
        Ok(self.perform(request).await?.queue_url)
    }

    async fn create_queue(
        &self,
        name: &str,
        attributes: &Properties,
        tags: &Properties,
    ) -> Result<String, TransportError> {
        let queue_name = Some(name.to_owned());
        let request = CreateQueue { queue_name, attributes: pairs(attributes), tags: pairs(tags) };
        Ok(self.perform(request).await?.queue_url)
    }

    async fn delete_queue(&self, queue: &str) -> Result<(), TransportError> {
        self.perform(DeleteQueue { queue_url: Some(queue.to_owned()) }).await
    }

    async fn list_queues(
        &self,
        prefix: &str,
        next_token: Option<&str>,
    ) -> Result<QueuePage, TransportError> {
        let request = ListQueues {
            queue_name_prefix: Some(prefix.to_owned()),
            max_results: Some(1000),
            next_token: next_token.map(str::to_owned),
        };
        let list = self.perform(request).await?;
        let mut page = QueuePage::default();
        (page.urls, page.next_token) = (list.queue_urls, list.next_token);
        Ok(page)
    }

    async fn queue_attributes(&self, queue: &str) -> Result<Properties, TransportError> {
        let attribute_names = Some(["All".to_owned()].into_iter().collect());
        let request = GetQueueAttributes { queue_url: Some(queue.to_owned()), attribute_names };
        Ok(self.perform(request).await?.attributes)
    }

    async fn queue_tags(&self, queue: &str) -> Result<Properties, TransportError> {
        Ok(self.perform(ListQueueTags { queue_url: Some(queue.to_owned()) }).await?.tags)
    }

    async fn tag_queue(&self, queue: &str, tags: &Properties) -> Result<(), TransportError> {
        self.perform(TagQueue { queue_url: Some(queue.to_owned()), tags: pairs(tags) }).await
    }

    async fn send(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        self.perform_batch(queue, messages, |id, message| {
            let attributes = (message.attributes.iter()).map(|(name, value)| {
                (name.clone(), SentValue::text(data_type(name), value.clone()))
            });
            SendMessage {
                id,
                message_body: Some(Text::Unicode(message.body.clone())),
                message_attributes: Some(Pairs(attributes.collect())),
                message_group_id: message.group_id.as_deref().map(Arc::from),
                message_deduplication_id: message.deduplication_id.as_deref().map(Arc::from),
                delay_seconds: message.delay.map(whole_seconds),
                ..SendMessage::default()
            }
        })
        .await
    }

    async fn receive(
        &self,
        queue: &str,
        options: ReceiveOptions,
    ) -> Result<Vec<ReceivedMessage>, TransportError> {
        let request = ReceiveMessage {
            queue_url: Some(queue.to_owned()),
            max_number_of_messages: Some(options.max_messages.try_into().unwrap_or(i64::MAX)),
            visibility_timeout: options.visibility_timeout.map(whole_seconds),
            wait_time_seconds: Some(whole_seconds(options.wait)),
            ..ReceiveMessage::default()
        };
        let deliveries = self.perform(request).await?.deliveries.into_iter();
        Ok(deliveries.map(|it| received(it, &self.node.account.sender_id)).collect())
    }

    async fn delete(&self, queue: &str, receipt_handles: &[String]) -> BatchResult {
        self.perform_batch(queue, receipt_handles, |id, handle| DeleteMessage {
            id,
            receipt_handle: Some(handle.clone()),
            ..DeleteMessage::default()
        })
        .await
    }

    async fn change_visibility(&self, queue: &str, changes: &[(String, Duration)]) -> BatchResult {
        self.perform_batch(queue, changes, |id, (handle, timeout)| ChangeMessageVisibility {
            id,
            receipt_handle: Some(handle.clone()),
            visibility_timeout: Some(whole_seconds(*timeout)),
            queue_url: None,
        })
        .await
    }

    fn now(&self) -> Option<SystemTime> {
        Some(self.node.shown_time())
    }

    fn receive_is_cancel_safe(&self) -> bool {
        !self.node.faults.can_strand_messages()
    }
}

fn received(Delivery { receipt, message }: Delivery, administrator: &Arc<str>) -> ReceivedMessage {
    let extras = message.content.extras();
    let mut received = ReceivedMessage::default();
    received.message_id = message.id.to_string();
    received.receipt_handle = receipt.to_string();
    let texts = extras.attributes.iter().filter_map(|attribute| match &attribute.value {
        Value::Text(text) => Some((attribute.name.clone(), text.clone())),
        _ => None,
    });
    received.attributes = texts.collect();
    received.group_id = extras.group.as_deref().map(str::to_owned);
    received.sender = Some(Sender::new(extras.sender.as_ref().unwrap_or(administrator).clone()));
    received.receive_count = message.progress.receive_count;
    received.sent_at = Some(message.sent_at.into());
    received.first_received_at = Some(message.progress.first_received_at.into());
    received.body = message.content.body;
    received
}

impl fmt::Debug for BrokerTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrokerTransport").finish_non_exhaustive()
    }
}
