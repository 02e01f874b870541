//! What a fake service has in the place of SQS: only a clock, which follows tokio's.

use std::time::{Duration, SystemTime};

use sqs_rpc_core::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage,
    Transport, TransportError, TransportErrorKind, async_trait,
};
use tokio::time::Instant;

pub(super) struct NoQueue(SystemTime, Instant);

impl NoQueue {
    pub(super) fn new() -> Self {
        Self(SystemTime::now(), Instant::now())
    }
}

type Answer<T> = Result<T, TransportError>;

fn missing<T>() -> Answer<T> {
    Err(TransportError::new(TransportErrorKind::QueueMissing, "a fake has no queue"))
}

#[async_trait]
impl Transport for NoQueue {
    fn now(&self) -> Option<SystemTime> {
        Some(self.0 + self.1.elapsed())
    }

    async fn queue_url(&self, _: &str) -> Answer<String> {
        missing()
    }

    async fn create_queue(&self, _: &str, _: &Properties, _: &Properties) -> Answer<String> {
        missing()
    }

    async fn delete_queue(&self, _: &str) -> Answer<()> {
        missing()
    }

    async fn list_queues(&self, _: &str, _: Option<&str>) -> Answer<QueuePage> {
        missing()
    }

    async fn queue_attributes(&self, _: &str) -> Answer<Properties> {
        missing()
    }

    async fn queue_tags(&self, _: &str) -> Answer<Properties> {
        missing()
    }

    async fn tag_queue(&self, _: &str, _: &Properties) -> Answer<()> {
        missing()
    }

    async fn send(&self, _: &str, _: &[OutgoingMessage]) -> BatchResult {
        missing()
    }

    async fn receive(&self, _: &str, _: ReceiveOptions) -> Answer<Vec<ReceivedMessage>> {
        missing()
    }

    async fn delete(&self, _: &str, _: &[String]) -> BatchResult {
        missing()
    }

    async fn change_visibility(&self, _: &str, _: &[(String, Duration)]) -> BatchResult {
        missing()
    }
}
