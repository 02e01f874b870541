//! Defaults, ranges and combinations of queue attributes.

use crate::harness::*;

fn unknown(name: &str) -> Refusal {
    refusal("InvalidAttributeName", format!("Unknown Attribute {name}."))
}

fn bad_value(name: &str, reason: &str) -> Refusal {
    refusal("InvalidAttributeValue", format!("Invalid value for the parameter {name}.{reason}"))
}

/// Checks that creating a queue and changing one are refused alike.
async fn refused_both_ways(queue: &Queue, attributes: Value) -> Refusal {
    let create = json!({"QueueName": "new", "Attributes": attributes});
    let on_create = queue.sqs.refused("CreateQueue", create).await;
    assert_eq!(queue.refused_set(attributes).await, on_create);
    on_create
}

on_both_protocols!(
    async fn a_new_queue_has_twelve_attributes_or_sixteen_if_fifo(sqs: Sqs) {
        let now = sqs.now().as_secs().to_string();
        let standard = json!({
            "DelaySeconds": "0",
            "MaximumMessageSize": "1048576",
            "MessageRetentionPeriod": "345600",
            "ReceiveMessageWaitTimeSeconds": "0",
            "VisibilityTimeout": "30",
            "SqsManagedSseEnabled": "true",
            "QueueArn": arn("q"),
            "CreatedTimestamp": now,
            "LastModifiedTimestamp": now,
            "ApproximateNumberOfMessages": "0",
            "ApproximateNumberOfMessagesNotVisible": "0",
            "ApproximateNumberOfMessagesDelayed": "0",
        });
        assert_eq!(sqs.queue("q").await.attributes().await, standard);

        let create = json!({"QueueName": "q.fifo", "Attributes": {"FifoQueue": "True"}});
        sqs.ok("CreateQueue", create).await;
        let fifo = json!({
            "QueueArn": arn("q.fifo"),
            "FifoQueue": "true",
            "ContentBasedDeduplication": "false",
            "DeduplicationScope": "queue",
            "FifoThroughputLimit": "perQueue",
        });
        assert_eq!(Queue { sqs, url: "q.fifo".into() }.attributes().await, merged(standard, fifo));
    }

    async fn only_attributes_that_are_named_and_set_come_back(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let get =
            async |names| queue.call("GetQueueAttributes", json!({"AttributeNames": names})).await;
        assert_eq!(get(json!([])).await, Ok(json!({})));
        assert_eq!(get(json!(["Policy", "FifoQueue", "KmsMasterKeyId"])).await, Ok(json!({})));
        let one = json!({"Attributes": {"DelaySeconds": "0"}});
        assert_eq!(get(json!(["DelaySeconds", "RedrivePolicy"])).await, Ok(one));
        assert_eq!(get(json!(["All", "Colour"])).await, Err(unknown("Colour")));
    }

    async fn numbers_are_accepted_up_to_their_limits_and_no_further(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"KmsMasterKeyId": "alias/key"})).await;
        for (name, least, most) in [
            ("DelaySeconds", 0, 900),
            ("MaximumMessageSize", 1024, 1_048_576),
            ("MessageRetentionPeriod", 60, 1_209_600),
            ("ReceiveMessageWaitTimeSeconds", 0, 20),
            ("VisibilityTimeout", 0, 43_200),
            ("KmsDataKeyReusePeriodSeconds", 60, 86_400),
        ] {
            for good in [least, most].map(|n: i64| n.to_string()) {
                queue.set(json!({name: good})).await;
                assert_eq!(queue.attributes().await[name], good);
            }
            for bad in [&(least - 1).to_string(), &(most + 1).to_string(), "", "1.5", "many"] {
                assert_eq!(
                    refused_both_ways(&queue, json!({name: bad})).await,
                    bad_value(name, "")
                );
            }
        }
    }

    async fn a_standard_queue_refuses_unknown_read_only_and_fifo_attributes(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let only_fifo = |name| {
            let message = format!("You can specify the {name} only when FifoQueue is set to true.");
            refusal("InvalidAttributeName", message)
        };
        for (name, value) in [
            ("Colour", "red"),
            ("All", "1"),
            ("QueueArn", "arn"),
            ("CreatedTimestamp", "1"),
            ("ApproximateNumberOfMessages", "1"),
            ("FifoQueue", "false"),
            ("ContentBasedDeduplication", "false"),
        ] {
            assert_eq!(refused_both_ways(&queue, json!({name: value})).await, unknown(name));
        }
        for (name, value) in [("DeduplicationScope", "queue"), ("FifoThroughputLimit", "perQueue")]
        {
            assert_eq!(refused_both_ways(&queue, json!({name: value})).await, only_fifo(name));
        }
        assert_eq!(queue.refused_set(json!({"FifoQueue": "true"})).await, unknown("FifoQueue"));
    }

    async fn unparsable_values_are_refused(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        for name in [
            "Policy",
            "SqsManagedSseEnabled",
            "ContentBasedDeduplication",
            "DeduplicationScope",
            "FifoThroughputLimit",
        ] {
            assert_eq!(queue.refused_set(json!({name: "maybe"})).await, bad_value(name, ""));
        }
    }

    async fn a_fifo_queue_keeps_its_type_and_a_scope_that_fits_its_limit(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.set(json!({"FifoQueue": "true"})).await;
        let fixed = bad_value("FifoQueue", " Reason: Modifying queue type is not supported.");
        assert_eq!(queue.refused_set(json!({"FifoQueue": "false"})).await, fixed);

        let reason = " Reason: To set FifoThroughputLimit to perMessageGroupId, the \
                      DeduplicationScope must be messageGroup.";
        let clash = bad_value("FifoThroughputLimit", reason);
        let per_group = json!({"FifoThroughputLimit": "perMessageGroupId"});
        assert_eq!(queue.refused_set(per_group.clone()).await, clash);
        queue.set(merged(per_group, json!({"DeduplicationScope": "messageGroup"}))).await;
        assert_eq!(queue.refused_set(json!({"DeduplicationScope": "queue"})).await, clash);
    }

    async fn a_change_is_all_or_nothing_and_moves_only_the_modified_time(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let before = queue.attributes().await;
        sqs.advance(5);
        queue.refused_set(json!({"DelaySeconds": "1", "VisibilityTimeout": "-1"})).await;
        queue.refused_set(merged(redrive("absent", 1), json!({"DelaySeconds": "1"}))).await;
        assert_eq!(queue.attributes().await, before);

        queue.set(json!({"DelaySeconds": "1"})).await;
        let now = sqs.now().as_secs().to_string();
        let changed = json!({"DelaySeconds": "1", "LastModifiedTimestamp": now});
        assert_eq!(queue.attributes().await, merged(before, changed));
    }

    async fn the_two_kinds_of_encryption_exclude_each_other(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let with_key = json!(["false", "k", "300"]);
        for (change, expected) in [
            (json!({"KmsMasterKeyId": "k"}), with_key.clone()),
            (json!({"KmsMasterKeyId": ""}), json!(["false", null, null])),
            (json!({"KmsMasterKeyId": "k", "SqsManagedSseEnabled": "FALSE"}), with_key),
            (json!({"SqsManagedSseEnabled": "True"}), json!(["true", null, null])),
            (
                json!({"KmsMasterKeyId": "", "SqsManagedSseEnabled": "true"}),
                json!(["true", null, null]),
            ),
        ] {
            queue.set(change.clone()).await;
            let attributes = queue.attributes().await;
            let names = ["SqsManagedSseEnabled", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds"];
            assert_eq!(json!(names.map(|name| &attributes[name])), expected, "{change}");
        }
        let both = json!({"KmsMasterKeyId": "k", "SqsManagedSseEnabled": "true"});
        let message = "You can use one type of server-side encryption (SSE) at one time. You can \
                       either enable KMS SSE or SQS SSE.";
        assert_eq!(refused_both_ways(&queue, both).await, refusal("InvalidAttributeName", message));
    }

    async fn setting_no_attribute_is_refused(sqs: Sqs) {
        assert_eq!(sqs.queue("q").await.refused_set(json!({})).await, missing("Attribute.Name"));
    }
);
