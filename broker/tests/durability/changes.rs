//! A crash straight after each kind of change.

use serde_json::json;

use crate::rig::{Rig, arn, bodies, redrive};

#[tokio::test]
async fn queues_keep_their_attributes_tags_and_permissions() {
    let rig = Rig::new();
    rig.create("dead", json!({"KmsMasterKeyId": "alias/key"})).await;
    rig.create("jobs", json!({"DelaySeconds": "5"})).await;
    let changes = [
        ("SetQueueAttributes", json!({"Attributes": {"RedrivePolicy": redrive("dead", 4)}})),
        ("TagQueue", json!({"Tags": {"team": "billing", "tier": ""}})),
        ("UntagQueue", json!({"TagKeys": ["team"]})),
        (
            "AddPermission",
            json!({"Label": "a", "AWSAccountIds": ["111111111111"], "Actions": ["*"]}),
        ),
        ("RemovePermission", json!({"Label": "a"})),
    ];
    for (action, change) in changes {
        rig.wait(1);
        rig.on("jobs", action, change).await;
        let after = rig.crashed();
        for queue in ["jobs", "dead"] {
            assert_eq!(after.attributes(queue).await, rig.attributes(queue).await, "{action}");
        }
        let tags = rig.on("jobs", "ListQueueTags", json!({})).await;
        assert_eq!(after.on("jobs", "ListQueueTags", json!({})).await, tags, "{action}");
    }
}

#[tokio::test]
async fn a_message_keeps_its_content_and_its_delay() {
    let rig = Rig::new();
    rig.create("jobs", json!({})).await;
    let send = json!({
        "MessageBody": "naïve\r\n\u{1F980}",
        "DelaySeconds": 10,
        "MessageGroupId": "tenant",
        "MessageAttributes": {"b": {"DataType": "Binary.png", "BinaryValue": "AAH/"}},
        "MessageSystemAttributes": {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1"}},
    });
    rig.on("jobs", "SendMessage", send).await;
    let after = rig.crashed();
    rig.wait(9);
    assert!(after.receive("jobs").await.is_empty());
    rig.wait(1);
    let expected = rig.receive("jobs").await;
    assert_eq!(expected.len(), 1);
    assert_eq!(after.receive("jobs").await, expected);
}

#[tokio::test]
async fn a_stored_receive_keeps_its_count_its_timeout_and_its_handle() {
    for queue in ["jobs", "jobs.fifo"] {
        let rig = Rig::new();
        rig.create(queue, json!({})).await;
        rig.send(queue, "a").await;
        let handle = rig.receive(queue).await[0]["ReceiptHandle"].clone();
        let extend = json!({"ReceiptHandle": handle, "VisibilityTimeout": 100});
        rig.on(queue, "ChangeMessageVisibility", extend).await;

        let (left_alone, deleting) = (rig.crashed(), rig.crashed());
        deleting.on(queue, "DeleteMessage", json!({"ReceiptHandle": handle})).await;
        let deleted = deleting.crashed();
        rig.wait(99);
        assert!(left_alone.receive(queue).await.is_empty());
        rig.wait(1);
        assert_eq!(
            left_alone.receive(queue).await[0]["Attributes"]["ApproximateReceiveCount"],
            "2"
        );
        assert!(deleted.receive(queue).await.is_empty());
    }
}

#[tokio::test]
async fn a_fifo_queue_keeps_its_order_its_window_and_its_rising_numbers() {
    let rig = Rig::new();
    rig.create("q.fifo", json!({})).await;
    let first = rig.send("q.fifo", "a").await;
    let handle = rig.receive("q.fifo").await[0]["ReceiptHandle"].clone();
    rig.on("q.fifo", "DeleteMessage", json!({"ReceiptHandle": handle})).await;

    let after = rig.crashed();
    assert_eq!(after.send("q.fifo", "a").await, first);
    let second = after.send("q.fifo", "b").await;
    assert!(second["SequenceNumber"].as_str() > first["SequenceNumber"].as_str());
    after.wait(300);
    after.send("q.fifo", "a").await;
    assert_eq!(bodies(&after.crashed().receive("q.fifo").await), ["b", "a"]);
}

#[tokio::test]
async fn a_stored_receive_attempt_can_be_repeated() {
    let rig = Rig::new();
    rig.create("q.fifo", json!({})).await;
    rig.send("q.fifo", "a").await;
    let attempt = json!({"ReceiveRequestAttemptId": "try"});
    let first = rig.receive_with("q.fifo", attempt.clone()).await;
    rig.attributes("q.fifo").await;
    assert_eq!(first.len(), 1);
    assert_eq!(rig.crashed().receive_with("q.fifo", attempt).await, first);
}

#[tokio::test]
async fn a_purge_and_a_delete_keep_their_effect_and_their_cool_down() {
    let rig = Rig::new();
    for queue in ["purged", "deleted"] {
        rig.create(queue, json!({})).await;
        rig.send(queue, "a").await;
    }
    rig.on("purged", "PurgeQueue", json!({})).await;
    rig.on("deleted", "DeleteQueue", json!({})).await;

    let after = rig.crashed();
    assert!(after.receive("purged").await.is_empty());
    let purge = after.try_on("purged", "PurgeQueue", json!({})).await;
    assert!(purge.unwrap_err().ends_with("PurgeQueueInProgress"));
    assert!(after.try_create("deleted", json!({})).await.unwrap_err().ends_with("DeletedRecently"));
    after.wait(60);
    after.create("deleted", json!({})).await;
    assert!(after.crashed().receive("deleted").await.is_empty());
}

#[tokio::test]
async fn dead_letters_and_a_running_move_task_go_on_where_they_were() {
    let rig = Rig::new();
    rig.create("dead", json!({})).await;
    rig.create("jobs", json!({"RedrivePolicy": redrive("dead", 1), "VisibilityTimeout": "0"}))
        .await;
    for body in ["a", "b", "c"] {
        rig.send("jobs", body).await;
    }
    assert_eq!(rig.receive("jobs").await.len(), 3);
    assert!(rig.receive("jobs").await.is_empty());
    let start = json!({"SourceArn": arn("dead"), "MaxNumberOfMessagesPerSecond": 1});
    rig.on("", "StartMessageMoveTask", start).await;
    rig.wait(1);
    let tasks = rig.tasks("dead").await;
    assert_eq!(tasks[0]["ApproximateNumberOfMessagesMoved"], 1);

    let after = rig.crashed();
    assert_eq!(after.tasks("dead").await, tasks);
    assert_eq!(after.attributes("dead").await["ApproximateNumberOfMessages"], "2");
    after.wait(2);
    assert_eq!(after.tasks("dead").await[0]["Status"], "COMPLETED");
    assert_eq!(bodies(&after.crashed().receive("jobs").await), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_message_that_expired_stays_gone_when_retention_is_raised() {
    let rig = Rig::new();
    rig.create("jobs", json!({"MessageRetentionPeriod": "60"})).await;
    rig.send("jobs", "a").await;
    rig.wait(60);
    let raise = json!({"Attributes": {"MessageRetentionPeriod": "600"}});
    rig.on("jobs", "SetQueueAttributes", raise).await;
    assert!(rig.crashed().receive("jobs").await.is_empty());
}
