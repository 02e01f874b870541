//! Deduplication, order within a group, and repeated receive attempts.

use crate::harness::*;

fn with_id(id: &str) -> Value {
    json!({"MessageDeduplicationId": id})
}

fn attempt(id: &str) -> Value {
    json!({"ReceiveRequestAttemptId": id, "MaxNumberOfMessages": 10, "AttributeNames": ["All"]})
}

on_both_protocols!(
    async fn a_send_needs_a_group_and_a_deduplication_id_and_no_delay(sqs: Sqs) {
        let queue = sqs.queue_with("q.fifo", json!({"ContentBasedDeduplication": "false"})).await;
        let delayed =
            json!({"MessageGroupId": "g", "MessageDeduplicationId": "d", "DelaySeconds": 1});
        for (send, expected) in [
            (with_id("d"), missing("MessageGroupId")),
            (json!({"MessageGroupId": "g"}), no_deduplication_id()),
            (delayed, not_for_this_queue_type("DelaySeconds", 1)),
        ] {
            assert_eq!(queue.refused_send(send).await, expected);
        }
        queue.send_with("a refused send used up no id", with_id("d")).await;
        assert_eq!(queue.counts().await, [1, 0, 0]);
    }

    async fn a_delay_of_zero_leaves_the_queues_delay_in_force(sqs: Sqs) {
        let queue = sqs.queue_with("q.fifo", json!({"DelaySeconds": "5"})).await;
        queue.send_with("m", json!({"DelaySeconds": 0})).await;
        assert_eq!(queue.counts().await, [0, 0, 1]);
    }

    async fn a_generated_id_is_the_sha256_of_the_body_alone(sqs: Sqs) {
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let queue = sqs.queue("q.fifo").await;
        queue.send("abc").await;
        queue.send_with("abc", json!({"MessageAttributes": {"a": string("v")}})).await;
        queue.send_with("another", with_id(sha256)).await;
        queue.send_with("abc", with_id("explicit")).await;
        let attributes: Vec<_> =
            queue.receive(10).await.iter().map(|m| m["Attributes"].clone()).collect();
        assert_eq!(each(&attributes, "MessageDeduplicationId"), [sha256, "explicit"]);
    }

    async fn a_repeat_is_dropped_for_five_minutes_even_after_a_delete(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        let original = queue.send_with("m", with_id("d")).await;
        queue.delete(&queue.receive_one().await).await;
        sqs.advance(299);
        let own_digest = json!({"MD5OfMessageBody": "78e731027d8fd50ed642340b7c9a63b3"});
        assert_eq!(queue.send_with("message", with_id("d")).await, merged(original, own_digest));
        assert_eq!(queue.receive_bodies().await, NONE);
        sqs.advance(1);
        queue.send_with("m again", with_id("d")).await;
        assert_eq!(queue.receive_bodies().await, ["m again"]);
    }

    async fn the_scope_decides_whether_groups_share_ids(sqs: Sqs) {
        for (scope, expected) in [("queue", &["a1"][..]), ("messageGroup", &["a1", "b1"])] {
            let attributes = json!({"DeduplicationScope": scope});
            let queue = sqs.queue_with(&format!("{scope}.fifo"), attributes).await;
            let entries = ["a1", "b1", "a2"].map(|body| {
                merged(with_id("d"), json!({"MessageBody": body, "MessageGroupId": &body[..1]}))
            });
            let answer = queue.ok("SendMessageBatch", batch(entries)).await;
            assert_eq!(items(&answer["Successful"]).len(), 3);
            assert_eq!(queue.receive_bodies().await, expected);
        }
    }

    async fn a_new_scope_reads_back_at_once_and_applies_after_a_minute(sqs: Sqs) {
        let queue = sqs.queue_with("q.fifo", json!({"VisibilityTimeout": "999"})).await;
        queue.set(json!({"DeduplicationScope": "messageGroup"})).await;
        assert_eq!(queue.attributes().await["DeduplicationScope"], "messageGroup");
        for (seconds, bodies, delivered) in [(59, ["a", "b"], 1), (1, ["c", "d"], 2)] {
            sqs.advance(seconds);
            for body in bodies {
                queue.send_with(body, with_id(bodies[0])).await;
            }
            assert_eq!(queue.receive_bodies().await, bodies[..delivered]);
        }
    }

    async fn sequence_numbers_have_twenty_digits_and_rise(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        let mut last = 0;
        for body in ["a1", "a2", "a3"] {
            let sent = queue.send(body).await;
            let number = text(&sent["SequenceNumber"]);
            assert!(number.len() == 20 && number.parse::<u128>().unwrap() > last, "{number}");
            last = number.parse().unwrap();
            let message = queue.receive_one().await;
            assert_eq!(message["Attributes"]["SequenceNumber"], number);
            queue.delete(&message).await;
        }
    }

    async fn a_receive_takes_only_the_leading_visible_run_of_a_group(sqs: Sqs) {
        // What becomes of each of the messages that the first receive takes.
        let cases: [(&[&str], &[&str]); 8] = [
            (&["held"], &[]),
            (&["deleted", "held"], &[]),
            (&["held", "deleted"], &[]),
            (&["deleted", "deleted"], &["m3"]),
            (&["released", "held"], &["m1"]),
            (&["held", "lapses", "lapses"], &[]),
            (&["lapses", "held", "lapses"], &["m1"]),
            (&["lapses", "lapses", "lapses"], &["m1", "m2", "m3"]),
        ];
        for (case, (fates, expected)) in cases.into_iter().enumerate() {
            let queue = sqs.queue(&format!("{case}.fifo")).await;
            queue.send_all(&["m1", "m2", "m3"]).await;
            for (message, fate) in
                queue.receive(fates.len().try_into().unwrap()).await.iter().zip(fates)
            {
                match *fate {
                    "deleted" => queue.delete(message).await,
                    "held" => drop(queue.hide(message, 100).await.unwrap()),
                    "released" => drop(queue.hide(message, 0).await.unwrap()),
                    _ => {}
                }
            }
            if fates.contains(&"lapses") {
                sqs.advance(30);
            }
            assert_eq!(queue.receive_bodies().await, expected, "{fates:?}");
        }
    }

    async fn a_blocked_group_counts_as_visible_and_holds_up_no_other(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.send("a1").await;
        queue.receive_one().await;
        queue.send_all(&["a2", "b1"]).await;
        assert_eq!(queue.counts().await, [2, 1, 0]);
        assert_eq!(queue.receive_bodies().await, ["b1"]);
    }

    async fn a_receive_drains_one_group_before_the_next(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.send_all(&["a1", "b1", "a2", "a3"]).await;
        assert_eq!(queue.receive_bodies().await, ["a1", "a2", "a3", "b1"]);
    }

    async fn a_group_that_comes_back_goes_behind_those_waiting(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.send_all(&["a", "b", "c", "d"]).await;
        queue.receive_one().await;
        queue.receive_with(json!({"VisibilityTimeout": 0})).await;
        queue.hide(&queue.receive_one().await, 0).await.unwrap();
        sqs.advance(30);
        assert_eq!(queue.receive_bodies().await, ["d", "b", "c", "a"]);
    }

    async fn a_repeated_attempt_gets_the_same_answer_and_a_fresh_timeout(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.send_all(&["a1", "b1"]).await;
        let first = queue.receive_with(attempt("x")).await;
        assert_eq!(bodies(&first), ["a1", "b1"]);
        for _ in 0..2 {
            sqs.advance(29);
            assert_eq!(bodies(&queue.receive_with(attempt("y")).await), NONE);
            assert_eq!(queue.receive_with(attempt("x")).await, first);
        }
        queue.delete(&first[0]).await;
        assert_eq!(queue.counts().await, [0, 1, 0]);
    }

    async fn an_attempt_cannot_be_repeated_once_a_message_was_touched(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        let reason = "The receiveRequestAttemptId is not valid anymore since the receive call is \
                      not retryable.";
        for action in ["DeleteMessage", "ChangeMessageVisibility"] {
            queue.send(action).await;
            let message = &queue.receive_with(attempt(action)).await[0];
            queue.ok(action, merged(handle(message), json!({"VisibilityTimeout": 30}))).await;
            let refusal = queue.refused("ReceiveMessage", attempt(action)).await;
            assert_eq!(refusal, invalid_value("ReceiveRequestAttemptId", action, reason));
        }
    }

    async fn an_empty_lapsed_or_old_attempt_is_a_new_receive(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        assert_eq!(bodies(&queue.receive_with(attempt("x")).await), NONE);
        queue.send("a").await;
        assert_eq!(receive_count(&queue.receive_with(attempt("x")).await[0]), 1);
        sqs.advance(30);
        queue.set(json!({"VisibilityTimeout": "999"})).await;
        assert_eq!(receive_count(&queue.receive_with(attempt("x")).await[0]), 2);
        sqs.advance(300);
        queue.send("b").await;
        assert_eq!(bodies(&queue.receive_with(attempt("x")).await), ["b"]);
    }

    async fn an_attempt_id_is_checked_on_fifo_and_ignored_elsewhere(sqs: Sqs) {
        let refusal = sqs.queue("q.fifo").await.refused("ReceiveMessage", attempt("a b")).await;
        assert_eq!(refusal, malformed_token("ReceiveRequestAttemptId", "a b"));
        let standard = sqs.queue("q").await;
        standard.send("m").await;
        assert_eq!(bodies(&standard.receive_with(attempt("a b")).await), ["m"]);
        assert_eq!(bodies(&standard.receive_with(attempt("a b")).await), NONE);
    }
);
