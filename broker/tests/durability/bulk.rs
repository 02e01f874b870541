//! Jobs on more messages than one commit takes.

use std::path::Path;

use serde_json::{Value, json};
use sqs_broker::{Broker, Clock};
use tempfile::TempDir;

use crate::rig::{Rig, arn, bodies, copy_files, redrive};

const MANY: usize = 12_000;

async fn fill(rig: &Rig, queue: &str) {
    let mut senders = tokio::task::JoinSet::new();
    for first in (0..MANY).step_by(10) {
        let entry = |number: usize| {
            let id = queue.ends_with(".fifo").then(|| number.to_string());
            json!({"Id": number.to_string(), "MessageBody": "old", "MessageGroupId": id, "MessageDeduplicationId": id})
        };
        let batch =
            json!({"QueueUrl": queue, "Entries": Value::from_iter((first..first + 10).map(entry))});
        let broker = rig.broker.clone();
        senders.spawn(async move { broker.request("SendMessageBatch", batch).await.unwrap() });
    }
    senders.join_all().await;
}

async fn visible(rig: &Rig, queue: &str) -> usize {
    rig.attributes(queue).await["ApproximateNumberOfMessages"].as_str().unwrap().parse().unwrap()
}

fn number_in(folder: &Path, query: &str) -> u32 {
    let database = rusqlite::Connection::open(folder.join("broker.sqlite")).unwrap();
    database.query_row(query, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_crash_before_purged_rows_are_swept_brings_none_back() {
    let rig = Rig::new();
    rig.create("old.fifo", json!({})).await;
    fill(&rig, "old.fifo").await;
    let Rig { broker, folder, clock } = rig;
    drop(broker);
    // What the commit of a purge leaves.
    let database = rusqlite::Connection::open(folder.path().join("broker.sqlite")).unwrap();
    database.execute_batch("UPDATE queues SET slot = 1; PRAGMA user_version = 2").unwrap();
    drop(database);

    let rig = Rig::open(folder, clock);
    rig.create("new", json!({})).await;
    for queue in ["new", "old.fifo"] {
        rig.send(queue, "7").await;
    }
    let Rig { broker, folder, clock } = rig;
    drop(broker);
    assert_eq!(number_in(folder.path(), "SELECT count(*) FROM messages"), 2);
    assert_eq!(number_in(folder.path(), "SELECT count(*) FROM memos"), 1);
    assert_eq!(number_in(folder.path(), "PRAGMA user_version"), 3);
    let rig = Rig::open(folder, clock);
    for queue in ["new", "old.fifo"] {
        assert_eq!(bodies(&rig.receive(queue).await), ["7"]);
    }
}

#[tokio::test]
async fn a_purge_or_delete_is_stored_at_once_and_its_rows_go_in_later_commits() {
    for action in ["PurgeQueue", "DeleteQueue"] {
        let rig = Rig::new();
        rig.create("q.fifo", json!({})).await;
        fill(&rig, "q.fifo").await;
        let copy = TempDir::new().unwrap();
        copy_files(rig.folder.path(), copy.path());
        let commits = |folder: &Path| number_in(folder, "SELECT count FROM commits");
        let before = commits(copy.path());

        rig.on("q.fifo", action, json!({})).await;
        sqs_broker::backup(rig.folder.path(), &copy.path().join("backup")).unwrap();
        let restored = Rig::open_copy(&copy.path().join("backup"), rig.clock.clone());
        assert!(restored.receive("q.fifo").await.is_empty());
        let Rig { broker, folder, .. } = rig;
        drop(broker);
        assert!(commits(folder.path()) > before + 10);
        let rows = "SELECT (SELECT count(*) FROM messages) + (SELECT count(*) FROM memos)";
        assert_eq!(number_in(folder.path(), rows), 0);
    }
}

/// On one thread and paused time, the order in which things happen shows who waits for whom.
#[tokio::test(start_paused = true)]
async fn another_queues_timer_and_request_get_their_turns_during_a_bulk_job() {
    let clock = Clock::tokio();
    let broker = Broker::builder().clock(clock.clone()).build();
    let rig = Rig { broker, clock, folder: TempDir::new().unwrap() };
    rig.create("dead", json!({})).await;
    rig.create("home", json!({"RedrivePolicy": redrive("dead", 1)})).await;
    rig.create("other", json!({})).await;
    fill(&rig, "dead").await;

    rig.on(
        "",
        "StartMessageMoveTask",
        json!({"SourceArn": arn("dead"), "DestinationArn": arn("home")}),
    )
    .await;
    rig.on("other", "SendMessage", json!({"MessageBody": "due", "DelaySeconds": 1})).await;
    let (delivered, ()) = tokio::join!(
        rig.receive_with("other", json!({"WaitTimeSeconds": 20})),
        tokio::time::advance(std::time::Duration::from_millis(1001)),
    );
    assert_eq!(bodies(&delivered), ["due"]);
    assert!(visible(&rig, "dead").await > 0, "the timer waited for the redrive");

    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    while !rig.receive("home").await.is_empty() {}
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    rig.send("home", "alive").await;
    let (behind_them, meanwhile) = tokio::join!(rig.receive("home"), visible(&rig, "dead"));
    assert_eq!((bodies(&behind_them), visible(&rig, "dead").await), (vec!["alive"], MANY));
    assert!(meanwhile < MANY / 4, "a request waited for {meanwhile} dead letters");

    // A request to the queue itself does wait, and never sees what has expired.
    rig.on("dead", "SetQueueAttributes", json!({"Attributes": {"MessageRetentionPeriod": "60"}}))
        .await;
    assert_eq!(visible(&rig, "dead").await, 0);
}
