//! SIGKILL under load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::process::{Connection, Running, command};

const QUEUES: &str = "
    queues = [
        { name = 'jobs', dead-letter-queue = 'dead', max-receive-count = 1 },
        { name = 'dead' },
    ]";

/// What the clients know for sure, by message body.
#[derive(Default)]
struct Ledger {
    sent: BTreeSet<String>,
    /// A delete was asked for, so the message may be gone.
    deleting: BTreeSet<String>,
    deleted: BTreeSet<String>,
}

async fn produce(
    mut sqs: Connection,
    name: String,
    ledger: &Mutex<Ledger>,
    acks: &Semaphore,
) -> Option<()> {
    for number in 0..100_000 {
        let body = format!("{name}-{number}");
        let send = json!({"QueueUrl": "jobs", "MessageBody": body});
        assert_eq!(sqs.try_call("SendMessage", send).await?.0, 200);
        ledger.lock().sent.insert(body);
        acks.add_permits(1);
    }
    None
}

/// Deletes the even messages, and leaves the odd ones for the next receive to dead-letter.
async fn consume(mut sqs: Connection, ledger: &Mutex<Ledger>) -> Option<()> {
    for _ in 0..100_000 {
        let poll = json!({"QueueUrl": "jobs", "WaitTimeSeconds": 20, "VisibilityTimeout": 600});
        let (_, received) = sqs.try_call("ReceiveMessage", poll).await?;
        let Some(body) = received["Messages"][0]["Body"].as_str() else { continue };
        let handle = &received["Messages"][0]["ReceiptHandle"];
        let settle = json!({"QueueUrl": "jobs", "ReceiptHandle": handle, "VisibilityTimeout": 0});
        if body.ends_with(['0', '2', '4', '6', '8']) {
            ledger.lock().deleting.insert(body.to_owned());
            assert_eq!(sqs.try_call("DeleteMessage", settle).await?.0, 200);
            ledger.lock().deleted.insert(body.to_owned());
        } else {
            assert_eq!(sqs.try_call("ChangeMessageVisibility", settle).await?.0, 200);
        }
    }
    None
}

/// Each body in a copy of the folder, with the queues that hold it, hidden or not.
async fn census(folder: &TempDir) -> BTreeMap<String, Vec<&'static str>> {
    let copy = TempDir::new().unwrap();
    for name in ["broker.sqlite", "broker.sqlite-wal"] {
        std::fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
    }
    let clock = sqs_broker::Clock::manual();
    clock.advance(std::time::Duration::from_secs(3600));
    let broker = sqs_broker::Broker::builder().clock(clock).open(&copy).unwrap();
    let unlink = json!({"QueueUrl": "jobs", "Attributes": {"RedrivePolicy": ""}});
    broker.request("SetQueueAttributes", unlink).await.unwrap();

    let mut held = BTreeMap::<_, Vec<_>>::new();
    for queue in ["jobs", "dead"] {
        let receive = json!({"QueueUrl": queue, "MaxNumberOfMessages": 10});
        while let Value::Array(messages) =
            broker.request("ReceiveMessage", receive.clone()).await.unwrap()["Messages"].take()
        {
            for message in messages {
                held.entry(message["Body"].as_str().unwrap().to_owned()).or_default().push(queue);
            }
        }
    }
    held
}

/// `SQS_RPC_KILLS` sets the number of kills.
#[tokio::test]
async fn sigkill_under_load_loses_nothing_that_was_acknowledged() {
    let kills = std::env::var("SQS_RPC_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("queues.toml");
    std::fs::write(&config, QUEUES).unwrap();
    let flags =
        ["--data-dir", folder.path().to_str().unwrap(), "--config", config.to_str().unwrap()];
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let mut rng = fastrand::Rng::with_seed(9);

    for round in 1..=kills {
        let broker = Running::start(command(&flags)).await;
        let acks = Arc::new(Semaphore::new(0));
        let mut clients = JoinSet::new();
        for client in 0..12 {
            let (sqs, ledger, acks) = (broker.connect().await, ledger.clone(), acks.clone());
            clients.spawn(async move {
                match client {
                    0..4 => produce(sqs, format!("{round}-{client}"), &ledger, &acks).await,
                    _ => consume(sqs, &ledger).await,
                }
            });
        }
        let _enough = acks.acquire_many(rng.u32(20..200)).await.unwrap();
        broker.stop("KILL").await;
        clients.join_all().await;

        // Harm done by one kill stays, so a census now and then sees it.
        if round % 10 == 0 || round == kills {
            let held = census(&folder).await;
            let Ledger { sent, deleting, deleted } = &*ledger.lock();
            assert_eq!(sent.difference(deleting).find(|body| !held.contains_key(*body)), None);
            assert_eq!(deleted.iter().find(|body| held.contains_key(*body)), None);
            assert_eq!(held.iter().find(|(_, queues)| queues.len() > 1), None);
            let dead = held.values().filter(|queues| **queues == ["dead"]).count();
            assert!(dead > 0 && !deleted.is_empty(), "the load must delete and dead-letter");
            println!("{round} kills: {} sent, {} deleted, {dead} dead", sent.len(), deleted.len());
        }
    }
}
