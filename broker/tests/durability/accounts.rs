//! Accounts and senders last through a crash, a backup and a move to a database.

use serde_json::{Value, json};
use sqs_broker::{Broker, BrokerTransport, Identity};
use tempfile::TempDir;

use crate::rig::Rig;

const SHOP: u64 = 111_122_223_333;

fn shop(broker: &Broker) -> BrokerTransport {
    let all = r#"{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}"#;
    broker.transport_as(&Identity::role("shop").unwrap().account(SHOP).policy(all).unwrap())
}

async fn filled() -> Rig {
    let rig = Rig::new();
    rig.create("jobs", json!({})).await;
    let redrive = json!({"deadLetterTargetArn": format!("arn:aws:sqs:us-east-1:{SHOP}:dead"), "maxReceiveCount": 1});
    let attribute = json!({"a": {"DataType": "String", "StringValue": "b"}});
    for (action, parameters) in [
        ("CreateQueue", json!({"QueueName": "dead"})),
        (
            "CreateQueue",
            json!({"QueueName": "jobs", "Attributes": {"RedrivePolicy": redrive.to_string()}}),
        ),
        ("CreateQueue", json!({"QueueName": "gone"})),
        ("DeleteQueue", json!({"QueueUrl": "gone"})),
        ("SendMessage", json!({"QueueUrl": "jobs", "MessageBody": "plain"})),
        (
            "SendMessage",
            json!({"QueueUrl": "jobs", "MessageBody": "more", "MessageAttributes": attribute}),
        ),
    ] {
        shop(&rig.broker).request(action, parameters).await.unwrap();
    }
    rig
}

async fn assert_whole(broker: &Broker) {
    let receive = async |sqs: BrokerTransport, queue: &str| -> Vec<Value> {
        let all = json!({"QueueUrl": queue, "MaxNumberOfMessages": 10, "VisibilityTimeout": 0, "AttributeNames": ["All"]});
        let received = sqs.request("ReceiveMessage", all).await.unwrap();
        let messages = received["Messages"].as_array().into_iter().flatten();
        messages.map(|it| json!([it["Body"], it["Attributes"]["SenderId"]])).collect()
    };
    let sent = ["plain", "more"].map(|body| json!([body, shop(broker).sender().to_string()]));
    assert!(receive(broker.transport(), "jobs").await.is_empty());
    assert_eq!(receive(shop(broker), "jobs").await, sent);
    assert!(receive(shop(broker), "jobs").await.is_empty());
    assert_eq!(receive(shop(broker), "dead").await, sent);

    let gone = json!({"QueueName": "gone"});
    assert!(shop(broker).request("CreateQueue", gone.clone()).await.is_err());
    broker.request("CreateQueue", gone).await.unwrap();
}

#[tokio::test]
async fn after_a_crash_and_in_a_backup() {
    let (rig, backup) = (filled().await, TempDir::new().unwrap());
    assert_whole(&rig.crashed().broker).await;
    sqs_broker::backup(rig.folder.path(), backup.path()).unwrap();
    let clash = Broker::builder().account(SHOP).open(&backup).unwrap_err().to_string();
    assert!(clash.contains("cannot be the broker's own account"), "{clash}");
    assert_whole(&Rig::open(backup, rig.clock).broker).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "`tests/clients/run -m postgres` gives it a server"]
async fn in_a_database() {
    let (Rig { broker, folder, clock }, database) =
        (filled().await, crate::database::Database::create().await.unwrap());
    drop(broker);
    assert_eq!(sqs_broker::migrate(&folder, &database.url).await.unwrap().queues, 3);
    let clash =
        Broker::builder().account(SHOP).connect(&database.url).await.unwrap_err().to_string();
    assert!(clash.contains("cannot be the broker's own account"), "{clash}");
    assert_whole(&Broker::builder().clock(clock).connect(&database.url).await.unwrap()).await;
}
