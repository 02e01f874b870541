//! On a standard queue a group names a tenant, and quiet tenants go first.

use crate::harness::*;

/// Sends messages whose body is their tenant's name.
async fn send(queue: &Queue, tenant: &str, count: usize) {
    for _ in 0..count {
        queue
            .in_process("SendMessage", json!({"MessageBody": tenant, "MessageGroupId": tenant}))
            .await;
    }
}

/// Puts messages of a tenant in flight. Nothing else may be waiting.
async fn occupy(queue: &Queue, tenant: &str, count: usize) -> Vec<Value> {
    send(queue, tenant, count).await;
    let mut held = Vec::new();
    for _ in 0..count.div_ceil(10) {
        held.extend(queue.receive(10).await);
    }
    assert_eq!(bodies(&held), vec![tenant; count]);
    held
}

on_both_protocols!(
    async fn a_group_brings_no_blocking_deduplication_or_sequence_number(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for _ in 0..2 {
            let sent = queue.send_with("m", json!({"MessageGroupId": "g"})).await;
            assert_eq!(keys(&sent), ["MD5OfMessageBody", "MessageId"]);
            let attributes = &queue.receive_one().await["Attributes"];
            assert_eq!(attributes["MessageGroupId"], "g");
            assert_eq!(attributes["SequenceNumber"], Value::Null);
        }
    }

    async fn a_tenant_with_thirty_in_flight_yields_but_is_still_served(sqs: Sqs) {
        for (in_flight, expected) in
            [(26, ["big", "small", "none"]), (30, ["small", "none", "big"])]
        {
            let queue = sqs.queue(&format!("q{in_flight}")).await;
            occupy(&queue, "big", in_flight).await;
            send(&queue, "big", 1).await;
            send(&queue, "small", 1).await;
            queue.send("none").await;
            assert_eq!(queue.receive_bodies().await, expected);
        }
    }

    async fn thirty_in_flight_is_quiet_while_it_is_under_a_tenth_of_the_whole(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        occupy(&queue, "huge", 300).await;
        occupy(&queue, "modest", 30).await;
        for tenant in ["huge", "modest", "small"] {
            send(&queue, tenant, 1).await;
        }
        assert_eq!(queue.receive_bodies().await, ["modest", "small", "huge"]);
    }

    async fn among_noisy_tenants_the_one_with_fewest_in_flight_goes_first(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        occupy(&queue, "louder", 50).await;
        occupy(&queue, "loud", 40).await;
        send(&queue, "louder", 1).await;
        send(&queue, "loud", 1).await;
        assert_eq!(queue.receive_bodies().await, ["loud", "louder"]);
    }

    async fn a_slow_tenant_yields_until_it_has_been_idle_for_five_minutes(sqs: Sqs) {
        for (idle, expected) in [(0, ["quick", "slow"]), (300, ["slow", "quick"])] {
            let queue = sqs.queue(&format!("q{idle}")).await;
            send(&queue, "slow", 2).await;
            let message = queue.receive_one().await;
            sqs.advance(120);
            queue.delete(&message).await;
            send(&queue, "quick", 1).await;
            sqs.advance(idle);
            assert_eq!(queue.receive_bodies().await, expected);
        }
    }

    async fn a_tenant_is_quiet_again_once_its_work_is_done(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for message in occupy(&queue, "big", 30).await {
            queue.delete(&message).await;
        }
        send(&queue, "big", 1).await;
        send(&queue, "small", 1).await;
        assert_eq!(queue.receive_bodies().await, ["big", "small"]);
    }
);
