//! MD5 digests, against the values that AWS returned for the same input.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

fn greetings() -> Value {
    json!({"Help.Me": string("Me"), "Hello": string("There"), "General": string("Kenobi")})
}

on_both_protocols!(
    async fn a_plain_message_has_only_a_body_digest(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let sent = queue.send_with("message", json!({"MessageAttributes": {}})).await;
        assert_eq!(sent["MD5OfMessageBody"], "78e731027d8fd50ed642340b7c9a63b3");
        assert_eq!(keys(&sent), ["MD5OfMessageBody", "MessageId"]);
        let message = queue.receive_one().await;
        assert_eq!(message["MD5OfBody"], sent["MD5OfMessageBody"]);
        assert_eq!(
            keys(&message),
            ["Attributes", "Body", "MD5OfBody", "MessageId", "ReceiptHandle"]
        );
    }

    async fn attribute_digests_match_on_send_batch_and_receive(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let binary = BASE64_STANDARD
            .encode("traceparent\x1e00-774062d6c37081a5a0b9b5b88e30627c-2d2482211f6489da-01");
        for (attributes, digest) in [
            (json!({"Foo": string("Bar")}), "ae7155c6026991b6d54b11589678bf9c"),
            (greetings(), "4c360f3fdafd970e05fae2f149d997f5"),
            (
                json!({"timestamp": typed("Number", "1493147359900")}),
                "235c5c510d26fb653d073faed50ae77c",
            ),
            (json!({"attr1": typed("Binary", &binary)}), "8cbe4db156db8a94db8b801b7addb984"),
        ] {
            let message = json!({"MessageBody": "m", "MessageAttributes": attributes});
            for answer in [
                queue.ok("SendMessage", message.clone()).await,
                queue.ok("SendMessageBatch", batch([message])).await["Successful"][0].take(),
                queue.receive_one().await,
                queue.receive_one().await,
            ] {
                assert_eq!(answer["MD5OfMessageAttributes"], digest);
            }
        }
    }

    async fn a_receive_digests_only_what_passed_its_filter(sqs: Sqs) {
        let queue = sqs.queue_with("q", json!({"VisibilityTimeout": "0"})).await;
        queue.send_with("m", json!({"MessageAttributes": greetings()})).await;
        for (filter, digest) in
            [("Hel.*", json!("83fee93c1bcd8b9a5a923ffacdc636c7")), ("x", json!(null))]
        {
            let messages = queue.receive_with(json!({"MessageAttributeNames": [filter]})).await;
            assert_eq!(messages[0]["MD5OfMessageAttributes"], digest);
        }
    }

    async fn system_attributes_have_a_digest_of_their_own(sqs: Sqs) {
        let trace = json!({"MessageSystemAttributes": {"AWSTraceHeader": string(TRACE)}});
        let sent = sqs.queue("q").await.send_with("m", trace).await;
        assert_eq!(sent["MD5OfMessageSystemAttributes"], "5ae4d5d7636402d80f4eb6d213245a88");
        assert_eq!(sent["MD5OfMessageAttributes"], Value::Null);
    }

    async fn a_number_is_digested_as_sent_and_then_as_returned(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let padded =
            json!({"MessageAttributes": {"timestamp": typed("Number", "1493147359900.0")}});
        let normalised = "235c5c510d26fb653d073faed50ae77c";
        assert_ne!(text(&queue.send_with("m", padded).await["MD5OfMessageAttributes"]), normalised);
        assert_eq!(queue.receive_one().await["MD5OfMessageAttributes"], normalised);
    }
);
