//! Faults that fail a whole batch, and faults that fail one entry.

use crate::harness::*;

fn body(body: &str) -> Value {
    json!({"MessageBody": body})
}

on_both_protocols!(
    async fn a_bad_list_of_entries_fails_the_whole_request(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let entry = json!({"MessageBody": "m", "ReceiptHandle": "h", "VisibilityTimeout": 1});
        let with_ids =
            |ids: &[&str]| batch(ids.iter().map(|id| merged(entry.clone(), json!({"Id": id}))));
        let too_many = "Maximum number of entries per request are 10. You have sent 11.";
        let bad_id = prefixed(
            "InvalidBatchEntryId",
            "A batch entry id can only contain alphanumeric characters, hyphens and underscores. \
             It can be at most 80 letters long.",
        );
        for action in ["SendMessageBatch", "DeleteMessageBatch", "ChangeMessageVisibilityBatch"] {
            let empty =
                format!("There should be at least one {action}RequestEntry in the request.");
            for (request, expected) in [
                (with_ids(&[]), prefixed("EmptyBatchRequest", empty)),
                (
                    batch(vec![entry.clone(); 11]),
                    prefixed("TooManyEntriesInBatchRequest", too_many),
                ),
                (with_ids(&["a", ""]), bad_id.clone()),
                (with_ids(&["a", "b.c"]), bad_id.clone()),
                (with_ids(&["a", &"x".repeat(81)]), bad_id.clone()),
                (
                    with_ids(&["a", "b", "b", "a"]),
                    prefixed("BatchEntryIdsNotDistinct", "Id b repeated."),
                ),
            ] {
                assert_eq!(queue.refused(action, request).await, expected, "{action}");
            }
        }
        assert_eq!(queue.counts().await, [0, 0, 0]);
    }

    async fn ten_entries_are_sent_hidden_and_deleted_in_order(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let ids: Vec<_> = (0..10).map(|n| format!("{n}-_{}", "x".repeat(77))).collect();
        let entries = ids.iter().map(|id| json!({"Id": id, "MessageBody": id}));
        let sent = queue.ok("SendMessageBatch", batch(entries)).await;
        assert_eq!(keys(&sent), ["Successful"]);
        let (sent, messages) = (items(&sent["Successful"]), queue.receive(10).await);
        assert_eq!((each(&sent, "Id"), bodies(&messages)), (ids.clone(), ids));
        assert_eq!(each(&sent, "MessageId"), each(&messages, "MessageId"));

        let all_done = json!({"Successful": batch(vec![json!({}); 10])["Entries"]});
        let release = messages.iter().map(|m| merged(handle(m), json!({"VisibilityTimeout": 0})));
        assert_eq!(queue.ok("ChangeMessageVisibilityBatch", batch(release)).await, all_done);
        assert_eq!(queue.counts().await, [10, 0, 0]);
        assert_eq!(
            queue.ok("DeleteMessageBatch", batch(messages.iter().map(handle))).await,
            all_done
        );
        assert_eq!(queue.counts().await, [0, 0, 0]);
    }

    async fn the_sizes_of_all_entries_may_add_up_to_a_mebibyte(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let half = body(&"x".repeat(1 << 19));
        let heavier = merged(half.clone(), json!({"MessageAttributes": {"a": string("v")}}));
        let message =
            "Batch requests cannot be longer than 1048576 bytes. You have sent 1048584 bytes.";
        let refusal = queue.refused("SendMessageBatch", batch([half.clone(), heavier])).await;
        assert_eq!(refusal, prefixed("BatchRequestTooLong", message));
        queue.ok("SendMessageBatch", batch([half.clone(), half])).await;
        assert_eq!(queue.counts().await, [2, 0, 0]);
    }

    async fn one_fifo_entry_without_its_ids_fails_the_whole_request(sqs: Sqs) {
        let queue = sqs.queue_with("q.fifo", json!({"ContentBasedDeduplication": "false"})).await;
        let good =
            json!({"MessageBody": "m", "MessageGroupId": "g", "MessageDeduplicationId": "d"});
        for (name, expected) in [
            ("MessageGroupId", invalid(missing("MessageGroupId").message)),
            ("MessageDeduplicationId", no_deduplication_id()),
        ] {
            let entries = [good.clone(), merged(good.clone(), json!({name: null}))];
            assert_eq!(queue.refused("SendMessageBatch", batch(entries)).await, expected);
        }
        assert_eq!(queue.counts().await, [0, 0, 0]);
    }

    async fn a_bad_message_fails_only_its_own_entry(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"MaximumMessageSize": "1024"})).await;
        let too_large = "One or more parameters cannot be validated. Reason: Message must be \
                         shorter than 1024 bytes.";
        let empty = "No Value Found for SendMessageBatchRequestEntry.2.MessageBody.";
        let mut cases = vec![
            (body("\0"), forbidden_character("0")),
            (body(&"x".repeat(1025)), invalid(too_large)),
            (body(""), refusal("EmptyValue", empty)),
        ];
        for fault in [json!({"DelaySeconds": 901}), json!({"MessageAttributes": {"a": string("")}})]
        {
            cases.push((merged(body("m"), fault.clone()), queue.refused_send(fault).await));
        }
        for (bad, expected) in cases {
            let answer = queue.ok("SendMessageBatch", batch([body("a"), bad, body("b")])).await;
            assert_eq!(answer["Failed"], json!([expected.entry("1")]));
            assert_eq!(each(&items(&answer["Successful"]), "Id"), ["0", "2"]);
            assert_eq!(queue.receive_bodies().await, ["a", "b"]);
        }
        let all_failed = queue.ok("SendMessageBatch", batch([body("\0")])).await;
        assert_eq!(keys(&all_failed), ["Failed"]);
    }

    async fn a_bad_timeout_fails_only_its_own_entry(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.send("m").await;
        let message = queue.receive_one().await;
        sqs.advance(1);
        let entries = [Some(-1), Some(43_200), None, Some(0)]
            .map(|seconds| merged(handle(&message), json!({"VisibilityTimeout": seconds})));
        let failed = [
            queue.hide(&message, -1).await.unwrap_err().entry("0"),
            queue.hide(&message, 43_200).await.unwrap_err().entry("1"),
            missing("VisibilityTimeout").entry("2"),
        ];
        let answer = queue.ok("ChangeMessageVisibilityBatch", batch(entries)).await;
        assert_eq!(answer, json!({"Successful": [{"Id": "3"}], "Failed": failed}));
        assert_eq!(queue.counts().await, [1, 0, 0]);
    }

    async fn one_batch_may_delete_the_same_message_twice(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        queue.send("m").await;
        let twice = batch(vec![handle(&queue.receive_one().await); 2]);
        let answer = queue.ok("DeleteMessageBatch", twice).await;
        assert_eq!(answer, json!({"Successful": [{"Id": "0"}, {"Id": "1"}]}));
    }

    async fn one_bad_entry_fails_a_whole_fifo_batch(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        let good = json!({"MessageBody": "good", "MessageGroupId": "g"});
        let delayed = json!({"DelaySeconds": 2, "MessageGroupId": "g"});
        for (bad, expected) in [
            (delayed.clone(), queue.refused_send(delayed).await),
            (
                json!({"MessageBody": ""}),
                invalid("No Value Found for SendMessageBatchRequestEntry.2.MessageBody."),
            ),
        ] {
            let entries = batch([good.clone(), merged(good.clone(), bad)]);
            assert_eq!(queue.refused("SendMessageBatch", entries).await, expected);
        }
        assert_eq!(queue.counts().await, [0, 0, 0]);
        queue.ok("SendMessage", good).await;
        assert_eq!(queue.receive_bodies().await, ["good"], "no deduplication id was kept");
    }
);
