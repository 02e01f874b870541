//! A broker on a real socket with a manual clock, and a client that speaks either protocol.

mod http;
mod query;
mod queue;
mod refusal;
mod values;

pub(crate) use serde_json::{Value, json};

pub(crate) use self::http::{Reply, Request, promptly};
pub(crate) use self::query::{encode, flatten};
pub(crate) use self::queue::Queue;
pub(crate) use self::refusal::*;
pub(crate) use self::values::*;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use sqs_broker::{Broker, BrokerBuilder, Clock, Listener};

/// Turns each function into two tests, `<name>::json` and `<name>::query`.
macro_rules! on_both_protocols {
    ($(async fn $name:ident($sqs:ident: Sqs) $body:block)+) => {$(
        async fn $name($sqs: Sqs) $body

        mod $name {
            use crate::harness::{Protocol, Sqs};

            #[tokio::test]
            async fn json() {
                super::$name(Sqs::start(Protocol::Json).await).await;
            }

            #[tokio::test]
            async fn query() {
                super::$name(Sqs::start(Protocol::Query).await).await;
            }
        }
    )+};
}
pub(crate) use on_both_protocols;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Json,
    Query,
}

/// An answer in the JSON protocol's shape, whichever protocol carried it. No result is `null`.
pub(crate) type Answer = Result<Value, Refusal>;

#[derive(Clone)]
pub(crate) struct Sqs {
    pub(crate) protocol: Protocol,
    pub(crate) listener: Arc<Listener>,
    pub(crate) clock: Clock,
    headers: Vec<(&'static str, String)>,
}

impl Sqs {
    pub(crate) async fn start(protocol: Protocol) -> Self {
        Self::listen(protocol, Broker::builder()).await
    }

    /// A fresh broker with other options, reached through the same protocol.
    pub(crate) async fn restart(&self, builder: BrokerBuilder) -> Self {
        Self::listen(self.protocol, builder).await
    }

    async fn listen(protocol: Protocol, builder: BrokerBuilder) -> Self {
        let clock = Clock::manual();
        let listener = builder.clock(clock.clone()).build().listen("127.0.0.1:0").await.unwrap();
        Self { protocol, listener: Arc::new(listener), clock, headers: Vec::new() }
    }

    /// A client of the same broker that adds a header to each request.
    pub(crate) fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    pub(crate) fn broker(&self) -> &Broker {
        self.listener.broker()
    }

    pub(crate) fn url_of(&self, name: &str) -> String {
        format!("{}/000000000000/{name}", self.listener.url())
    }

    pub(crate) fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub(crate) fn now(&self) -> Duration {
        self.clock.now().duration_since(UNIX_EPOCH).unwrap()
    }

    pub(crate) fn request(&self, action: &str, parameters: &Value) -> Request {
        let request = match self.protocol {
            Protocol::Json => Request::json(action, parameters.to_string()),
            Protocol::Query => Request::form("/", flatten(action, parameters)),
        };
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub(crate) async fn exchange(&self, request: Request) -> Reply {
        request.send(self.listener.address()).await.unwrap()
    }

    pub(crate) async fn call(&self, action: &str, parameters: Value) -> Answer {
        let reply = self.exchange(self.request(action, &parameters)).await;
        match self.protocol {
            Protocol::Json => reply.json_answer(),
            Protocol::Query => reply.query_answer(action),
        }
    }

    pub(crate) async fn ok(&self, action: &str, parameters: Value) -> Value {
        self.call(action, parameters).await.unwrap_or_else(|error| panic!("{action}: {error:?}"))
    }

    pub(crate) async fn refused(&self, action: &str, parameters: Value) -> Refusal {
        let case = format!("{action} {:.300}", parameters.to_string());
        self.call(action, parameters).await.expect_err(&case)
    }

    pub(crate) async fn queue(&self, name: &str) -> Queue {
        self.queue_with(name, json!({})).await
    }

    /// A name that ends in `.fifo` makes a FIFO queue, by default with content-based ids.
    pub(crate) async fn queue_with(&self, name: &str, mut attributes: Value) -> Queue {
        if name.ends_with(".fifo") {
            let fifo = json!({"FifoQueue": "true", "ContentBasedDeduplication": "true"});
            attributes = merged(fifo, attributes);
        }
        let request = json!({"QueueName": name, "Attributes": attributes});
        let url = text(&self.ok("CreateQueue", request).await["QueueUrl"]).to_owned();
        Queue { sqs: self.clone(), url }
    }

    /// The two protocols word this one error differently.
    pub(crate) fn no_such_queue(&self) -> Refusal {
        let message = match self.protocol {
            Protocol::Json => "The specified queue does not exist.",
            Protocol::Query => "The specified queue does not exist for this wsdl version.",
        };
        prefixed("NonExistentQueue", message)
    }

    /// Runs until the broker has had `count` requests. Tests have one thread, so by then a long
    /// poll among them has got as far as it can and is parked.
    pub(crate) async fn until_request_count(&self, count: u64) {
        promptly(async {
            while self.broker().request_count() < count {
                tokio::task::yield_now().await;
            }
        })
        .await;
    }
}
