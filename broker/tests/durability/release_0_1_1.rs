//! Every release must open what release 0.1.1 wrote: a folder in format 2, and a database of version 1.
//! Both hold the same queues, with things that are no longer accepted. Never write them again.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use sqs_broker::{BrokerTransport, Clock, Identity};

use crate::rig::{Rig, bodies};

fn written_at(seconds: u64) -> Clock {
    Clock::manual_at(UNIX_EPOCH + Duration::from_secs(seconds))
}

#[tokio::test]
async fn its_folder_opens_whole() {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/release-0.1.1/folder");
    let rig = Rig::open_copy(&folder, written_at(1_798_607_330));
    assert_whole(rig, "cngDAFPBHIoAAAAAAAAAA0/nQLcAAAABxVnUgbuCmz8=").await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "`tests/clients/run -m postgres` gives it a server"]
async fn its_database_opens_whole() {
    let database = crate::database::Database::create().await.unwrap();
    let client = crate::database::connect(&database.url).await;
    let dump = include_str!("release-0.1.1/database.sql").replace("CREATE SCHEMA sqs_broker;", "");
    client.batch_execute(&format!("{ONLY_IF_MISSING}; {dump}; RESET ALL")).await.unwrap();
    let clock = written_at(1_798_607_333);
    let broker =
        sqs_broker::Broker::builder().clock(clock.clone()).connect(&database.url).await.unwrap();
    let rig = Rig { broker, clock, folder: tempfile::tempdir().unwrap() };
    assert_whole(rig, "k7APTHygBuwAAAAAAAAAAzh5z+QAAAABxVneWpDbZEA=").await;
}

/// A role that was given the schema may not even ask to create it.
#[cfg(feature = "postgres")]
const ONLY_IF_MISSING: &str = "DO $$ BEGIN IF to_regnamespace('sqs_broker') IS NULL THEN CREATE SCHEMA sqs_broker; END IF; END $$";

async fn assert_whole(rig: Rig, in_flight: &str) {
    let jobs = rig.attributes("jobs").await;
    for state in ["", "NotVisible", "Delayed"] {
        assert_eq!(jobs[format!("ApproximateNumberOfMessages{state}")], "1", "{state}");
    }
    assert!(jobs["Policy"].as_str().unwrap().contains(r#"["sqs:Send*", "*"]"#));
    // Its queues are the broker's own, and its policies bind identities.
    let stranger = Identity::user("ann").unwrap();
    let list = async |sqs: BrokerTransport| sqs.request("ListQueues", json!({})).await;
    assert_eq!(list(rig.broker.transport_in(1)).await.unwrap(), json!({}));
    assert_eq!(
        list(rig.broker.transport_in(0)).await.unwrap()["QueueUrls"][0],
        "http://localhost/000000000000/dead"
    );
    let purge =
        rig.broker.transport_as(&stranger).request("PurgeQueue", json!({"QueueUrl": "jobs"})).await;
    assert_eq!(purge.unwrap_err().code(), "AccessDenied");
    let grant = json!({"Label": "new", "AWSAccountIds": ["222222222222"], "Actions": ["*"]});
    rig.on("jobs", "AddPermission", grant).await;
    assert_eq!(
        rig.on("jobs", "ListQueueTags", json!({})).await["Tags"],
        json!({"team": "billing"})
    );
    assert!(rig.try_create("gone", json!({})).await.unwrap_err().ends_with("DeletedRecently"));
    assert_eq!(bodies(&rig.receive("purged").await), ["after the purge"]);
    assert_eq!(bodies(&rig.receive("dead").await), ["dead 1", "dead 2"]);

    let visible = rig.receive("jobs").await;
    assert_eq!(bodies(&visible), ["visible"]);
    let (own, system) = (&visible[0]["MessageAttributes"], &visible[0]["Attributes"]);
    assert_eq!(own["a"]["DataType"], format!("String.{}", "é".repeat(200)));
    assert_eq!(system["SenderId"], "AIDA000000000000LOCAL");
    assert_eq!(own["b"]["BinaryValue"], "AP8=");
    assert_eq!(
        (&system["AWSTraceHeader"], &system["MessageGroupId"]),
        (&json!("no trace header"), &json!("tenant"))
    );
    rig.on("jobs", "DeleteMessage", json!({"ReceiptHandle": in_flight})).await;
    assert_eq!(rig.attributes("jobs").await["ApproximateNumberOfMessagesNotVisible"], "1");

    rig.on("q.fifo", "SendMessage", json!({"MessageBody": "b1", "MessageGroupId": "b"})).await;
    assert_eq!(bodies(&rig.receive("q.fifo").await), ["b1"]);
    let repeated = rig.receive_with("q.fifo", json!({"ReceiveRequestAttemptId": "try"})).await;
    assert_eq!(bodies(&repeated), ["a1"]);
    rig.on("q.fifo", "DeleteMessage", json!({"ReceiptHandle": repeated[0]["ReceiptHandle"]})).await;
    assert_eq!(bodies(&rig.receive("q.fifo").await), ["a2"]);

    assert_eq!(rig.tasks("moving").await[0]["Status"], "RUNNING");
    rig.wait(300);
    assert_eq!(rig.tasks("moving").await[0]["Status"], "COMPLETED");
    assert_eq!(bodies(&rig.receive("moved").await), ["0", "1", "2", "3", "4", "5", "6", "7"]);
    assert_eq!(bodies(&rig.receive("jobs").await), ["delayed"]);
}
