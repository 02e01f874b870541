//! What deleting and changing visibility do with fresh, stale and foreign handles.

use sqs_broker::Broker;

use crate::harness::*;

const BAD_HANDLE: &str = "ReceiptHandleIsInvalid";
const DELETE: &str = "DeleteMessage";
const CHANGE: &str = "ChangeMessageVisibility";

/// Checks the refusal of a single call, and the text of the same fault in a batch.
async fn assert_refused(
    queue: &Queue,
    action: &str,
    message: &Value,
    single: &Refusal,
    entry: &str,
) {
    let request = merged(handle(message), json!({"VisibilityTimeout": 5}));
    assert_eq!(queue.refused(action, request.clone()).await, *single);
    let answer = queue.ok(&format!("{action}Batch"), batch([request])).await;
    assert_eq!(answer, json!({"Failed": [refusal(BAD_HANDLE, entry).entry("0")]}));
}

async fn assert_handle_refused(queue: &Queue, action: &str, message: &Value, reason: &str) {
    let single =
        invalid_value("ReceiptHandle", text(&message["ReceiptHandle"]), &format!("{reason}."));
    assert_refused(queue, action, message, &single, reason).await;
}

on_both_protocols!(
    async fn a_stale_handle_still_works_on_a_standard_queue(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for redelivered in [false, true] {
            queue.send("m").await;
            let stale = queue.receive_one().await;
            sqs.advance(30);
            if redelivered {
                queue.receive_one().await;
            }
            queue.hide(&stale, 100).await.unwrap();
            sqs.advance(99);
            assert_eq!(queue.counts().await, [0, 1, 0]);
            sqs.advance(1);
            queue.delete(&stale).await;
            assert_eq!(queue.counts().await, [0, 0, 0]);
        }
    }

    async fn a_fifo_handle_expires_when_lapsed_released_or_superseded(sqs: Sqs) {
        let queue = sqs.queue("q.fifo").await;
        let assert_expired = async |message: &Value| {
            for action in [DELETE, CHANGE] {
                assert_handle_refused(&queue, action, message, "The receipt handle has expired")
                    .await;
            }
        };
        queue.send("m").await;
        let first = queue.receive_one().await;
        sqs.advance(30);
        assert_expired(&first).await;
        let second = queue.receive_one().await;
        assert_expired(&first).await;
        queue.hide(&second, 0).await.unwrap();
        assert_expired(&second).await;
        assert_eq!(queue.counts().await, [1, 0, 0]);
    }

    async fn a_message_that_is_gone_can_be_deleted_but_not_hidden(sqs: Sqs) {
        for (name, dead) in [("q", "dead"), ("q.fifo", "dead.fifo")] {
            sqs.queue(dead).await;
            let attributes = merged(redrive(dead, 1), json!({"MessageRetentionPeriod": "60"}));
            let queue = sqs.queue_with(name, attributes).await;
            for fate in ["deleted", "expired", "purged", "moved"] {
                queue.send(fate).await;
                let message = queue.receive_one().await;
                match fate {
                    "deleted" => queue.delete(&message).await,
                    "expired" => sqs.advance(60),
                    "purged" => drop(queue.ok("PurgeQueue", json!({})).await),
                    _ => {
                        sqs.advance(30);
                        assert_eq!(queue.receive_bodies().await, NONE);
                    }
                }
                let gone =
                    "Message does not exist or is not available for visibility timeout change";
                assert_handle_refused(&queue, CHANGE, &message, gone).await;
                queue.delete(&message).await;
                queue.delete(&message).await;
            }
        }
    }

    async fn nonsense_and_another_queues_handle_are_told_apart(sqs: Sqs) {
        let (queue, other) = (sqs.queue("q").await, sqs.queue("other").await);
        other.send("m").await;
        let foreign = text(&other.receive_one().await["ReceiptHandle"]).to_owned();
        let nonsense =
            |h| (h, format!("The input receipt handle \"{h}\" is not a valid receipt handle."));
        for (handle, message) in [
            ("an-invented-handle", "The input receipt handle is invalid.".to_owned()),
            ("garbage é", "The input receipt handle is invalid.".to_owned()),
            nonsense("INVALID"),
            nonsense("AAAA"),
            (&foreign, format!("The receipt handle \"{foreign}\" is not valid for this queue.")),
        ] {
            let (held, single) = (json!({"ReceiptHandle": handle}), refusal(BAD_HANDLE, &message));
            assert_refused(&queue, DELETE, &held, &single, &message).await;
            assert_refused(&queue, CHANGE, &held, &single, &message).await;
        }
        let cut_short = json!({"ReceiptHandle": foreign[..foreign.len() - 4]});
        assert_eq!(other.refused(DELETE, cut_short).await.code, BAD_HANDLE);
        assert_eq!(other.counts().await, [0, 1, 0]);
    }

    async fn a_handle_from_a_deleted_queue_cannot_touch_its_successor(sqs: Sqs) {
        let sqs = sqs.restart(Broker::builder().cooldowns(false)).await;
        let queue = sqs.queue("q").await;
        queue.send("old").await;
        let old = queue.receive_one().await;
        queue.ok("DeleteQueue", json!({})).await;
        sqs.queue("q").await.send("new").await;
        queue.receive_one().await;
        assert_eq!(queue.refused(DELETE, handle(&old)).await, sqs.no_such_queue());
        assert_eq!(queue.hide(&old, 0).await, Err(sqs.no_such_queue()));
        assert_eq!(queue.counts().await, [0, 1, 0]);
    }

    async fn a_change_counts_from_now_and_lasts_for_one_delivery(sqs: Sqs) {
        for name in ["q", "q.fifo"] {
            let queue = sqs.queue(name).await;
            queue.send("m").await;
            let message = queue.receive_one().await;
            for _ in 0..2 {
                assert_eq!(queue.hide(&message, 100).await, Ok(Value::Null));
                sqs.advance(99);
                assert_eq!(queue.counts().await, [0, 1, 0]);
            }
            sqs.advance(1);
            assert_eq!(receive_count(&queue.receive_one().await), 2);
            sqs.advance(30);
            assert_eq!(queue.counts().await, [1, 0, 0]);
        }
    }

    async fn a_delivery_cannot_be_hidden_beyond_twelve_hours(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let refused = |seconds, reason| Err(invalid_value("VisibilityTimeout", seconds, reason));
        let range = "VisibilityTimeout must be an integer between 0 and 43200.";
        let cap = "Total VisibilityTimeout for the message is beyond the limit [43200 seconds].";
        queue.send("m").await;
        for _delivery in 0..2 {
            let message = queue.receive_one().await;
            sqs.advance(1);
            for (seconds, reason) in [(-1, range), (43_201, range), (43_200, cap)] {
                assert_eq!(queue.hide(&message, seconds).await, refused(seconds, reason));
            }
            queue.hide(&message, 43_199).await.unwrap();
            sqs.advance(43_198);
            assert_eq!(queue.hide(&message, 2).await, refused(2, cap));
            sqs.advance(1);
        }
    }
);
