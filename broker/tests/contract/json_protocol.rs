//! The bytes of the JSON protocol.

use crate::harness::*;

async fn with_a_queue() -> (Sqs, Queue) {
    let sqs = Sqs::start(Protocol::Json).await;
    let queue = sqs.queue("q").await;
    (sqs, queue)
}

#[tokio::test]
async fn an_error_carries_its_legacy_code_in_a_header() {
    let sqs = Sqs::start(Protocol::Json).await;
    let reply = sqs.exchange(Request::json("GetQueueUrl", r#"{"QueueName":"q"}"#)).await;
    assert_eq!(reply.status, 400);
    assert_eq!(
        reply.header("x-amzn-query-error"),
        "AWS.SimpleQueueService.NonExistentQueue;Sender"
    );
    assert_eq!(
        reply.body,
        r#"{"__type":"com.amazonaws.sqs#QueueDoesNotExist","message":"The specified queue does not exist."}"#
    );
}

#[tokio::test]
async fn empty_results_are_an_empty_object_and_no_result_is_no_body() {
    let (sqs, _) = with_a_queue().await;
    for (action, body) in [
        ("ReceiveMessage", "{}"),
        ("ListQueueTags", "{}"),
        ("GetQueueAttributes", "{}"),
        ("ListDeadLetterSourceQueues", "{}"),
        ("PurgeQueue", ""),
        ("DeleteQueue", ""),
        ("ListQueues", "{}"),
    ] {
        let reply = sqs.exchange(Request::json(action, r#"{"QueueUrl":"q"}"#)).await;
        assert_eq!((reply.status, &*reply.body), (200, body), "{action}");
    }
}

#[tokio::test]
async fn a_request_to_a_queue_path_takes_its_queue_from_the_body() {
    let (sqs, queue) = with_a_queue().await;
    let other = sqs.queue("other").await;
    let send = Request::json("SendMessage", r#"{"QueueUrl":"q","MessageBody":"m"}"#);
    sqs.exchange(send.at("/000000000000/other")).await.json_answer().unwrap();
    assert_eq!((queue.counts().await, other.counts().await), ([1, 0, 0], [0, 0, 0]));

    let list = sqs.exchange(Request::json("ListQueues", "{}").at("/000000000000/q")).await;
    assert_eq!(list.json_answer().unwrap()["QueueUrls"], json!([other.url, queue.url]));
}

#[tokio::test]
async fn the_target_alone_selects_json_and_is_needed() {
    let sqs = Sqs::start(Protocol::Json).await;
    let bare = || Request::new("POST", "/", "{}");
    let reply = sqs.exchange(bare().header("x-amz-target", "AmazonSQS.ListQueues")).await;
    assert_eq!(reply.json_answer(), Ok(json!({})));
    let reply = sqs.exchange(bare().header("content-type", "application/x-amz-json-1.0")).await;
    let only_the_type = r#"{"__type":"com.amazon.coral.service#UnknownOperationException"}"#;
    assert_eq!((reply.status, &*reply.body), (400, only_the_type));
}

#[tokio::test]
async fn plain_json_is_not_carried_out() {
    let sqs = Sqs::start(Protocol::Json).await;
    for media_type in ["application/json", "Application/JSON; charset=utf-8"] {
        let create = Request::json("CreateQueue", r#"{"QueueName":"q"}"#);
        let reply = sqs.exchange(create.header("content-type", media_type)).await;
        assert_eq!((reply.status, &*reply.body), (404, "<UnknownOperationException/>\n"));
    }
    assert_eq!(sqs.ok("ListQueues", json!({})).await, json!({}));
}

#[tokio::test]
async fn a_list_of_the_wrong_type_is_refused_in_the_words_of_sqs() {
    let (_, queue) = with_a_queue().await;
    for (keys, message) in [
        (json!([1]), "NUMBER_VALUE cannot be converted to String"),
        (json!([{}]), "Start of structure or map found where not expected"),
        (json!({}), "Start of structure or map found where not expected"),
        (json!(1), "Unexpected field type"),
    ] {
        for (action, name) in [("UntagQueue", "TagKeys"), ("GetQueueAttributes", "AttributeNames")]
        {
            assert_eq!(
                queue.refused(action, json!({name: keys})).await,
                refusal("MalformedInput", message)
            );
        }
    }
}

#[tokio::test]
async fn an_unknown_target_is_an_invalid_action() {
    let sqs = Sqs::start(Protocol::Json).await;
    for target in ["AmazonSQS.Fly", "AmazonSQS.listqueues", "AmazonSNS.ListQueues", "AmazonSQS."] {
        let request = Request::json("", "{}").header("x-amz-target", target);
        assert_eq!(sqs.exchange(request).await.json_answer().unwrap_err().code, "InvalidAction");
    }
}

#[tokio::test]
async fn unknown_members_are_ignored_and_null_is_absent() {
    let (sqs, queue) = with_a_queue().await;
    let more = json!({"Colour": [{}], "DelaySeconds": null, "MessageAttributes": null});
    queue.send_with("m", more).await;
    let nulls = json!({"AttributeNames": null, "MessageAttributeNames": null});
    assert_eq!(bodies(&queue.receive_with(nulls).await), ["m"]);
    assert_eq!(queue.refused_send(json!({"MessageBody": null})).await, missing("MessageBody"));
    sqs.ok("CreateQueue", json!({"QueueName": "q", "Attributes": null, "tags": null})).await;
}

#[tokio::test]
async fn bad_json_and_wrong_types_are_malformed_input() {
    let (sqs, queue) = with_a_queue().await;
    let deep = format!(r#"{{"MessageAttributes":{}"#, "[".repeat(10_000));
    for body in [
        &b"{"[..],
        b"[]",
        b"7",
        br#"["q","m"]"#,
        br#"{"QueueUrl":"q","MessageBody":"m"} x"#,
        br#"{"QueueUrl":"q","MessageBody":7}"#,
        br#"{"QueueUrl":"q","MessageBody":[104,105]}"#,
        br#"{"QueueUrl":["q"],"MessageBody":"m"}"#,
        br#"{"QueueUrl":"q","MessageBody":"m","DelaySeconds":true}"#,
        br#"{"QueueUrl":"q","MessageBody":"m","DelaySeconds":"5"}"#,
        br#"{"QueueUrl":"q","MessageBody":"m","MessageAttributes":[]}"#,
        deep.as_bytes(),
    ] {
        let answer = sqs.exchange(Request::json("SendMessage", body.to_vec())).await.json_answer();
        let case = format!("{:.80}", String::from_utf8_lossy(body));
        assert_eq!(answer.expect_err(&case).code, "MalformedInput", "{case}");
    }
    assert_eq!(queue.refused_set(json!({"DelaySeconds": 5})).await.code, "MalformedInput");
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_lone_surrogate_is_a_forbidden_character_and_a_pair_is_text() {
    let (sqs, queue) = with_a_queue().await;
    let send = async |members: &str| {
        let body = format!(r#"{{"QueueUrl":"q",{members}}}"#);
        sqs.exchange(Request::json("SendMessage", body)).await.json_answer()
    };
    assert_eq!(send(r#""MessageBody":"a\ud800b""#).await, Err(forbidden_character("D800")));
    assert_eq!(send(r#""MessageBody":"\udfff""#).await, Err(forbidden_character("DFFF")));
    let in_attribute = r#""MessageBody":"m",
        "MessageAttributes":{"a":{"DataType":"String","StringValue":"\ud800"}}"#;
    assert_eq!(send(in_attribute).await.unwrap_err().code, INVALID);

    send(r#""MessageBody":"\ud83d\ude00""#).await.unwrap();
    assert_eq!(queue.receive_bodies().await, ["😀"]);
}

#[tokio::test]
async fn a_lone_surrogate_fails_only_its_own_batch_entry() {
    let (sqs, queue) = with_a_queue().await;
    let body = r#"{"QueueUrl":"q",
        "Entries":[{"Id":"a","MessageBody":"\ud800"},{"Id":"b","MessageBody":"fine"}]}"#;
    let answer = sqs.exchange(Request::json("SendMessageBatch", body)).await.json_answer().unwrap();
    assert_eq!(answer["Failed"], json!([forbidden_character("D800").entry("a")]));
    assert_eq!(queue.receive_bodies().await, ["fine"]);
}

#[tokio::test]
async fn signature_and_query_mode_headers_change_nothing() {
    let signature = "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-3/sqs/aws4_request, \
                     SignedHeaders=host;x-amz-date, Signature=00";
    let (sqs, queue) = with_a_queue().await;
    let signed = sqs
        .with_header("authorization", signature)
        .with_header("x-amz-date", "20260101T000000Z")
        .with_header("x-amzn-query-mode", "true");
    assert_eq!(signed.ok("ListQueues", json!({})).await, json!({"QueueUrls": [queue.url]}));
}
