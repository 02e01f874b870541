//! Queues so deep that a scan per receive would keep these tests from ever finishing.

use std::ops::Range;

use crate::harness::*;

const IN_FLIGHT_LIMIT: u32 = 120_000;
const DEPTH: u32 = 200_000;

/// Sends the numbers below `count` as bodies.
async fn fill(queue: &Queue, count: u32, ids: impl Fn(&str) -> Value) {
    for first in (0..count).step_by(10) {
        let entries = (first..first + 10).map(|n| {
            let mut entry = ids(&n.to_string());
            entry["MessageBody"] = n.to_string().into();
            entry
        });
        queue.in_process("SendMessageBatch", batch(entries)).await;
    }
}

/// Receives ten messages at a time, checks that they are these numbers, and returns the last ten.
async fn take(queue: &Queue, numbers: Range<u32>) -> Vec<Value> {
    let mut messages = Vec::new();
    for first in numbers.step_by(10) {
        let mut answer =
            queue.in_process("ReceiveMessage", json!({"MaxNumberOfMessages": 10})).await;
        messages = std::mem::take(answer["Messages"].as_array_mut().unwrap());
        let numbers = messages.iter().map(|message| text(&message["Body"]).parse::<u32>().unwrap());
        assert!(numbers.eq(first..first + 10), "from {first}: {messages:?}");
    }
    messages
}

async fn delete(queue: &Queue, messages: &[Value]) {
    queue.in_process("DeleteMessageBatch", batch(messages.iter().map(handle))).await;
}

#[tokio::test]
async fn one_deep_group_drains_in_order() {
    let queue = Sqs::start(Protocol::Json).await.queue("q.fifo").await;
    fill(&queue, DEPTH, |n| json!({"MessageGroupId": "g", "MessageDeduplicationId": n})).await;
    for first in (0..DEPTH).step_by(10) {
        let messages = take(&queue, first..first + 10).await;
        assert_eq!(queue.in_process("ReceiveMessage", json!({})).await, json!({}));
        delete(&queue, &messages).await;
    }
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn many_groups_are_served_past_blocked_ones_up_to_the_in_flight_limit() {
    let queue = Sqs::start(Protocol::Json).await.queue("q.fifo").await;
    fill(&queue, DEPTH, |n| json!({"MessageGroupId": n, "MessageDeduplicationId": n})).await;
    let last = take(&queue, 0..IN_FLIGHT_LIMIT).await;
    assert_eq!(queue.receive_bodies().await, NONE);
    delete(&queue, &last).await;
    take(&queue, IN_FLIGHT_LIMIT..IN_FLIGHT_LIMIT + 10).await;
    assert_eq!(queue.counts().await, [DEPTH - IN_FLIGHT_LIMIT - 10, IN_FLIGHT_LIMIT, 0]);
}

#[tokio::test]
async fn at_the_in_flight_limit_a_short_poll_is_refused_and_a_long_one_waits() {
    let mut queue = Sqs::start(Protocol::Json).await.queue("q").await;
    fill(&queue, IN_FLIGHT_LIMIT + 10, |_| json!({})).await;
    let last = take(&queue, 0..IN_FLIGHT_LIMIT).await;
    for protocol in [Protocol::Json, Protocol::Query] {
        queue.sqs.protocol = protocol;
        assert_eq!(queue.refused("ReceiveMessage", json!({})).await.code, "OverLimit");
    }

    let poll = queue.park(json!({"WaitTimeSeconds": 5})).await;
    queue.sqs.advance(5);
    assert_eq!(promptly(poll).await.unwrap(), Ok(json!({})));

    let poll = queue.park(json!({"WaitTimeSeconds": 20, "MaxNumberOfMessages": 10})).await;
    queue.delete(&last[0]).await;
    let answer = promptly(poll).await.unwrap().unwrap();
    assert_eq!(bodies(&items(&answer["Messages"])), [IN_FLIGHT_LIMIT.to_string()]);
}

#[tokio::test]
async fn thousands_that_fall_due_at_once_are_all_counted_moved_or_gone() {
    let sqs = Sqs::start(Protocol::Json).await;
    let brief = json!({"MessageRetentionPeriod": "120", "DelaySeconds": "1"});
    let mut queues = Vec::new();
    for name in ["counted", "dead", "expired"] {
        queues.push(sqs.queue_with(name, brief.clone()).await);
        fill(queues.last().unwrap(), 6000, |_| json!({})).await;
    }
    let source = sqs.queue_with("source", redrive("dead", 1)).await;
    sqs.advance(2);
    assert_eq!(queues[0].counts().await, [6000, 0, 0]);
    let task = json!({"SourceArn": arn("dead"), "DestinationArn": arn("source")});
    sqs.ok("StartMessageMoveTask", task).await;
    sqs.advance(60);
    assert_eq!(source.counts().await, [6000, 0, 0]);
    sqs.advance(60);
    assert_eq!(queues[0].counts().await, [0, 0, 0]);
    queues[2].set(json!({"MessageRetentionPeriod": "3600"})).await;
    assert_eq!(queues[2].counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_new_delay_reaches_thousands_before_any_is_received_and_keeps_their_order() {
    let queue = Sqs::start(Protocol::Json).await.queue("q.fifo").await;
    fill(&queue, 12_000, |n| json!({"MessageGroupId": n, "MessageDeduplicationId": n})).await;
    queue.set(json!({"DelaySeconds": "900"})).await;
    assert_eq!(queue.receive_bodies().await, NONE);
    assert_eq!(queue.counts().await, [0, 0, 12_000]);
    queue.set(json!({"DelaySeconds": "0"})).await;
    take(&queue, 0..12_000).await;
}
