//! Each bound refuses quickly, and names itself.

use serde_json::{Value, json};

use crate::process::{Connection, Running, command, command_after, read_to_close};

const SEND: &str = "Host: localhost\r\nX-Amz-Target: AmazonSQS.SendMessage\r\n";

/// Repeats a request, with a new number each time, until it is refused.
async fn refusal(
    sqs: &mut Connection,
    action: &str,
    request: impl Fn(u32) -> Value,
) -> (u16, String) {
    for number in 0..5000 {
        let (status, answer) = sqs.try_call(action, request(number)).await.unwrap();
        if status != 200 {
            return (status, answer["message"].as_str().unwrap().to_owned());
        }
    }
    panic!("{action} was never refused");
}

#[tokio::test]
async fn at_the_memory_limit_sends_wait_for_receives_and_deletes_to_make_room() {
    let broker = Running::start(command(&["--auto-create", "--max-stored-bytes=100KB"])).await;
    let mut sqs = broker.connect().await;
    let send = json!({"QueueUrl": "q", "MessageBody": "x".repeat(10_000)});
    let (status, message) = refusal(&mut sqs, "SendMessage", |_| send.clone()).await;
    assert_eq!(status, 503);
    assert!(message.contains("max-stored-bytes = 100000"), "{message}");

    let received = sqs.call("ReceiveMessage", json!({"QueueUrl": "q"})).await;
    let handle = &received["Messages"][0]["ReceiptHandle"];
    sqs.call("DeleteMessage", json!({"QueueUrl": "q", "ReceiptHandle": handle})).await;
    sqs.call("SendMessage", send.clone()).await;
    sqs.call("DeleteQueue", json!({"QueueUrl": "q"})).await;
    sqs.call("SendMessage", json!({"QueueUrl": "other", "MessageBody": "x".repeat(90_000)})).await;
}

#[tokio::test]
async fn the_memory_limit_covers_what_outlives_messages_and_queues() {
    let flags = ["--auto-create", "--max-stored-bytes=40KB"];
    // Each round leaves nothing behind but ids that a FIFO queue remembers, or a cool-down.
    for leaves_ids in [true, false] {
        let broker = Running::start(command(&flags)).await;
        let mut sqs = broker.connect().await;
        let mut rounds = 0;
        let refused = loop {
            rounds += 1;
            assert!(rounds < 200, "memory grows unchecked");
            let (id, queue) =
                (rounds.to_string(), format!("q{}.fifo", if leaves_ids { 0 } else { rounds }));
            let mut request = json!({
                "QueueUrl": queue, "MessageBody": "x", "MessageGroupId": id,
                "MessageDeduplicationId": id, "ReceiveRequestAttemptId": id,
            });
            match sqs.try_call("SendMessage", request.clone()).await.unwrap() {
                (200, _) => {}
                (status, _) => break status,
            }
            let received = sqs.call("ReceiveMessage", request.clone()).await;
            request["ReceiptHandle"] = received["Messages"][0]["ReceiptHandle"].clone();
            sqs.call(if leaves_ids { "DeleteMessage" } else { "DeleteQueue" }, request).await;
        };
        assert_eq!(refused, 503);
    }
}

#[tokio::test]
async fn queues_are_limited() {
    let broker = Running::start(command(&["--max-queues=3"])).await;
    let create = |number| json!({"QueueName": format!("q{number}")});
    let (status, message) = refusal(&mut broker.connect().await, "CreateQueue", create).await;
    assert_eq!((status, &*message), (403, "The broker has too many queues (max-queues = 3)."));
}

#[tokio::test]
async fn connections_are_limited() {
    let broker = Running::start(command(&["--max-connections=1"])).await;
    let mut first = broker.connect().await;
    first.call("ListQueues", json!({})).await;
    let (status, message) = refusal(&mut broker.connect().await, "ListQueues", |_| json!({})).await;
    assert_eq!(status, 503);
    assert!(message.contains("max-connections = 1"), "{message}");
    first.call("ListQueues", json!({})).await;
}

#[tokio::test]
async fn with_few_open_files_the_limit_on_connections_is_lowered_and_kept() {
    let broker = Running::start(command_after("ulimit -n 138", &[])).await;
    let mut served = Vec::new();
    for _ in 0..80 {
        served.push(broker.connect().await);
        served.last_mut().unwrap().call("ListQueues", json!({})).await;
    }
    let mut beyond = Vec::new();
    for _ in 0..100 {
        beyond.push(broker.open_with(b"GET /?Action=ListQueues HTTP/1.1\r\n\r\n").await);
    }
    for stream in beyond {
        let answer = read_to_close(stream).await;
        assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("= 80"), "{answer}");
    }
    let (_, log) = broker.stop("TERM").await;
    assert!(log.contains("max-connections is 80") && log.lines().count() == 1, "{log}");
}

#[tokio::test]
async fn a_head_may_have_64_kib() {
    let broker = Running::start(command(&[])).await;
    for (bytes, status) in [(65_000, 200), (65_600, 431), (100_000, 431)] {
        let answer = broker.raw("GET /health", &format!("A: {}\r\n", "a".repeat(bytes)), b"").await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{bytes}: {answer}");
    }
}

#[tokio::test]
async fn a_fully_escaped_largest_message_fits_and_an_oversized_request_is_not_read() {
    let broker = Running::start(command(&["--auto-create"])).await;
    let escaped = format!(r#"{{"QueueUrl":"q","MessageBody":"{}"}}"#, r"\u0041".repeat(1 << 20));
    assert!(broker.raw("POST /", SEND, escaped.as_bytes()).await.starts_with("HTTP/1.1 200"));

    let head_only = format!("POST / HTTP/1.1\r\n{SEND}Content-Length: 8388609\r\n\r\n");
    let answer = read_to_close(broker.open_with(head_only.as_bytes()).await).await;
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("max-request-bytes"), "{answer}");
}

#[tokio::test]
async fn bodies_with_no_declared_length_and_bodies_on_their_way_are_limited() {
    let chunked = format!(
        "POST / HTTP/1.1\r\n{SEND}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}",
        40_000,
        " ".repeat(30_001)
    );
    for (limit, status) in [("max-request-bytes", 413), ("max-buffered-bytes", 503)] {
        let broker = Running::start(command(&[&format!("--{limit}=30000")])).await;
        let answer = read_to_close(broker.open_with(chunked.as_bytes()).await).await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(limit),
            "{answer}"
        );
        broker.connect().await.call("ListQueues", json!({})).await;
    }
}

#[tokio::test]
async fn responses_that_nobody_reads_stop_receives_but_not_deletes_or_health() {
    let broker = Running::start(command(&["--auto-create", "--max-buffered-bytes=3MB"])).await;
    let mut sqs = broker.connect().await;
    // Quotes are escaped, so that the response is larger than the socket's buffers.
    let send = json!({"QueueUrl": "big", "MessageBody": "\"".repeat(1 << 20)});
    for _ in 0..10 {
        sqs.call("SendMessage", send.clone()).await;
    }
    sqs.call("SendMessage", json!({"QueueUrl": "q", "MessageBody": "x"})).await;
    let received = sqs.call("ReceiveMessage", json!({"QueueUrl": "q"})).await;
    let mut parked = broker.connect().await;
    let parked = tokio::spawn(async move {
        parked.try_call("ReceiveMessage", json!({"QueueUrl": "q", "WaitTimeSeconds": 20})).await
    });

    let receive =
        "GET /?Action=ReceiveMessage&QueueUrl=big&MaxNumberOfMessages=10 HTTP/1.1\r\n\r\n";
    let unread = broker.open_with(receive.as_bytes()).await;
    unread.peek(&mut [0]).await.unwrap();
    let (status, message) = refusal(&mut sqs, "ReceiveMessage", |_| json!({"QueueUrl": "q"})).await;
    assert!(status == 503 && message.contains("max-buffered-bytes"), "{message}");

    sqs.call("SendMessage", json!({"QueueUrl": "q", "MessageBody": "wakes the poll"})).await;
    assert_eq!(parked.await.unwrap().unwrap().0, 503);
    let handle = &received["Messages"][0]["ReceiptHandle"];
    sqs.call("DeleteMessage", json!({"QueueUrl": "q", "ReceiptHandle": handle})).await;
    assert!(broker.raw("GET /health", "", b"").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn an_answer_does_not_multiply_a_long_host_trace_or_handle() {
    let broker = Running::start(command(&["--auto-create"])).await;
    let long = "x".repeat(20_000);
    let headers = format!("Host: {long}\r\nX-Amzn-Trace-Id: {long}\r\n");
    for form in [
        "Action=SendMessage&QueueUrl=q&MessageBody=x",
        "Action=ReceiveMessage&QueueUrl=q&AttributeName=All",
        "Action=ListQueues",
        &format!("Action=DeleteMessage&QueueUrl=q&ReceiptHandle={long}"),
    ] {
        let answer = broker.raw("POST /", &headers, form.as_bytes()).await;
        assert!(answer.contains("Response xmlns") && answer.len() < 5000, "{answer:.500}");
    }
}
