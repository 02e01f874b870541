//! Health, metrics and the console's access rules.

use std::time::Duration;

use serde_json::json;
use sqs_broker::{Broker, Clock};

use crate::process::{Running, command, raw_to};

const HOST: &str = "Host: localhost\r\n";

#[tokio::test]
async fn metrics_follow_requests_errors_and_queues_and_forget_a_deleted_queue() {
    let clock = Clock::manual();
    let broker = Broker::builder().clock(clock.clone()).auto_create(true).build();
    let listener = broker.listen("127.0.0.1:0").await.unwrap();
    let address = listener.address().to_string();
    let ask = async |action, parameters| broker.request(action, parameters).await.unwrap();

    ask("CreateQueue", json!({"QueueName": "dead"})).await;
    let policy = json!({"deadLetterTargetArn": "arn:aws:sqs:us-east-1:000000000000:dead", "maxReceiveCount": 1});
    ask(
        "CreateQueue",
        json!({"QueueName": "jobs", "Attributes": {"RedrivePolicy": policy.to_string()}}),
    )
    .await;
    for delay in [0, 0, 0, 0, 900] {
        ask("SendMessage", json!({"QueueUrl": "jobs", "MessageBody": "x", "DelaySeconds": delay}))
            .await;
    }
    for _ in 0..2 {
        clock.advance(Duration::from_secs(40));
        ask("ReceiveMessage", json!({"QueueUrl": "jobs"})).await;
    }
    clock.advance(Duration::from_secs(7));
    raw_to(&address, "GET /?Action=PurgeQueue&QueueUrl=absent", HOST, b"").await;

    let page = raw_to(&address, "GET /metrics", HOST, b"").await;
    for line in [
        r#"sqs_broker_requests_total{action="SendMessage"} 5"#,
        r#"sqs_broker_errors_total{code="AWS.SimpleQueueService.NonExistentQueue"} 1"#,
        r#"sqs_broker_messages{queue="jobs",state="visible"} 2"#,
        r#"sqs_broker_messages{queue="jobs",state="in_flight"} 1"#,
        r#"sqs_broker_messages{queue="jobs",state="delayed"} 1"#,
        r#"sqs_broker_oldest_message_age_seconds{queue="jobs"} 87.0"#,
        r#"sqs_broker_oldest_message_age_seconds{queue="dead"} 7.0"#,
    ] {
        assert!(page.lines().any(|shown| shown == line), "{line} is not in {page}");
    }
    ask("DeleteQueue", json!({"QueueUrl": "jobs"})).await;
    assert!(!raw_to(&address, "GET /metrics", HOST, b"").await.contains("jobs"));
}

#[tokio::test]
async fn with_keys_the_console_and_metrics_need_them_and_health_does_not() {
    let broker = Running::start(command(&["--access-keys=id:secret"])).await;
    let right = format!("{HOST}Authorization: Basic aWQ6c2VjcmV0\r\n");
    let wrong = format!("{HOST}Authorization: Basic aWQ6c2VjcmVU\r\n");
    assert!(broker.raw("GET /health", HOST, b"").await.starts_with("HTTP/1.1 200"));
    for start in ["GET /metrics", "GET /console/", "POST /console/actions/ListQueues"] {
        for (headers, status) in [(HOST, "401"), (&wrong, "401"), (&right, "200")] {
            assert_eq!(&broker.raw(start, headers, b"{}").await[9..12], status, "{start}");
        }
    }
    assert_eq!(&broker.raw("GET /?Action=ListQueues", &right, b"").await[9..12], "403");
    let forged = format!("{right}Origin: http://evil.test\r\n");
    assert_eq!(&broker.raw("POST /console/actions/ListQueues", &forged, b"{}").await[9..12], "403");
}

#[tokio::test]
async fn a_rebound_name_cannot_read_a_keyless_console() {
    let broker = Running::start(command(&[])).await;
    let rebound = "Host: evil.test\r\nUser-Agent: Mozilla/5.0\r\n";
    for start in ["GET /metrics", "GET /console/", "POST /console/view"] {
        assert_eq!(&broker.raw(start, rebound, b"").await[9..12], "403", "{start}");
    }
}

#[tokio::test]
async fn completions_name_the_flags() {
    let script = command(&["completions", "bash"]).output().await.unwrap().stdout;
    assert!(String::from_utf8(script).unwrap().contains("--data-dir"));
}
