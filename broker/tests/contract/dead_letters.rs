//! Redrive policies, and the move into a dead-letter queue.

use crate::harness::*;

/// A queue whose messages are visible again as soon as they are received.
async fn impatient(sqs: &Sqs, name: &str, attributes: Value) -> Queue {
    sqs.queue_with(name, merged(json!({"VisibilityTimeout": "0"}), attributes)).await
}

fn allowing(policy: Value) -> Value {
    json!({"RedriveAllowPolicy": policy.to_string()})
}

on_both_protocols!(
    async fn a_policy_reads_back_in_canonical_form_until_it_is_removed(sqs: Sqs) {
        let (queue, target) = (sqs.queue("q").await, arn("q"));
        for (count, canonical) in [("1", 1), ("\"1000\"", 1000)] {
            let policy =
                format!(r#"{{ "maxReceiveCount": {count}, "deadLetterTargetArn": "{target}" }}"#);
            queue.set(json!({"RedrivePolicy": policy})).await;
            let expected =
                format!(r#"{{"deadLetterTargetArn":"{target}","maxReceiveCount":{canonical}}}"#);
            assert_eq!(queue.attributes().await["RedrivePolicy"], expected);
            assert_eq!(sqs.queue_with("q", json!({"RedrivePolicy": policy})).await.url, queue.url);
        }
        queue.set(json!({"RedrivePolicy": ""})).await;
        assert_eq!(queue.attributes().await["RedrivePolicy"], Value::Null);
    }

    async fn a_bad_policy_is_quoted_as_sent_on_create_and_on_set(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        sqs.queue("q.fifo").await;
        let policy = |to: &str, n: Value| json!({"deadLetterTargetArn": to, "maxReceiveCount": n});
        let lacks = |key| format!("Redrive policy does not contain mandatory attribute: {key}.");
        let count = |n| {
            format!(
                "Invalid value for maxReceiveCount: {n}, valid values are from 1 to 1000 \
                 both inclusive."
            )
        };
        for (policy, reason) in [
            (json!([]), "Redrive policy is not a valid JSON map."),
            (json!({"maxReceiveCount": 1}), &lacks("deadLetterTargetArn")),
            (json!({"deadLetterTargetArn": arn("q")}), &lacks("maxReceiveCount")),
            (policy(&arn("q"), json!(0)), &count("0")),
            (policy(&arn("q"), json!("1001")), &count("1001")),
            (policy(&arn("q"), json!("many")), &count("many")),
            (policy("q", json!(1)), "Invalid value for deadLetterTargetArn."),
            (policy(&arn("absent"), json!(1)), "Dead letter target does not exist."),
            (
                policy("arn:aws:sqs:elasticmq:000000000000:q", json!(1)),
                "Dead-letter target must be in same region as the source. This broker's region is \
                 us-east-1; start it with --region elasticmq to change that.",
            ),
            (
                policy("arn:aws:sqs:us-east-1:123456789012:q", json!(1)),
                "Dead-letter target owner should be same as the source. This broker's account is \
                 000000000000; start it with --account 123456789012 to change that.",
            ),
            (
                policy(&arn("q.fifo"), json!(1)),
                "Dead-letter queue must be same type of queue as the source..",
            ),
        ] {
            let sent = format!("{policy:#}");
            let expected = invalid_value("RedrivePolicy", &sent, reason);
            assert_eq!(queue.refused_set(json!({"RedrivePolicy": sent})).await, expected);
            let create = json!({"QueueName": "new", "Attributes": {"RedrivePolicy": sent}});
            assert_eq!(sqs.refused("CreateQueue", create).await, expected);
        }
        for elsewhere in
            ["arn:aws:sqs:eu-west-3:000000000000:q", "arn:aws:sqs:us-east-1:111111111111:q"]
        {
            let attributes = json!({"RedrivePolicy": policy(elsewhere, json!(1)).to_string()});
            assert_eq!(queue.refused_set(attributes).await.code, INVALID);
        }
    }

    async fn an_allow_policy_decides_which_sources_may_be_added(sqs: Sqs) {
        let (dead, queue) = (sqs.queue("dead").await, sqs.queue("q").await);
        let denied = invalid_value(
            "RedrivePolicy",
            format!("RedrivePolicy(maxReceiveCount=2, deadLetterTargetArn={})", arn("dead")),
            "The value for the dead-letter queue's RedriveAllowPolicy attribute prevents you from \
             completing this request.",
        );
        let only = |name| json!({"redrivePermission": "byQueue", "sourceQueueArns": [arn(name)]});
        for (policy, expected) in [
            (json!({"redrivePermission": "allowAll"}), None),
            (only("q"), None),
            (only("not-yet"), Some(denied.clone())),
            (json!({"redrivePermission": "denyAll"}), Some(denied)),
        ] {
            dead.set(allowing(policy.clone())).await;
            assert_eq!(
                text(&dead.attributes().await["RedriveAllowPolicy"]).parse::<Value>().unwrap(),
                policy
            );
            let set =
                queue.call("SetQueueAttributes", json!({"Attributes": redrive("dead", 2)})).await;
            assert_eq!(set.err(), expected);
        }
        queue.set(json!({"DelaySeconds": "1"})).await;
        assert_eq!(queue.attributes().await["RedrivePolicy"], redrive("dead", 2)["RedrivePolicy"]);
        dead.set(json!({"RedriveAllowPolicy": ""})).await;
        assert_eq!(dead.attributes().await["RedriveAllowPolicy"], Value::Null);
    }

    async fn a_bad_allow_policy_is_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let listing = |permission, count| {
            let arns = vec![arn("a"); count];
            json!({"redrivePermission": permission, "sourceQueueArns": arns})
        };
        let none = "When you specify the byQueue permission type, you must also specify one or more \
                    sourceQueueArns values.";
        let elsewhere = ["arn:aws:sqs:eu-west-3:000000000000:a"];
        for (policy, reason) in [
            (json!({"redrivePermission": "byQueue"}), none),
            (listing("byQueue", 0), none),
            (
                listing("byQueue", 11),
                "The maximum number of source queue ARNs you can specify is 10.",
            ),
            (
                listing("allowAll", 1),
                "To specify one or more source queue ARNs, you must set redrivePermission to byQueue.",
            ),
            (
                json!({"redrivePermission": "byQueue", "sourceQueueArns": elsewhere}),
                "All source queue ARNs must be in the same region as the current SQS queue. This \
                 broker's region is us-east-1; start it with --region eu-west-3 to change that.",
            ),
        ] {
            let reason = format!("Amazon SQS can't create the redrive allow policy. {reason}");
            let expected = invalid_value("RedriveAllowPolicy", &policy, &reason);
            assert_eq!(queue.refused_set(allowing(policy)).await, expected);
        }
        let unsupported = refusal(
            "InvalidAttributeValue",
            "Invalid value for the parameter RedriveAllowPolicy. Reason: Amazon SQS can't create \
             the redrive allow policy, as it’s in an unsupported format.",
        );
        assert_eq!(
            queue.refused_set(allowing(json!({"redrivePermission": "some"}))).await,
            unsupported
        );
    }

    async fn a_message_stays_in_its_source_while_the_allow_policy_refuses_it(sqs: Sqs) {
        for (source, target) in [("q", "dead"), ("q.fifo", "dead.fifo")] {
            let dead = sqs.queue(target).await;
            let queue = impatient(&sqs, source, redrive(target, 1)).await;
            let only =
                |name| json!({"redrivePermission": "byQueue", "sourceQueueArns": [arn(name)]});
            for refusing in [json!({"redrivePermission": "denyAll"}), only("other")] {
                dead.set(allowing(refusing)).await;
                queue.send(&format!("m{}", sqs.request_count())).await;
                for count in 1..=6 {
                    assert_eq!(receive_count(&queue.receive_one().await), count);
                }
                assert_eq!(dead.counts().await, [0, 0, 0]);
                dead.set(allowing(only(source))).await;
                assert_eq!(queue.receive_bodies().await, NONE);
                dead.delete(&dead.receive_one().await).await;
            }
        }
    }

    async fn the_receive_after_the_last_delivery_moves_a_message_and_carries_on(sqs: Sqs) {
        for (name, dead) in [("q", "dead"), ("q.fifo", "dead.fifo")] {
            let queue = sqs.queue(name).await;
            let target = sqs.queue(dead).await;
            queue.set(redrive(dead, 2)).await;
            queue.send_all(&["m1", "m2"]).await;
            for _ in 0..2 {
                assert_eq!(queue.receive_one().await["Body"], "m1");
                sqs.advance(30);
            }
            assert_eq!(target.counts().await, [0, 0, 0]);
            assert_eq!(queue.receive_one().await["Body"], "m2");
            assert_eq!((queue.counts().await, target.counts().await), ([0, 1, 0], [1, 0, 0]));
        }
    }

    async fn a_moved_message_keeps_its_identity_and_its_count(sqs: Sqs) {
        for (name, dead) in [("q", "dead"), ("q.fifo", "dead.fifo")] {
            let target = sqs
                .queue_with(dead, json!({"DelaySeconds": "900", "MaximumMessageSize": "1024"}))
                .await;
            let queue = sqs.queue_with(name, redrive(dead, 1)).await;
            let extras = json!({
                "MessageGroupId": "g",
                "MessageAttributes": {"a": string("v")},
                "MessageSystemAttributes": {"AWSTraceHeader": string(TRACE)},
            });
            queue.send_with(&"x".repeat(2000), extras).await;
            let mut expected = queue.receive_one().await;
            sqs.advance(30);
            queue.receive(1).await;

            let moved = target.receive_one().await;
            expected["ReceiptHandle"] = moved["ReceiptHandle"].clone();
            let attributes = &mut expected["Attributes"];
            attributes["ApproximateReceiveCount"] = "2".into();
            attributes["DeadLetterQueueSourceArn"] = arn(name).into();
            if name == "q.fifo" {
                assert_ne!(attributes["SequenceNumber"], moved["Attributes"]["SequenceNumber"]);
                attributes["SequenceNumber"] = moved["Attributes"]["SequenceNumber"].clone();
                attributes["MessageDeduplicationId"] = moved["MessageId"].clone();
            }
            assert_eq!(moved, expected);
        }
    }

    async fn retention_restarts_at_the_move_on_fifo_only(sqs: Sqs) {
        for (name, dead, seconds_left) in [("q", "dead", 20), ("q.fifo", "dead.fifo", 60)] {
            let target = sqs.queue_with(dead, json!({"MessageRetentionPeriod": "60"})).await;
            let queue = sqs.queue_with(name, redrive(dead, 1)).await;
            queue.send("m").await;
            queue.receive_one().await;
            sqs.advance(40);
            // A younger message that is already there must not shield the moved one.
            target.send("younger").await;
            queue.receive(1).await;
            sqs.advance(seconds_left - 1);
            assert_eq!(target.counts().await, [2, 0, 0]);
            sqs.advance(1);
            assert!(!target.receive_bodies().await.contains(&"m".to_owned()), "{name}");
        }
    }

    async fn with_its_target_deleted_a_message_is_delivered_as_usual(sqs: Sqs) {
        let dead = sqs.queue("dead").await;
        let queue = impatient(&sqs, "q", redrive("dead", 1)).await;
        dead.ok("DeleteQueue", json!({})).await;
        queue.send("m").await;
        for count in 1..=3 {
            assert_eq!(receive_count(&queue.receive_one().await), count);
        }
    }

    async fn in_a_cycle_each_queue_delivers_a_message_before_passing_it_on(sqs: Sqs) {
        let a = impatient(&sqs, "a", json!({})).await;
        let b = impatient(&sqs, "b", redrive("a", 1)).await;
        a.set(redrive("b", 1)).await;
        a.send("m").await;
        for (count, queue) in (1..).zip([&a, &b, &a, &b]) {
            assert_eq!(receive_count(&queue.receive_one().await), count);
            assert_eq!(queue.receive_bodies().await, NONE);
        }
    }

    async fn a_queue_that_is_its_own_target_loses_nothing(sqs: Sqs) {
        for name in ["q", "q.fifo"] {
            let queue = impatient(&sqs, name, json!({})).await;
            queue.set(redrive(name, 1)).await;
            queue.send("m").await;
            let mut deliveries = Vec::new();
            for _ in 0..3 {
                deliveries.extend(queue.receive(10).await);
            }
            assert_eq!(deliveries[1]["Attributes"]["DeadLetterQueueSourceArn"], arn(name));
            assert_eq!(queue.counts().await, [1, 0, 0]);
        }
    }

    async fn a_message_received_three_times_goes_to_the_back_if_more_are_allowed(sqs: Sqs) {
        sqs.queue("dead").await;
        let queue = impatient(&sqs, "q", redrive("dead", 5)).await;
        queue.send_all(&["stubborn", "next"]).await;
        for expected in ["stubborn", "stubborn", "stubborn", "next"] {
            assert_eq!(queue.receive_one().await["Body"], expected);
        }
    }
);
