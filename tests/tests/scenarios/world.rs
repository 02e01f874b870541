//! A broker with a small service on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqs_broker::{Broker, BrokerBuilder, Clock, Faults, Listener};
use sqs_rpc_client::{
    CallError, Client, ClientBuilder, Execution, FailureKind, RejectionCode, Service,
};
use sqs_rpc_core::{Method, OutgoingMessage, Properties, SqsTransport, Transport};
use sqs_rpc_server::{Context, Monitor, Outcome, Server, ServerBuilder, ShutdownError};
use sqs_rpc_tests::{Faulty, FaultyStore};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::nodes::Nodes;

pub(crate) const QUEUE: &str = "work";

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A request that says what its handler should do.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    Echo(String),
    Sleep(Duration),
    Fail(Trouble),
    Produce { bytes: usize },
    Panic,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Trouble {
    Passing,
    Lasting,
}

impl Method for Job {
    const NAME: &'static str = "job";
    type Response = String;
    type Error = Trouble;

    fn retryable(error: &Trouble) -> bool {
        *error == Trouble::Passing
    }
}

pub(crate) fn echo(text: impl ToString) -> Job {
    Job::Echo(text.to_string())
}

pub(crate) async fn work(job: Job, _: Context) -> Result<String, Trouble> {
    match job {
        Job::Echo(text) => Ok(text),
        Job::Sleep(span) => {
            sleep(span).await;
            Ok("rested".to_owned())
        }
        Job::Fail(trouble) => Err(trouble),
        Job::Produce { bytes } => Ok("x".repeat(bytes)),
        Job::Panic => panic!("as requested"),
    }
}

pub(crate) struct World {
    pub(crate) broker: Broker,
    transport: Arc<dyn Transport>,
    /// The way to a second node, and whose turn it is.
    second: Option<(Arc<dyn Transport>, AtomicBool, Listener)>,
    _nodes: Option<Nodes>,
    /// Whether time is fake and the broker tidy, so that nothing happens twice.
    pub(crate) is_exact: bool,
    /// The wait before each look at SQS, which a real account pays for.
    pace: Duration,
    /// The context of every handler that started, in order.
    pub(crate) runs: Arc<Mutex<Vec<Context>>>,
}

pub(crate) struct Serving {
    pub(crate) monitor: Monitor,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), ShutdownError>>,
}

impl World {
    fn new(broker: Broker, transport: Arc<dyn Transport>) -> Self {
        Self {
            broker,
            transport,
            second: None,
            _nodes: None,
            is_exact: false,
            pace: Duration::ZERO,
            runs: Arc::default(),
        }
    }

    pub(crate) fn in_process() -> Self {
        Self::on(Broker::builder().clock(Clock::tokio()).seed(7).build())
    }

    pub(crate) fn on(broker: Broker) -> Self {
        let transport = Arc::new(broker.transport());
        Self { is_exact: true, ..Self::new(broker, transport) }
    }

    pub(crate) fn with_faults(faults: Faults) -> Self {
        let world = Self::in_process();
        world.broker.set_faults(faults);
        Self { is_exact: false, ..world }
    }

    pub(crate) async fn over_http() -> (Self, Listener) {
        Self::over_http_to(Broker::builder()).await
    }

    /// With two nodes, each new transport goes to the other.
    pub(crate) async fn over_http_to(broker: BrokerBuilder) -> (Self, Listener) {
        let nodes = Nodes::start(broker).await;
        let listener = nodes.brokers[0].listen("127.0.0.1:0").await.unwrap();
        let mut world =
            Self::new(nodes.brokers[0].clone(), Arc::new(sdk_transport(listener.url())));
        if let Some(second) = nodes.brokers.get(1) {
            let listener = second.listen("127.0.0.1:0").await.unwrap();
            world.second =
                Some((Arc::new(sdk_transport(listener.url())), AtomicBool::new(false), listener));
        }
        (Self { _nodes: Some(nodes), ..world }, listener)
    }

    /// Its `broker` plays no part.
    pub(crate) fn at_endpoint(transport: Arc<dyn Transport>) -> Self {
        Self { pace: millis(250), ..Self::new(Broker::new(), transport) }
    }

    /// A way to the broker with faults of its own.
    pub(crate) fn sqs(&self) -> Faulty {
        let second = self.second.as_ref().filter(|(_, turn, _)| turn.fetch_not(Ordering::Relaxed));
        Faulty::new(second.map_or(&self.transport, |(transport, ..)| transport).clone())
    }

    pub(crate) fn server(&self, sqs: Faulty) -> ServerBuilder {
        self.server_on(sqs, QUEUE)
    }

    pub(crate) fn server_on(&self, sqs: Faulty, queue: &str) -> ServerBuilder {
        let runs = self.runs.clone();
        Server::builder(sqs, queue).create_queue().route(move |job, context: Context| {
            runs.lock().push(context.clone());
            work(job, context)
        })
    }

    pub(crate) async fn serve(&self) -> Serving {
        start(self.server(self.sqs())).await
    }

    pub(crate) async fn connect(&self) -> (Client, Service) {
        connect(self.sqs()).await
    }

    pub(crate) async fn connect_with(&self, store: &FaultyStore) -> (Client, Service) {
        connect_as(Client::builder(self.sqs()).store(store.clone())).await
    }

    pub(crate) async fn serve_with(&self, store: &FaultyStore) -> Serving {
        start(self.server(self.sqs()).store(store.clone())).await
    }

    pub(crate) fn run_count(&self) -> usize {
        self.runs.lock().len()
    }

    pub(crate) async fn create_queue(&self, name: &str) -> String {
        let none = Properties::new();
        let url = self.transport.create_queue(name, &none, &none).await.unwrap();
        until(async || self.look().await.queue_url(name).await.is_ok()).await;
        url
    }

    async fn look(&self) -> &dyn Transport {
        if !self.pace.is_zero() {
            sleep(self.pace).await;
        }
        &*self.transport
    }

    pub(crate) async fn reply_queues(&self) -> Vec<String> {
        self.look().await.list_queues("rpc-reply-", None).await.unwrap().urls
    }

    pub(crate) async fn depth(&self, queue: &str) -> usize {
        let url = self.look().await.queue_url(queue.rsplit('/').next().unwrap()).await.unwrap();
        depth(self.transport.queue_attributes(&url).await.unwrap())
    }

    pub(crate) async fn until_empty(&self, queue: &str) {
        until(async || self.depth(queue).await == 0).await;
    }

    /// Moves the dead letters of the default queue back to it.
    pub(crate) async fn redrive(&self) {
        let arn = async |name| self.sqs().queue_attributes(name).await.unwrap()["QueueArn"].clone();
        let task = json!({"SourceArn": arn("work-dlq").await, "DestinationArn": arn(QUEUE).await});
        self.broker.request("StartMessageMoveTask", task).await.unwrap();
    }

    /// Sends a message as a peer in another language would.
    pub(crate) async fn post(&self, queue: &str, body: &str, attributes: &[(&str, &str)]) {
        let mut message = OutgoingMessage::new(body);
        message.attributes =
            attributes.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        self.transport.send(queue, &[message]).await.unwrap().remove(0).unwrap();
    }
}

/// The messages in the queue with these attributes, hidden ones included.
pub(crate) fn depth(attributes: Properties) -> usize {
    let count = |name: &str| attributes[name].parse::<usize>().unwrap();
    ["", "NotVisible", "Delayed"]
        .map(|it| count(&format!("ApproximateNumberOfMessages{it}")))
        .iter()
        .sum()
}

pub(crate) fn sdk_config() -> aws_sdk_sqs::config::Builder {
    aws_sdk_sqs::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("test", "test", None, None, "test"))
}

pub(crate) fn sdk_transport(endpoint: &str) -> SqsTransport {
    SqsTransport::new(aws_sdk_sqs::Client::from_conf(sdk_config().endpoint_url(endpoint).build()))
}

pub(crate) async fn connect(sqs: Faulty) -> (Client, Service) {
    connect_as(Client::builder(sqs)).await
}

pub(crate) async fn connect_as(builder: ClientBuilder) -> (Client, Service) {
    let client = builder.connect().await.unwrap();
    let service = client.service(QUEUE).await.unwrap();
    (client, service)
}

pub(crate) async fn start(builder: ServerBuilder) -> Serving {
    let server = builder.build().await.unwrap();
    let monitor = server.monitor();
    let (stop, stopped) = oneshot::channel();
    let task = tokio::spawn(server.run_with_cutoff(stopped, async {}));
    Serving { monitor, stop, task }
}

impl Serving {
    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap().unwrap();
    }

    /// Even if SQS does not confirm the last of its work.
    pub(crate) async fn stop_anyhow(self) {
        drop(self.stop);
        let _ = self.task.await.unwrap();
    }

    pub(crate) async fn crash(self) {
        self.task.abort();
        self.task.await.unwrap_err();
    }

    pub(crate) async fn until(&self, outcome: Outcome, count: u64) {
        until(async || self.monitor.count(outcome) >= count).await;
    }
}

/// Has each of `callers` make its calls one after the other.
pub(crate) async fn keep_in_flight(service: &Service, callers: u32, calls_each: u32) {
    let caller = |_| {
        let service = service.clone();
        async move {
            for n in 0..calls_each {
                service.call(echo(n)).await.unwrap();
            }
        }
    };
    (0..callers).map(caller).collect::<JoinSet<()>>().join_all().await;
}

/// Waits for something that gives no signal of its own. On AWS, a count can lag by over a minute.
pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(secs(150), polling).await.expect("the condition never came true");
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug, E: std::fmt::Debug>(
    result: Result<T, CallError<E>>,
    kind: FailureKind,
    execution: Execution,
    mentions: &str,
) {
    let Err(CallError::Failed(failure)) = result else { panic!("did not fail: {result:?}") };
    assert_eq!((failure.kind(), failure.execution()), (kind, execution), "{failure}");
    assert!(failure.to_string().contains(mentions), "{failure}");
}

/// The code with which a call was rejected, if it was.
pub(crate) fn rejection<T, E>(result: &Result<T, CallError<E>>) -> Option<RejectionCode> {
    Some(result.as_ref().err()?.failure()?.rejection()?.code())
}

/// The text of the failure that a call ended with.
#[track_caller]
pub(crate) fn failure_text<T: std::fmt::Debug, E>(result: Result<T, CallError<E>>) -> String {
    result.unwrap_err().failure().expect("not the method's error").to_string()
}

/// Starts the calls or sends at once, and gives their results in order.
pub(crate) fn together<C: IntoFuture>(
    calls: impl IntoIterator<Item = C>,
) -> impl Future<Output = Vec<C::Output>> {
    join_all(calls.into_iter().map(C::into_future))
}
