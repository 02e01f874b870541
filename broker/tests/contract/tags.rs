//! Tags on a queue.

use crate::harness::*;

async fn tags(queue: &Queue) -> Value {
    queue.ok("ListQueueTags", json!({})).await["Tags"].take()
}

on_both_protocols!(
    async fn tags_are_merged_overwritten_and_removed_by_exact_key(sqs: Sqs) {
        sqs.ok("CreateQueue", json!({"QueueName": "q", "tags": {"a": "1", "b": "2"}})).await;
        let queue = sqs.queue("q").await;
        queue.ok("TagQueue", json!({"Tags": {"A": "", "b": "3"}})).await;
        assert_eq!(tags(&queue).await, json!({"a": "1", "A": "", "b": "3"}));
        queue.ok("UntagQueue", json!({"TagKeys": ["a", "B", "absent"]})).await;
        assert_eq!(tags(&queue).await, json!({"A": "", "b": "3"}));
    }

    async fn keys_and_values_have_a_length_and_an_alphabet(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let good = json!({"é".repeat(128): "é".repeat(256), "_.:/=+-@ 9": "_.:/=+-@ 9"});
        queue.ok("TagQueue", json!({"Tags": good})).await;
        for (key, value) in [
            ("", "v"),
            (&"k".repeat(129), "v"),
            ("k", &"v".repeat(257)),
            ("k!", "v"),
            ("k", "<"),
            ("k", "\u{B}"),
            ("aws:k", "v"),
        ] {
            let bad = json!({"fine": "v", key: value});
            assert_eq!(queue.refused("TagQueue", json!({"Tags": bad})).await.code, INVALID);
            let create = json!({"QueueName": "new", "tags": bad});
            assert_eq!(sqs.refused("CreateQueue", create).await.code, INVALID);
        }
        assert_eq!(tags(&queue).await, good);
        assert_eq!(sqs.ok("ListQueues", json!({})).await["QueueUrls"], json!([queue.url]));
    }

    async fn a_queue_holds_fifty_tags(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let fifty: Value = (0..50).map(|n| (format!("k{n}"), "v")).collect();
        for _ in 0..2 {
            queue.ok("TagQueue", json!({"Tags": fifty})).await;
        }
        let refusal = queue.refused("TagQueue", json!({"Tags": {"k0": "new", "more": "v"}})).await;
        assert_eq!(refusal, invalid("Too many tags added for queue q."));
        assert_eq!(tags(&queue).await, fifty);
    }

    async fn bad_tags_are_refused_in_the_words_of_sqs(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let (long_key, bad_key) =
            ("k".repeat(129), "Tag keys must be between 1 and 128 characters in length.");
        for (tags, message) in [
            (json!({&long_key: "v"}), bad_key),
            (json!({"": "v"}), bad_key),
            (
                json!({"k": "v".repeat(257)}),
                "Tag values must be between 0 and 256 characters in length.",
            ),
            (json!({"aws:k": "v"}), "Caller is an end user and not allowed to mutate system tags"),
        ] {
            assert_eq!(queue.refused("TagQueue", json!({"Tags": tags})).await, invalid(message));
        }
        queue.ok("TagQueue", json!({"Tags": {"k": "v"}})).await;
        assert_eq!(
            queue.refused("UntagQueue", json!({"TagKeys": ["k", long_key]})).await,
            invalid(bad_key)
        );
        assert_eq!(queue.ok("ListQueueTags", json!({})).await["Tags"], json!({"k": "v"}));

        let again = sqs.refused("CreateQueue", json!({"QueueName": "q", "tags": {"k": "w"}})).await;
        let message = "A queue already exists with the same name and a different value for tags ";
        assert_eq!(again, refusal("QueueAlreadyExists", message));
    }
);
