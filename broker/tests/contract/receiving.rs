//! What a receive returns, and for how long it hides it.

use crate::harness::*;

on_both_protocols!(
    async fn parameters_out_of_range_are_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for (name, values, reason) in [
            ("MaxNumberOfMessages", [0, 11], "Must be between 1 and 10, if provided."),
            ("WaitTimeSeconds", [-1, 21], "Must be >= 0 and <= 20, if provided."),
            ("VisibilityTimeout", [-1, 43_201], "Must be >= 0 and <= 43200, if provided."),
        ] {
            for value in values {
                let refusal = queue.refused("ReceiveMessage", json!({name: value})).await;
                assert_eq!(refusal, invalid_value(name, value, reason));
            }
        }
    }

    async fn messages_come_oldest_first_and_a_returning_one_keeps_its_place(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.send_all(&["1", "2", "3", "4"]).await;
        assert_eq!(bodies(&queue.receive_with(json!({})).await), ["1"]);
        assert_eq!(bodies(&queue.receive(2).await), ["2", "3"]);
        sqs.advance(30);
        assert_eq!(queue.receive_bodies().await, ["1", "2", "3", "4"]);
    }

    async fn a_message_is_hidden_for_the_requests_timeout_or_else_the_queues(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.send("m").await;
        for (receive, seconds) in [(json!({"VisibilityTimeout": 43_200}), 43_200), (json!({}), 30)]
        {
            queue.receive_with(receive).await;
            sqs.advance(seconds - 1);
            assert_eq!(queue.counts().await, [0, 1, 0]);
            sqs.advance(1);
            assert_eq!(queue.counts().await, [1, 0, 0]);
        }
    }

    async fn a_new_queue_timeout_leaves_messages_in_flight_alone(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.send("m").await;
        queue.receive_one().await;
        queue.set(json!({"VisibilityTimeout": "1"})).await;
        sqs.advance(29);
        assert_eq!(queue.counts().await, [0, 1, 0]);
    }

    async fn a_timeout_of_zero_counts_as_a_receive_and_hides_nothing(sqs: Sqs) {
        for name in ["q", "q.fifo"] {
            let queue = sqs.queue_with(name, json!({"VisibilityTimeout": "0"})).await;
            queue.send("m").await;
            for count in 1..=3 {
                let counts: Vec<_> = queue.receive(10).await.iter().map(receive_count).collect();
                assert_eq!((counts, queue.counts().await), (vec![count], [1, 0, 0]));
            }
        }
    }

    async fn a_redelivery_changes_only_the_handle_and_the_count(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let sent_at = sqs.now().as_millis();
        queue.send("m").await;
        sqs.advance(2);
        let first = queue.receive_one().await;
        let mut attributes = json!({
            "SenderId": text(&first["Attributes"]["SenderId"]),
            "SentTimestamp": sent_at.to_string(),
            "ApproximateFirstReceiveTimestamp": (sent_at + 2000).to_string(),
            "ApproximateReceiveCount": "1",
        });
        assert_eq!(first["Attributes"], attributes);

        sqs.advance(30);
        let second = queue.receive_one().await;
        attributes["ApproximateReceiveCount"] = "2".into();
        assert_eq!(
            (&second["Attributes"], &second["MessageId"]),
            (&attributes, &first["MessageId"])
        );
        assert_ne!(second["ReceiptHandle"], first["ReceiptHandle"]);
    }

    async fn exactly_the_system_attributes_asked_for_come_back(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"VisibilityTimeout": "0"})).await;
        queue.send("m").await;
        let (old, new) = ("AttributeNames", "MessageSystemAttributeNames");
        let all = [
            "ApproximateFirstReceiveTimestamp",
            "ApproximateReceiveCount",
            "SenderId",
            "SentTimestamp",
        ];
        for (receive, expected) in [
            (json!({}), &[][..]),
            (json!({old: [], new: []}), &[]),
            (json!({old: ["All"]}), &all),
            (json!({new: ["All"]}), &all),
            (json!({old: ["SenderId"]}), &["SenderId"]),
            (json!({new: ["SenderId", "SenderId"]}), &["SenderId"]),
            (json!({old: ["SenderId"], new: ["SentTimestamp"]}), &["SenderId", "SentTimestamp"]),
            (json!({new: ["SequenceNumber", "MessageGroupId", "Colour"]}), &[]),
            (json!({"MessageAttributeNames": ["All"]}), &[]),
        ] {
            let messages = queue.receive_with(receive.clone()).await;
            assert_eq!(keys(&messages[0]["Attributes"]), expected, "{receive}");
        }
    }

    async fn message_attributes_are_chosen_by_name_prefix_or_wildcard(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"VisibilityTimeout": "0"})).await;
        let all = ["General", "Hello", "Help.Me"];
        let attributes: Value = all.map(|name| (name, string("v"))).into_iter().collect();
        queue.send_with("m", json!({"MessageAttributes": attributes})).await;
        for (filter, expected) in [
            (&[][..], &[][..]),
            (&["All"], &all[..]),
            (&[".*"], &all),
            (&["*"], &all),
            (&["Hel.*"], &["Hello", "Help.Me"]),
            (&["Help.*", "General", "Help.Me"], &["General", "Help.Me"]),
            (&["Help", "hello", "Hel*", "all", "AWS.", "..foo"], &[]),
        ] {
            let messages = queue.receive_with(json!({"MessageAttributeNames": filter})).await;
            assert_eq!(keys(&messages[0]["MessageAttributes"]), expected, "{filter:?}");
        }
    }
);
