//! Creating, purging and deleting queues, and how long they keep messages.

use sqs_broker::Broker;

use crate::harness::*;

on_both_protocols!(
    async fn creating_again_compares_only_the_given_attributes_with_current_values(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"DelaySeconds": "5"})).await;
        queue.set(json!({"DelaySeconds": "6", "Policy": r#"{"Id":"a","Statement":[]}"#})).await;
        queue.send("kept").await;
        for same in [
            json!({}),
            json!({"DelaySeconds": "6", "VisibilityTimeout": "30"}),
            json!({"SqsManagedSseEnabled": "True"}),
            json!({"Policy": r#"{ "Statement": [], "Id": "a" }"#}),
        ] {
            assert_eq!(sqs.queue_with("q", same).await.url, queue.url);
        }
        for (name, value) in [("DelaySeconds", "5"), ("KmsMasterKeyId", "k"), ("Policy", "")] {
            let create = json!({"QueueName": "q", "Attributes": {name: value}});
            let message = format!(
                "A queue already exists with the same name and a different value for \
                 attribute {name}"
            );
            assert_eq!(
                sqs.refused("CreateQueue", create).await,
                refusal("QueueAlreadyExists", message)
            );
        }
        assert_eq!(queue.counts().await, [0, 0, 1]);
    }

    async fn creating_again_with_other_tags_is_a_clash(sqs: Sqs) {
        let create = |value| json!({"QueueName": "q", "tags": {"k": value}});
        let first = sqs.ok("CreateQueue", create("v")).await;
        assert_eq!(sqs.ok("CreateQueue", create("v")).await, first);
        assert_eq!(sqs.ok("CreateQueue", json!({"QueueName": "q"})).await, first);
        assert_eq!(sqs.refused("CreateQueue", create("w")).await.code, "QueueAlreadyExists");
    }

    async fn a_deleted_name_is_free_after_a_minute_and_starts_empty(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"VisibilityTimeout": "5"})).await;
        queue.send("m").await;
        queue.ok("TagQueue", json!({"Tags": {"k": "v"}})).await;
        queue.ok("DeleteQueue", json!({})).await;
        assert_eq!(queue.refused("DeleteQueue", json!({})).await, sqs.no_such_queue());

        sqs.advance(59);
        let message = "You must wait 60 seconds after deleting a queue before you can create \
                       another with the same name.";
        let too_soon = sqs.refused("CreateQueue", json!({"QueueName": "q"})).await;
        assert_eq!(too_soon, prefixed("QueueDeletedRecently", message));

        sqs.advance(1);
        let queue = sqs.queue("q").await;
        assert_eq!(queue.counts().await, [0, 0, 0]);
        assert_eq!(queue.attributes().await["VisibilityTimeout"], "30");
        assert_eq!(queue.ok("ListQueueTags", json!({})).await, json!({}));
    }

    async fn a_purge_removes_messages_in_every_state_and_keeps_later_ones(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.send_all(&["in flight", "visible"]).await;
        queue.send_with("delayed", json!({"DelaySeconds": 5})).await;
        queue.receive_one().await;
        assert_eq!(queue.counts().await, [1, 1, 1]);
        queue.ok("PurgeQueue", json!({})).await;
        queue.send("later").await;
        sqs.advance(30);
        assert_eq!(queue.receive_bodies().await, ["later"]);
    }

    async fn a_purge_unblocks_groups_and_forgets_deduplication_ids(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.send("a1").await;
        queue.receive_one().await;
        queue.ok("PurgeQueue", json!({})).await;
        queue.send("a1").await;
        assert_eq!(queue.receive_bodies().await, ["a1"]);
    }

    async fn purges_must_be_a_minute_apart(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.ok("PurgeQueue", json!({})).await;
        sqs.advance(59);
        let message = "Only one PurgeQueue operation on q is allowed every 60 seconds.";
        let too_soon = queue.refused("PurgeQueue", json!({})).await;
        assert_eq!(too_soon, prefixed("PurgeQueueInProgress", message));
        sqs.advance(1);
        assert_eq!(queue.call("PurgeQueue", json!({})).await, Ok(Value::Null));
    }

    async fn without_cooldowns_nothing_has_to_wait(sqs: Sqs) {
        let sqs = sqs.restart(Broker::builder().cooldowns(false)).await;
        for _ in 0..2 {
            let queue = sqs.queue("q").await;
            for action in ["PurgeQueue", "PurgeQueue", "DeleteQueue"] {
                assert_eq!(queue.call(action, json!({})).await, Ok(Value::Null));
            }
        }
    }

    async fn auto_create_serves_lookups_sends_and_receives_only(sqs: Sqs) {
        let sqs = sqs.restart(Broker::builder().auto_create(true)).await;
        let named = |name| Queue { sqs: sqs.clone(), url: sqs.url_of(name) };
        sqs.ok("GetQueueUrl", json!({"QueueName": "a"})).await;
        named("b").send("m").await;
        named("c").ok("SendMessageBatch", batch([json!({"MessageBody": "m"})])).await;
        named("d").receive(1).await;
        named("e.fifo").send_with("m", json!({"MessageDeduplicationId": "1"})).await;
        for action in ["DeleteQueue", "PurgeQueue", "ListQueueTags"] {
            assert_eq!(named("f").refused(action, json!({})).await, sqs.no_such_queue());
        }
        sqs.refused("GetQueueUrl", json!({"QueueName": "bad name"})).await;

        let urls = ["a", "b", "c", "d", "e.fifo"].map(|name| sqs.url_of(name));
        assert_eq!(sqs.ok("ListQueues", json!({})).await["QueueUrls"], json!(urls));
        assert_eq!(named("e.fifo").attributes().await["FifoQueue"], "true");
        assert_eq!(named("b").receive_bodies().await, ["m"]);
    }

    async fn messages_expire_in_every_state_and_are_not_dead_lettered(sqs: Sqs) {
        let dead = sqs.queue("dead").await;
        let attributes = json!({"MessageRetentionPeriod": "60", "VisibilityTimeout": "100"});
        let queue = sqs.queue_with("q", merged(attributes, redrive("dead", 1))).await;
        queue.send_all(&["in flight", "visible"]).await;
        queue.send_with("delayed", json!({"DelaySeconds": 100})).await;
        queue.receive_one().await;
        sqs.advance(59);
        assert_eq!(queue.counts().await, [1, 1, 1]);
        sqs.advance(1);
        assert_eq!(queue.counts().await, [0, 0, 0]);
        sqs.advance(100);
        assert_eq!(queue.receive_bodies().await, NONE);
        assert_eq!(dead.counts().await, [0, 0, 0]);
    }

    async fn a_new_retention_applies_to_stored_messages_but_revives_none(sqs: Sqs) {
        for name in ["q", "q.fifo"] {
            let queue = sqs.queue(name).await;
            queue.send("m old").await;
            sqs.advance(100);
            queue.send("m new").await;
            queue.set(json!({"MessageRetentionPeriod": "60"})).await;
            assert_eq!(queue.receive_bodies().await, ["m new"]);
            sqs.advance(60);
            queue.set(json!({"MessageRetentionPeriod": "1000"})).await;
            assert_eq!(queue.counts().await, [0, 0, 0]);
        }
    }
);
