//! Every release must open this folder, which the first release wrote. Never write it again.

use std::path::{Path, PathBuf};

use serde_json::json;
use sqs_broker::Clock;

use crate::rig::{Rig, arn, bodies, redrive};

/// The handle that the last receive before the folder was closed gave out.
const HANDLE: &str = "dA1jvwB6I3wAAAAAAAAAAf7MxGYAAAABz+VoAMTDfj4=";

fn fixture() -> (PathBuf, Clock) {
    let written_at = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000);
    (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/format-1"),
        Clock::manual_at(written_at),
    )
}

#[tokio::test]
async fn a_folder_in_format_1_opens_whole() {
    let (folder, clock) = fixture();
    assert_whole(Rig::open_copy(&folder, clock)).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "`tests/clients/run -m postgres` gives it a server"]
async fn a_folder_in_format_1_migrates_whole() {
    let ((original, clock), folder) = (fixture(), tempfile::tempdir().unwrap());
    crate::rig::copy_files(&original, folder.path());
    let database = crate::database::Database::create().await.unwrap();
    let url = &database.url;
    assert!(!sqs_broker::migrate(&folder, url).await.unwrap().was_done);
    let broker = sqs_broker::Broker::builder().clock(clock.clone()).connect(url).await.unwrap();
    assert_whole(Rig { broker, clock, folder }).await;
}

async fn assert_whole(rig: Rig) {
    let jobs = rig.attributes("jobs").await;
    let expected = [
        ("CreatedTimestamp", "1700000000"),
        ("ApproximateNumberOfMessagesDelayed", "1"),
        ("KmsMasterKeyId", "alias/key"),
        ("KmsDataKeyReusePeriodSeconds", "600"),
        ("MaximumMessageSize", "2048"),
        ("MessageRetentionPeriod", "7200"),
        ("VisibilityTimeout", "45"),
        ("RedrivePolicy", &redrive("dead", 1)),
    ];
    for (name, value) in expected {
        assert_eq!(jobs[name], value, "{name}");
    }
    assert!(jobs["Policy"].as_str().unwrap().contains("arn:aws:iam::111111111111:root"));
    assert!(rig.attributes("dead").await["RedriveAllowPolicy"].to_string().contains(&arn("jobs")));
    assert_eq!(
        rig.on("jobs", "ListQueueTags", json!({})).await["Tags"],
        json!({"team": "billing"})
    );
    assert!(rig.try_create("gone", json!({})).await.unwrap_err().ends_with("DeletedRecently"));

    assert_eq!(rig.attributes("q.fifo").await["DeduplicationScope"], "messageGroup");
    let repeated = rig.receive_with("q.fifo", json!({"ReceiveRequestAttemptId": "try"})).await;
    assert_eq!(repeated[0]["ReceiptHandle"], HANDLE);
    rig.on("q.fifo", "DeleteMessage", json!({"ReceiptHandle": HANDLE})).await;
    rig.send("q.fifo", "first").await;
    assert_eq!(bodies(&rig.receive("q.fifo").await), ["second"]);

    assert_eq!(rig.tasks("dead").await[0]["Status"], "RUNNING");
    rig.wait(10);
    assert_eq!(rig.tasks("dead").await[0]["Status"], "COMPLETED");
    let messages = rig.receive("jobs").await;
    assert_eq!(bodies(&messages), ["naïve", "failed"]);
    let attributes = json!({
        "b": {"DataType": "Binary.png", "BinaryValue": "AAH/"},
        "n": {"DataType": "Number", "StringValue": "1.5"},
    });
    assert_eq!(messages[0]["MessageAttributes"], attributes);
    assert_eq!(messages[0]["Attributes"]["SentTimestamp"], "1700000000000");
    assert_eq!(messages[0]["Attributes"]["MessageGroupId"], "tenant");
    assert_eq!(messages[0]["Attributes"]["AWSTraceHeader"], "Root=1");
}
