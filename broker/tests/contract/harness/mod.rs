//! A broker on a real socket with a manual clock, and a client that speaks either protocol. With
//! two nodes, each request goes to a random one, as through a load balancer.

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

use fastrand::Rng;
use parking_lot::Mutex;
use sqs_broker::{Broker, BrokerBuilder, Clock, Faults, Listener};

use crate::nodes::Nodes;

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
    /// That of the first node, which queue URLs name.
    pub(crate) listener: Arc<Listener>,
    balancer: Arc<Mutex<Balancer>>,
    pub(crate) clock: Clock,
    headers: Vec<(&'static str, String)>,
    /// The id of the key that it signs with.
    key: Option<&'static str>,
}

struct Balancer {
    listeners: Vec<Arc<Listener>>,
    rng: Rng,
    _nodes: Nodes,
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
        let (_nodes, mut listeners) =
            (Nodes::start(builder.clock(clock.clone())).await, Vec::new());
        for broker in &_nodes.brokers {
            listeners.push(Arc::new(broker.listen("127.0.0.1:0").await.unwrap()));
        }
        let (listener, rng) = (listeners[0].clone(), Rng::with_seed(2012));
        let balancer = Arc::new(Mutex::new(Balancer { listeners, rng, _nodes }));
        Self { protocol, listener, balancer, clock, headers: Vec::new(), key: None }
    }

    /// A client of the same broker that adds a header to each request.
    pub(crate) fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    /// A client of the same broker that signs with a key whose id is also its secret.
    pub(crate) fn signing_as(&self, key: &'static str) -> Self {
        Self { key: Some(key), ..self.clone() }
    }

    fn any_node(&self) -> Arc<Listener> {
        let Balancer { listeners, rng, .. } = &mut *self.balancer.lock();
        listeners[rng.usize(..listeners.len())].clone()
    }

    pub(crate) fn broker(&self) -> Broker {
        self.any_node().broker().clone()
    }

    /// Faults belong to a node, so from now on the first gets every request.
    pub(crate) fn set_faults(&self, faults: Faults) {
        self.balancer.lock().listeners.truncate(1);
        self.broker().set_faults(faults);
    }

    fn brokers(&self) -> Vec<Broker> {
        self.balancer.lock().listeners.iter().map(|it| it.broker().clone()).collect()
    }

    pub(crate) fn request_count(&self) -> u64 {
        self.brokers().iter().map(Broker::request_count).sum()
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
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let sign =
            |request: Request, key| request.signed(key, self.listener.address(), self.clock.now());
        self.key.into_iter().fold(request, sign)
    }

    pub(crate) async fn exchange(&self, request: Request) -> Reply {
        request.send_via(self.any_node().address(), self.listener.address()).await.unwrap()
    }

    /// What the console's script is told.
    #[cfg(feature = "console")]
    pub(crate) async fn console(&self, path: &str, parameters: Value) -> Value {
        let request = Request::new("POST", &format!("/console/{path}"), parameters.to_string());
        let login = |request: Request, key| request.header("authorization", &basic(key));
        let request = self.key.into_iter().fold(request, login);
        let reply =
            request.send_unchecked(self.any_node().address(), self.listener.address()).await;
        serde_json::from_str(&reply.unwrap().body).unwrap()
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

    /// Runs until there have been `count` requests, and a long poll for `queue` among them is parked.
    pub(crate) async fn until_parked(&self, count: u64, queue: &str) {
        promptly(async {
            while self.request_count() < count {
                tokio::task::yield_now().await;
            }
        })
        .await;
        // Tests have one thread, and a node takes a queue's requests to its database in order.
        for broker in self.brokers() {
            let _may_be_refused =
                broker.request("GetQueueAttributes", json!({"QueueUrl": queue})).await;
        }
    }
}
