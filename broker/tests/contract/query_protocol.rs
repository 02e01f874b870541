//! The bytes of the Query protocol.

use crate::harness::*;

const PATH: &str = "/000000000000/q";

async fn with_a_queue() -> (Sqs, Queue) {
    let sqs = Sqs::start(Protocol::Query).await;
    let queue = sqs.queue("q").await;
    (sqs, queue)
}

/// Posts literal parameters to the path of the queue `q`.
async fn post(sqs: &Sqs, action: &str, parameters: &str) -> Answer {
    let request = Request::form(PATH, format!("Action={action}&{parameters}"));
    sqs.exchange(request).await.query_answer(action)
}

fn document(root: &str, content: &str) -> String {
    let namespace = "http://queue.amazonaws.com/doc/2012-11-05/";
    format!(r#"<?xml version="1.0"?><{root} xmlns="{namespace}">{content}</{root}>"#)
}

#[tokio::test]
async fn envelopes_are_exact() {
    let (sqs, queue) = with_a_queue().await;
    let url = format!("<ListQueuesResult><QueueUrl>{}</QueueUrl></ListQueuesResult>", queue.url);
    for (action, result) in
        [("ListQueues", &*url), ("ReceiveMessage", "<ReceiveMessageResult/>"), ("PurgeQueue", "")]
    {
        let reply = sqs.exchange(sqs.request(action, &json!({"QueueUrl": "q"}))).await;
        let content =
            format!("{result}<ResponseMetadata><RequestId>ID</RequestId></ResponseMetadata>");
        assert_eq!(reply.stable_body(), document(&format!("{action}Response"), &content));
    }

    let reply = sqs.exchange(Request::get("/?Action=Fly")).await;
    let error = "<Error><Type>Sender</Type><Code>InvalidAction</Code>\
                 <Message>The action Fly is not valid for this endpoint.</Message><Detail/></Error>\
                 <RequestId>ID</RequestId>";
    assert_eq!((reply.status, reply.stable_body()), (400, document("ErrorResponse", error)));
}

#[tokio::test]
async fn parameters_come_from_the_query_string_the_body_or_both() {
    let (sqs, queue) = with_a_queue().await;
    let presigned = "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Expires=900&X-Amz-SignedHeaders=host\
                     &X-Amz-Credential=test%2F20260101%2Fus-east-1%2Fsqs%2Faws4_request\
                     &X-Amz-Date=20260101T000000Z&X-Amz-Signature=00";
    for request in [
        Request::get("/?Action=SendMessage&QueueUrl=q&MessageBody=a+b%2B%C3%A9"),
        Request::get(&format!("{PATH}?Action=SendMessage&MessageBody=signed&{presigned}")),
        Request::form("/?Action=SendMessage&QueueUrl=q", "MessageBody=a=b"),
        Request::form(&format!("{PATH}/"), "&Action=SendMessage&&MessageBody=%2520&"),
        Request::new("POST", PATH, "Action=SendMessage&MessageBody=untyped"),
    ] {
        sqs.exchange(request).await.query_answer("SendMessage").unwrap();
    }
    assert_eq!(queue.receive_bodies().await, ["a b+é", "signed", "a=b", "%20", "untyped"]);
}

#[tokio::test]
async fn an_explicit_queue_url_overrides_the_path() {
    let (sqs, queue) = with_a_queue().await;
    let other = sqs.queue("other").await;
    let parameters = format!("MessageBody=m&QueueUrl={}", encode(&other.url));
    post(&sqs, "SendMessage", &parameters).await.unwrap();
    assert_eq!((queue.counts().await, other.counts().await), ([0, 0, 0], [1, 0, 0]));
}

#[tokio::test]
async fn a_queue_path_refuses_create_and_list_but_looks_up_any_queue() {
    let (sqs, _) = with_a_queue().await;
    let other = sqs.queue("other").await;
    for action in ["CreateQueue", "ListQueues"] {
        let message = format!("The action {action} is not valid for this endpoint.");
        assert_eq!(post(&sqs, action, "QueueName=x").await, Err(refusal("InvalidAction", message)));
    }
    assert_eq!(post(&sqs, "GetQueueUrl", "QueueName=other").await.unwrap()["QueueUrl"], other.url);
}

#[tokio::test]
async fn a_request_with_no_action_is_an_unknown_operation() {
    let (sqs, _) = with_a_queue().await;
    for request in [
        Request::get(PATH),
        Request::get(PATH).header("accept", "application/json"),
        Request::form("/", "Version=2012-11-05"),
    ] {
        let reply = sqs.exchange(request).await;
        assert_eq!((reply.status, reply.body.trim_end()), (404, "<UnknownOperationException/>"));
    }
}

#[tokio::test]
async fn entries_are_ordered_by_number_not_by_text_or_position() {
    let (sqs, queue) = with_a_queue().await;
    let entry = |n| format!("Entries.{n}.Id=e{n}&Entries.{n}.MessageBody={n}");
    let entries = [10, 2, 1, 9].map(entry).join("&");
    post(&sqs, "SendMessageBatch", &entries).await.unwrap();
    assert_eq!(queue.receive_bodies().await, ["1", "2", "9", "10"]);
}

#[tokio::test]
async fn plural_prefixes_and_an_unnumbered_attribute_are_understood() {
    let (sqs, queue) = with_a_queue().await;
    let attribute = "MessageBody=m&MessageAttributes.1.Name=a\
                     &MessageAttributes.1.Value.DataType=String\
                     &MessageAttributes.1.Value.StringValue=v";
    for (action, parameters) in [
        ("SendMessage", attribute),
        ("TagQueue", "Tags.1.Key=k&Tags.1.Value=v&Tags.2.Key=gone&Tags.2.Value="),
        ("UntagQueue", "TagKeys.1=gone"),
        ("SetQueueAttributes", "Attribute.Name=DelaySeconds&Attribute.Value=7"),
        ("SetQueueAttributes", "Attributes.1.Name=VisibilityTimeout&Attributes.1.Value=8"),
    ] {
        post(&sqs, action, parameters).await.unwrap();
    }
    assert_eq!(queue.receive_one().await["MessageAttributes"], json!({"a": string("v")}));
    assert_eq!(queue.ok("ListQueueTags", json!({})).await["Tags"], json!({"k": "v"}));
    let names = "AttributeNames.1=DelaySeconds&AttributeNames.2=VisibilityTimeout";
    let read = post(&sqs, "GetQueueAttributes", names).await.unwrap();
    assert_eq!(read["Attributes"], json!({"DelaySeconds": "7", "VisibilityTimeout": "8"}));
}

#[tokio::test]
async fn a_message_attribute_cannot_be_named_twice() {
    let (sqs, _) = with_a_queue().await;
    let attribute = |n| {
        let at = format!("MessageAttribute.{n}");
        format!("{at}.Name=a&{at}.Value.DataType=String&{at}.Value.StringValue={n}")
    };
    let parameters = format!("MessageBody=m&{}&{}", attribute(1), attribute(2));
    assert_eq!(post(&sqs, "SendMessage", &parameters).await.unwrap_err().code, INVALID);
}

#[tokio::test]
async fn garbled_parameters_are_refused_and_store_nothing() {
    let (sqs, queue) = with_a_queue().await;
    for parameters in [
        "MessageBody=m&DelaySeconds=soon",
        "MessageBody=m&DelaySeconds=99999999999999999999999",
        "MessageBody=%ED%A0%80",
        "MessageBody=%FF",
        "MessageBody=m&MessageAttribute.1.Name=a",
        "MessageBody=m&MessageAttribute.1.Value.DataType=String",
    ] {
        let refusal = post(&sqs, "SendMessage", parameters).await.expect_err(parameters);
        assert_ne!(refusal.code, "InternalError");
    }
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn markup_and_carriage_returns_are_escaped() {
    let (sqs, queue) = with_a_queue().await;
    queue.send("<a b=\"c\">&\r\n").await;
    let reply = sqs.exchange(Request::get(&format!("{PATH}?Action=ReceiveMessage"))).await;
    let escaped = "<Body>&lt;a b=&quot;c&quot;&gt;&amp;&#xD;\n</Body>";
    assert!(reply.body.contains(escaped), "{reply:?}");
}

#[tokio::test]
async fn an_error_that_quotes_a_control_character_is_still_xml() {
    let (sqs, _) = with_a_queue().await;
    let answer = post(&sqs, "DeleteMessage", "ReceiptHandle=%00%1B%EF%BF%BF%3C").await;
    assert_eq!(answer.unwrap_err().code, "ReceiptHandleIsInvalid");
}

#[tokio::test]
async fn accepting_json_renders_the_same_envelope_as_json() {
    let (sqs, queue) = with_a_queue().await;
    queue.send("m").await;
    let get = async |query: &str| {
        let request = Request::get(&format!("{PATH}?{query}")).header("accept", "application/json");
        let reply = sqs.exchange(request).await;
        (reply.status, reply.stable_body().parse::<Value>().unwrap())
    };

    let (_, received) = get("Action=ReceiveMessage").await;
    let messages = &received["ReceiveMessageResponse"]["ReceiveMessageResult"]["messages"];
    assert_eq!(bodies(&items(messages)), ["m"]);

    let envelope = json!({"GetQueueAttributesResponse": {
        "GetQueueAttributesResult": {"Attributes": [{"Name": "DelaySeconds", "Value": "0"}]},
        "ResponseMetadata": {"RequestId": "ID"},
    }});
    assert_eq!(
        get("Action=GetQueueAttributes&AttributeName.1=DelaySeconds").await,
        (200, envelope)
    );

    let message = missing("MessageBody").message;
    let error = json!({"Code": "MissingParameter", "Message": message, "Type": "Sender"});
    assert_eq!(get("Action=SendMessage").await, (400, json!({"Error": error, "RequestId": "ID"})));
}

#[tokio::test]
async fn both_protocols_share_one_state() {
    let (_, queue) = with_a_queue().await;
    let mut through_json = queue.clone();
    through_json.sqs.protocol = Protocol::Json;
    through_json.send("m").await;
    through_json.delete(&queue.receive_one().await).await;
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_list_written_with_member_is_malformed() {
    let sqs = Sqs::start(Protocol::Query).await;
    sqs.queue("q").await;
    for (action, list) in [
        ("GetQueueAttributes", "AttributeName"),
        ("GetQueueAttributes", "AttributeNames"),
        ("UntagQueue", "TagKeys"),
    ] {
        let form = format!("Action={action}&QueueUrl=q&{list}.member.1=All");
        let answer = sqs.exchange(Request::form("/", form)).await.query_answer(action);
        assert_eq!(answer.unwrap_err().code, "MalformedInput", "{list}");
    }
}

#[tokio::test]
async fn a_list_of_queues_in_json_is_named_in_lower_case() {
    let sqs = Sqs::start(Protocol::Query).await;
    let queue = sqs.queue("q").await;
    let list = Request::get("/?Action=ListQueues").header("accept", "application/json");
    let answer: Value = sqs.exchange(list).await.body.parse().unwrap();
    assert_eq!(answer["ListQueuesResponse"]["ListQueuesResult"], json!({"queueUrls": [queue.url]}));
}
