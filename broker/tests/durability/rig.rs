//! A stored broker on a manual clock, and crashes of it.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use sqs_broker::{Broker, Clock};
use tempfile::TempDir;

pub(crate) struct Rig {
    pub(crate) broker: Broker,
    pub(crate) clock: Clock,
    pub(crate) folder: TempDir,
}

pub(crate) fn arn(queue: &str) -> String {
    format!("arn:aws:sqs:us-east-1:000000000000:{queue}")
}

pub(crate) fn redrive(target: &str, max_receives: u32) -> String {
    json!({"deadLetterTargetArn": arn(target), "maxReceiveCount": max_receives}).to_string()
}

pub(crate) fn bodies(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message["Body"].as_str().unwrap()).collect()
}

/// The count of commits goes first, so that a commit meanwhile cannot leave it ahead of the log.
pub(crate) fn copy_files(from: &Path, to: &Path) {
    for name in ["commits", "broker.sqlite", "broker.sqlite-wal"] {
        if from.join(name).exists() {
            std::fs::copy(from.join(name), to.join(name)).unwrap();
        }
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::open(TempDir::new().unwrap(), Clock::manual())
    }

    pub(crate) fn open(folder: TempDir, clock: Clock) -> Self {
        Self {
            broker: Broker::builder().clock(clock.clone()).open(&folder).unwrap(),
            clock,
            folder,
        }
    }

    pub(crate) fn open_copy(of: &Path, clock: Clock) -> Self {
        let folder = TempDir::new().unwrap();
        copy_files(of, folder.path());
        Self::open(folder, clock)
    }

    /// Starts a broker on the files as they are right now: this one gets no chance to tidy up.
    pub(crate) fn crashed(&self) -> Self {
        Self::open_copy(self.folder.path(), self.clock.clone())
    }

    pub(crate) fn wait(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub(crate) async fn try_on(
        &self,
        queue: &str,
        action: &str,
        mut rest: Value,
    ) -> Result<Value, String> {
        rest["QueueUrl"] = queue.into();
        self.broker.request(action, rest).await.map_err(|error| error.code().to_owned())
    }

    pub(crate) async fn on(&self, queue: &str, action: &str, rest: Value) -> Value {
        self.try_on(queue, action, rest).await.unwrap()
    }

    pub(crate) async fn try_create(
        &self,
        name: &str,
        mut attributes: Value,
    ) -> Result<Value, String> {
        attributes["FifoQueue"] = json!(name.ends_with(".fifo").then_some("true"));
        self.try_on("", "CreateQueue", json!({"QueueName": name, "Attributes": attributes})).await
    }

    pub(crate) async fn create(&self, name: &str, attributes: Value) {
        self.try_create(name, attributes).await.unwrap();
    }

    /// On a FIFO queue, the body is also the deduplication id.
    pub(crate) async fn send(&self, queue: &str, body: &str) -> Value {
        let fifo = |value| queue.ends_with(".fifo").then_some(value);
        let send = json!({"MessageBody": body, "MessageGroupId": fifo("g"), "MessageDeduplicationId": fifo(body)});
        self.on(queue, "SendMessage", send).await
    }

    pub(crate) async fn receive_with(&self, queue: &str, mut rest: Value) -> Vec<Value> {
        rest["AttributeNames"] = json!(["All"]);
        rest["MessageAttributeNames"] = json!(["All"]);
        let result = self.try_on(queue, "ReceiveMessage", rest).await.unwrap_or_default();
        result["Messages"].as_array().cloned().unwrap_or_default()
    }

    pub(crate) async fn receive(&self, queue: &str) -> Vec<Value> {
        self.receive_with(queue, json!({"MaxNumberOfMessages": 10})).await
    }

    /// Like every answer but a receive's, this comes once all earlier changes are on disk.
    pub(crate) async fn attributes(&self, queue: &str) -> Value {
        let described =
            self.try_on(queue, "GetQueueAttributes", json!({"AttributeNames": ["All"]}));
        described.await.unwrap_or_default()["Attributes"].clone()
    }

    pub(crate) async fn tasks(&self, source: &str) -> Value {
        let list = json!({"SourceArn": arn(source), "MaxResults": 10});
        self.try_on("", "ListMessageMoveTasks", list).await.unwrap_or_default()["Results"].clone()
    }
}
