//! Requests of one FIFO group that are received together.

use std::sync::Arc;

use parking_lot::Mutex;
use sqs_broker::Faults;
use sqs_rpc_client::{Client, Service, TransportErrorKind};
use sqs_rpc_server::{Context, Server};
use sqs_rpc_tests::{Fault, Faulty, Operation, Seen};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::world::{Serving, World, millis, secs, start, together};

const FIFO: &str = "work.fifo";

/// Three servers that quick requests of other groups keep busy, so that they take batches.
struct Busy {
    world: World,
    service: Service,
    transports: Vec<Faulty>,
    /// The bodies that were run, and those that were received, without the quick ones.
    runs: Arc<Mutex<Vec<String>>>,
    received: Arc<Mutex<Vec<String>>>,
    _rest: (Client, Vec<Serving>, JoinSet<()>),
}

impl Busy {
    /// The group `g` holds `bodies` from the start. One that starts with `bad` fails, and `slow` takes long.
    async fn with(bodies: &[&str]) -> Self {
        let world = World::with_faults(Faults::new().latency(millis(5)..=millis(10)));
        let (runs, received) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Mutex<Vec<_>>>::default());
        let (transports, mut servers) = (vec![world.sqs(), world.sqs(), world.sqs()], Vec::new());
        for sqs in &transports {
            let (runs, received) = (runs.clone(), received.clone());
            sqs.watch(move |seen| match seen {
                Seen::Received(it) if &*it.body != "quick" => {
                    received.lock().push(it.body.to_string())
                }
                _ => {}
            });
            let handler = move |body: String, _: Context| {
                runs.lock().extend((body != "quick").then(|| body.clone()));
                async move {
                    if body == "slow" {
                        sleep(secs(600)).await;
                    }
                    if body.starts_with("bad") { Err(body) } else { Ok(body) }
                }
            };
            let server = Server::builder(sqs.clone(), FIFO).create_queue().max_concurrency(4);
            servers.push(start(server.route_raw("m", handler)).await);
        }
        let client = Client::connect(world.sqs()).await.unwrap();
        let (service, mut load) = (client.service(FIFO).await.unwrap(), JoinSet::new());
        let caller = service.clone();
        load.spawn(async move {
            for _ in 0..400 {
                together((0..6).map(|_| caller.call_raw("m", "quick").unordered())).await;
            }
        });
        sleep(secs(1)).await;
        let entries = (0..).zip(bodies).map(|(id, body): (u8, _)| {
            let method = serde_json::json!({"Method": {"DataType": "String", "StringValue": "m"}});
            serde_json::json!({
                "Id": id.to_string(), "MessageBody": body, "MessageAttributes": method,
                "MessageGroupId": "g", "MessageDeduplicationId": id.to_string(),
            })
        });
        let batch = serde_json::json!({"QueueUrl": FIFO, "Entries": Vec::from_iter(entries)});
        world.broker.request("SendMessageBatch", batch).await.unwrap();
        Self { world, service, transports, runs, received, _rest: (client, servers, load) }
    }

    fn runs(&self) -> Vec<String> {
        self.runs.lock().clone()
    }

    fn receives_of(&self, body: &str) -> usize {
        self.received.lock().iter().filter(|it| *it == body).count()
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_comes_in_one_batch_runs_in_order_on_one_receive_each() {
    let busy = Busy::with(&["1", "slow", "3"]).await;
    sleep(secs(1)).await;
    assert_eq!((busy.runs().len(), busy.receives_of("3")), (2, 1));
    sleep(secs(600)).await;
    assert_eq!(busy.runs(), ["1", "slow", "3"]);
    assert_eq!((busy.world.depth(FIFO).await, busy.received.lock().len()), (0, 3));
}

#[tokio::test(start_paused = true)]
async fn followers_outlast_the_receives_of_those_that_fail() {
    let busy = Busy::with(&["bad 1", "good 1", "bad 2", "good 2"]).await;
    sleep(secs(15)).await;
    assert_eq!(
        (busy.receives_of("bad 1"), busy.receives_of("good 1")),
        (4, 2),
        "{:?}",
        busy.received
    );
    sleep(secs(2 * 3600)).await;
    let mut runs = busy.runs();
    runs.dedup();
    assert_eq!(runs, ["bad 1", "good 1", "bad 2", "good 2"]);
    assert_eq!((busy.world.depth(FIFO).await, busy.world.depth("work-dlq.fifo").await), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_follower_waits_until_the_one_before_it_is_deleted() {
    let busy = Busy::with(&["slow", "2"]).await;
    sleep(secs(599)).await;
    assert_eq!(busy.receives_of("2"), 1);
    for sqs in &busy.transports {
        sqs.inject(Operation::Delete, 1000, Fault::Fail(TransportErrorKind::Unavailable));
    }
    sleep(secs(120)).await;
    assert!(!busy.runs().contains(&"2".to_owned()));
    busy.transports.iter().for_each(Faulty::mend);
    sleep(secs(2600)).await;
    assert_eq!(busy.runs().last().unwrap(), "2");
    busy.service.call_raw("m", "3").group("g").await.unwrap();
}
