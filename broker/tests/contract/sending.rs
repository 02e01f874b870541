//! Bodies, sizes, delays and trace headers.

use crate::harness::*;

fn too_large(limit: usize) -> Refusal {
    invalid(format!(
        "One or more parameters are invalid. Reason: Message must be shorter than {limit} bytes."
    ))
}

on_both_protocols!(
    async fn a_body_comes_back_byte_for_byte(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let edges = "\u{7F}\u{85}\u{D7FF}\u{E000}\u{FFFD}\u{10000}\u{10FFFF}";
        for body in [" ", " a\t\r\n\r ", "<![CDATA[&amp;]]>'\"", "a+b=c&d%20\\u0000", edges] {
            let sent = queue.send(body).await;
            assert_eq!(keys(&sent), ["MD5OfMessageBody", "MessageId"]);
            assert!(is_uuid(text(&sent["MessageId"])));
            let message = queue.receive_one().await;
            assert_eq!((text(&message["Body"]), &message["MessageId"]), (body, &sent["MessageId"]));
        }
    }

    async fn bad_sends_are_refused_and_store_nothing(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let delay = |n| invalid_value("DelaySeconds", n, "DelaySeconds must be >= 0 and <= 900.");
        let deduplication = "MessageDeduplicationId";
        for (fault, expected) in [
            (json!({"MessageBody": ""}), missing("MessageBody")),
            (json!({"MessageBody": "a\0"}), forbidden_character("0")),
            (json!({"MessageBody": "\u{B}"}), forbidden_character("B")),
            (json!({"MessageBody": "é\u{1F}"}), forbidden_character("1F")),
            (json!({"MessageBody": "\u{FFFE}"}), forbidden_character("FFFE")),
            (json!({"MessageBody": "\u{FFFF}"}), forbidden_character("FFFF")),
            (json!({"DelaySeconds": -1}), delay(-1)),
            (json!({"DelaySeconds": 901}), delay(901)),
            (json!({deduplication: "d"}), not_for_this_queue_type(deduplication, "d")),
        ] {
            assert_eq!(queue.refused_send(fault).await, expected);
        }
        assert_eq!(queue.counts().await, [0, 0, 0]);
    }

    async fn a_mebibyte_fits_however_much_escaping_it_needs(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let body = "\"".repeat(1 << 20);
        queue.send(&body).await;
        assert_eq!(
            queue.refused_send(json!({"MessageBody": body + "x"})).await,
            too_large(1 << 20)
        );
        assert_eq!(queue.counts().await, [1, 0, 0]);
    }

    async fn size_is_the_bytes_of_the_body_and_of_user_attributes(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"MaximumMessageSize": "10000"})).await;
        let trace = json!({"AWSTraceHeader": string(TRACE)});
        for (more, counted) in [
            (json!({}), 0),
            (json!({"MessageAttributes": {"name": typed("String.x", "é")}}), 4 + 8 + 2),
            (json!({"MessageAttributes": {"b": typed("Binary", "AAEC")}}), 1 + 6 + 3),
            (json!({"MessageSystemAttributes": trace, "MessageGroupId": "tenant"}), 0),
        ] {
            let body = "é".repeat((10_000 - counted) / 2);
            queue.send_with(&body, more.clone()).await;
            let one_more = merged(more, json!({"MessageBody": body + "x"}));
            assert_eq!(queue.refused_send(one_more).await, too_large(10_000));
        }
    }

    async fn a_messages_own_delay_overrides_the_queues(sqs: Sqs) {
        let queue =
            sqs.queue_with("q", json!({"DelaySeconds": "10", "VisibilityTimeout": "999"})).await;
        queue.send_with("own", json!({"DelaySeconds": 900})).await;
        queue.send("queue's").await;
        queue.send_with("none", json!({"DelaySeconds": 0})).await;
        for (seconds, expected) in
            [(0, &["none"][..]), (9, &[]), (1, &["queue's"]), (889, &[]), (1, &["own"])]
        {
            sqs.advance(seconds);
            assert_eq!(queue.receive_bodies().await, expected);
        }
    }

    async fn a_new_queue_delay_reaches_stored_messages_on_fifo_only(sqs: Sqs) {
        for (name, shortened, lengthened) in
            [("q", [0, 0, 1], [1, 0, 0]), ("q.fifo", [1, 0, 0], [0, 0, 1])]
        {
            let queue = sqs.queue_with(name, json!({"DelaySeconds": "100"})).await;
            queue.send("m1").await;
            queue.set(json!({"DelaySeconds": "10"})).await;
            sqs.advance(10);
            assert_eq!(queue.counts().await, shortened, "{name}");

            queue.ok("PurgeQueue", json!({})).await;
            queue.send("m2").await;
            queue.set(json!({"DelaySeconds": "100"})).await;
            sqs.advance(10);
            assert_eq!(queue.counts().await, lengthened, "{name}");
        }
    }

    async fn group_and_deduplication_ids_are_printable_ascii_up_to_128(sqs: Sqs) {
        let (standard, fifo) = (sqs.queue("q").await, sqs.queue("q.fifo").await);
        let (group, deduplication) = ("MessageGroupId", "MessageDeduplicationId");
        for (queue, name) in [(&standard, group), (&fifo, group), (&fifo, deduplication)] {
            for good in [('!'..='~').collect(), "x".repeat(128)] {
                queue.send_with(&format!("{name}{good}"), json!({name: good})).await;
                let message = queue.receive_one().await;
                assert_eq!(message["Attributes"][name], good);
                queue.delete(&message).await;
            }
            for bad in ["", "a b", "é", "\u{7F}", &"x".repeat(129)] {
                let send = merged(json!({group: "g"}), json!({name: bad}));
                assert_eq!(queue.refused_send(send).await, malformed_token(name, bad));
            }
        }
    }

    async fn the_trace_header_is_the_only_system_attribute_a_sender_may_set(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let send = json!({"MessageSystemAttributes": {"SenderId": string(TRACE)}});
        assert_eq!(queue.refused_send(send).await.code, INVALID);
    }

    async fn what_is_no_trace_header_is_dropped_unless_it_is_empty(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let tracing = |value| json!({"MessageSystemAttributes": {"AWSTraceHeader": value}});
        for value in [string("hello"), typed("Number", "1"), typed("Binary", "AA==")] {
            queue.send_with("m", tracing(value)).await;
            assert_eq!(queue.receive_one().await["Attributes"]["AWSTraceHeader"], Value::Null);
        }
        let empty = "Message system attribute 'AWSTraceHeader' must contain a non-empty value of type 'String'.";
        assert_eq!(queue.refused_send(tracing(string(""))).await, invalid(empty));
    }

    async fn a_body_of_two_mebibytes_gets_a_bare_413(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let message = |bytes| json!({"MessageBody": "x".repeat(bytes)});
        assert_eq!(queue.refused_send(message((1 << 20) + 1)).await.code, INVALID);
        for (action, huge) in
            [("SendMessage", message(2 << 20)), ("SendMessageBatch", batch([message(2 << 20)]))]
        {
            let reply =
                sqs.exchange(sqs.request(action, &merged(huge, json!({"QueueUrl": "q"})))).await;
            assert_eq!((reply.status, &*reply.body), (413, ""));
        }
    }

    async fn an_http_trace_header_is_kept_unless_the_message_has_its_own(sqs: Sqs) {
        let ambient = "Root=1-00000000-000000000000000000000001";
        let queue = sqs.with_header("x-amzn-trace-id", ambient).queue("q").await;
        assert_eq!(keys(&queue.send("m").await), ["MD5OfMessageBody", "MessageId"]);
        queue.ok("SendMessageBatch", batch([json!({"MessageBody": "m"})])).await;
        let own = json!({"MessageSystemAttributes": {"AWSTraceHeader": string(TRACE)}});
        queue.send_with("m", own).await;
        for expected in [ambient, ambient, TRACE] {
            assert_eq!(queue.receive_one().await["Attributes"]["AWSTraceHeader"], expected);
        }
    }
);
