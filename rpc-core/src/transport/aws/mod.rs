//! [`Transport`] over the AWS SDK.

mod clock;
mod credentials;
mod errors;
mod hooks;
mod messages;
mod region;

use std::collections::HashMap;
use std::error::Error;
use std::hash::Hash;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::config::StalledStreamProtectionConfig;
use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use aws_sdk_sqs::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::{
    ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry, QueueAttributeName,
};

use self::clock::QueueClock;
use self::errors::{by_position, classify, unbuildable};
use self::hooks::Hooks;
use super::error::{TransportError, TransportErrorKind};
use super::interface::{BatchResult, Properties, QueuePage, ReceiveOptions, Transport};
use super::own_pool;
use crate::protocol::{OutgoingMessage, ReceivedMessage, is_later};

/// Amazon SQS, or anything that speaks its protocol, through `aws-sdk-sqs`. Cheap to clone.
#[derive(Clone, Debug)]
pub struct SqsTransport {
    client: Client,
    clock: QueueClock,
}

impl SqsTransport {
    /// Connects as the AWS CLI would: by the standard environment variables, profiles and roles.
    /// It needs the feature `aws-config`.
    #[cfg(feature = "aws-config")]
    pub async fn from_env() -> Self {
        Self::new(Client::new(
            &aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await,
        ))
    }

    /// Uses the endpoint, region, credentials and HTTP client of `client`.
    ///
    /// Its retries and its timeouts, but for connecting, do not apply here: clients and servers
    /// bring their own, which know a long poll from a hang and when a call's time is up.
    /// Credentials get two minutes to load. A queue URL of another region is refused.
    pub fn new(client: Client) -> Self {
        let clock = QueueClock::default();
        let timeouts = TimeoutConfig::builder()
            .disable_read_timeout()
            .disable_operation_timeout()
            .operation_attempt_timeout(credentials::TIMEOUT);
        // Configured once: an override on each operation would be paid for on each request.
        let config = (client.config().to_builder())
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts.build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .interceptor(Hooks { clock: clock.clone(), credentials: Default::default() });
        Self { client: Client::from_conf(config.build()), clock }
    }

    /// Makes a request that names `queue` by its URL.
    async fn on<T, E, F>(&self, queue: &str, send: impl FnOnce() -> F) -> Result<T, TransportError>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        let own = self.client.config().region().map(AsRef::as_ref);
        let request = async { send().await.map_err(classify) };
        match region::of(queue).zip(own).filter(|(region, own)| region != own) {
            // Boxed, so that the future of the usual request is not twice as large.
            Some((region, own)) => Box::pin(region::across(region, own, request)).await,
            None => request.await,
        }
    }
}

#[async_trait]
impl Transport for SqsTransport {
    async fn queue_url(&self, name: &str) -> Result<String, TransportError> {
        let output = self.client.get_queue_url().queue_name(name).send().await.map_err(classify)?;
        output.queue_url.ok_or_else(no_url)
    }

    async fn create_queue(
        &self,
        name: &str,
        attributes: &Properties,
        tags: &Properties,
    ) -> Result<String, TransportError> {
        let request = self.client.create_queue().queue_name(name);
        let request = request.set_attributes(sdk_map(attributes)).set_tags(sdk_map(tags));
        request.send().await.map_err(classify)?.queue_url.ok_or_else(no_url)
    }

    async fn delete_queue(&self, queue: &str) -> Result<(), TransportError> {
        self.on(queue, || self.client.delete_queue().queue_url(queue).send()).await.map(drop)
    }

    async fn list_queues(
        &self,
        prefix: &str,
        next_token: Option<&str>,
    ) -> Result<QueuePage, TransportError> {
        // Without a page size SQS gives no token, and the list silently stops at 1,000.
        let request = self.client.list_queues().queue_name_prefix(prefix).max_results(1000);
        let output =
            request.set_next_token(next_token.map(str::to_owned)).send().await.map_err(classify)?;
        Ok(QueuePage { urls: output.queue_urls.unwrap_or_default(), next_token: output.next_token })
    }

    async fn queue_attributes(&self, queue: &str) -> Result<Properties, TransportError> {
        let request = self.client.get_queue_attributes().queue_url(queue);
        let output =
            self.on(queue, || request.attribute_names(QueueAttributeName::All).send()).await?;
        let attributes = output.attributes.into_iter().flatten();
        Ok(attributes.map(|(name, value)| (name.as_str().to_owned(), value)).collect())
    }

    async fn queue_tags(&self, queue: &str) -> Result<Properties, TransportError> {
        let output =
            self.on(queue, || self.client.list_queue_tags().queue_url(queue).send()).await?;
        Ok(output.tags.into_iter().flatten().collect())
    }

    async fn tag_queue(&self, queue: &str, tags: &Properties) -> Result<(), TransportError> {
        let request = self.client.tag_queue().queue_url(queue).set_tags(sdk_map(tags));
        self.on(queue, || request.send()).await.map(drop)
    }

    async fn send(&self, queue: &str, messages: &[OutgoingMessage]) -> BatchResult {
        let entries = numbered(messages, messages::send_entry)?;
        let request = self.client.send_message_batch().queue_url(queue).set_entries(Some(entries));
        let output = match messages.iter().any(|message| is_later(&message.attributes)) {
            // In Lambda the SDK passes the trace on, by which Lambda would end a request at its 16th hop.
            true => {
                let request = request.customize().mutate_request(|request| {
                    request.headers_mut().remove("x-amzn-trace-id");
                });
                Box::pin(self.on(queue, || request.send())).await?
            }
            false => self.on(queue, || request.send()).await?,
        };
        Ok(by_position(messages.len(), output.successful.iter().map(|e| e.id()), &output.failed))
    }

    async fn receive(
        &self,
        queue: &str,
        options: ReceiveOptions,
    ) -> Result<Vec<ReceivedMessage>, TransportError> {
        let request = (self.client.receive_message())
            .queue_url(queue)
            .max_number_of_messages(options.max_messages.try_into().unwrap_or(i32::MAX))
            .wait_time_seconds(seconds(options.wait))
            .set_visibility_timeout(options.visibility_timeout.map(seconds))
            .message_attribute_names("All")
            .set_message_system_attribute_names(Some(messages::SYSTEM_ATTRIBUTES.to_vec()));
        let output = self.on(queue, || request.send()).await?;
        Ok(output.messages.into_iter().flatten().map(messages::received).collect())
    }

    async fn delete(&self, queue: &str, handles: &[String]) -> BatchResult {
        let entries = numbered(handles, |id, handle| {
            DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(handle).build()
        })?;
        let request = self.client.delete_message_batch().queue_url(queue);
        let output = self.on(queue, || request.set_entries(Some(entries)).send()).await?;
        Ok(by_position(handles.len(), output.successful.iter().map(|e| e.id()), &output.failed))
    }

    async fn change_visibility(&self, queue: &str, changes: &[(String, Duration)]) -> BatchResult {
        let entries = numbered(changes, |id, (handle, timeout)| {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(id);
            entry.receipt_handle(handle).visibility_timeout(seconds(*timeout)).build()
        })?;
        let request = self.client.change_message_visibility_batch().queue_url(queue);
        let output = self.on(queue, || request.set_entries(Some(entries)).send()).await?;
        Ok(by_position(changes.len(), output.successful.iter().map(|e| e.id()), &output.failed))
    }

    fn now(&self) -> Option<SystemTime> {
        self.clock.now()
    }

    fn with_own_connections(&self) -> Option<Box<dyn Transport>> {
        let timeouts = TimeoutConfig::builder().read_timeout(own_pool::READ_TIMEOUT).build();
        let config = self.client.config().to_builder().timeout_config(timeouts).build();
        Some(Box::new(Self { client: Client::from_conf(config), clock: self.clock.clone() }))
    }
}

/// Builds batch entries whose ids are their positions, which are distinct whatever the items are.
fn numbered<T, E>(
    items: &[T],
    entry: impl Fn(String, &T) -> Result<E, BuildError>,
) -> Result<Vec<E>, TransportError> {
    let entries =
        items.iter().enumerate().map(|(position, item)| entry(position.to_string(), item));
    entries.collect::<Result<_, _>>().map_err(unbuildable)
}

fn sdk_map<K: for<'a> From<&'a str> + Eq + Hash>(map: &Properties) -> Option<HashMap<K, String>> {
    let entries = map.iter().map(|(name, value)| (name.as_str().into(), value.clone()));
    (!map.is_empty()).then(|| entries.collect())
}

fn seconds(span: Duration) -> i32 {
    span.as_secs().try_into().unwrap_or(i32::MAX)
}

fn no_url() -> TransportError {
    let message = "the answer has no queue URL; is the endpoint really SQS?";
    TransportError::new(TransportErrorKind::Refused, message)
}
