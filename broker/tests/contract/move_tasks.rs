//! Tasks that move messages out of a dead-letter queue.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

const START: &str = "StartMessageMoveTask";
const CANCEL: &str = "CancelMessageMoveTask";
const MOVED: &str = "ApproximateNumberOfMessagesMoved";

/// Makes the queue `source`, and has it dead-letter these messages into `dead`.
async fn dead_letter(sqs: &Sqs, source: &str, dead: &str, bodies: &[&str]) -> (Queue, Queue) {
    let target = sqs.queue(dead).await;
    let queue = sqs.queue_with(source, redrive(dead, 1)).await;
    for body in bodies {
        queue.send_with(body, json!({"MessageAttributes": {"a": string("v")}})).await;
        queue.receive_with(json!({"VisibilityTimeout": 0})).await;
        assert_eq!(queue.receive_bodies().await, NONE);
    }
    (queue, target)
}

fn from_dead(more: Value) -> Value {
    merged(json!({"SourceArn": arn("dead")}), more)
}

async fn start_slowly(sqs: &Sqs) -> Value {
    sqs.ok(START, from_dead(json!({"MaxNumberOfMessagesPerSecond": 1}))).await
}

async fn latest(sqs: &Sqs) -> Value {
    let mut tasks = items(&sqs.ok("ListMessageMoveTasks", from_dead(json!({}))).await["Results"]);
    assert_eq!(tasks.len(), 1);
    tasks.remove(0)
}

fn not_found(parameter: &str) -> Refusal {
    let message =
        format!("The resource that you specified for the {parameter} parameter doesn't exist.");
    refusal("ResourceNotFoundException", message)
}

on_both_protocols!(
    async fn each_message_returns_to_its_own_source_as_a_new_one(sqs: Sqs) {
        let (a, dead) = dead_letter(&sqs, "a", "dead", &["a1", "a2"]).await;
        let (b, _) = dead_letter(&sqs, "b", "dead", &["b1"]).await;
        let old = dead.receive_with(json!({"VisibilityTimeout": 0})).await.remove(0);
        sqs.advance(100);
        let started = sqs.now().as_millis();
        sqs.ok(START, from_dead(json!({}))).await;
        sqs.advance(5);

        let messages = a.receive(10).await;
        assert_eq!(bodies(&messages), ["a1", "a2"]);
        assert_eq!(b.receive_bodies().await, ["b1"]);
        assert_eq!(dead.counts().await, [0, 0, 0]);
        let new = &messages[0];
        assert_ne!(new["MessageId"], old["MessageId"]);
        assert_eq!((receive_count(new), &new["MessageAttributes"]["a"]), (1, &string("v")));
        assert_eq!(new["Attributes"]["DeadLetterQueueSourceArn"], Value::Null);
        assert!(text(&new["Attributes"]["SentTimestamp"]).parse::<u128>().unwrap() >= started);
        let done = json!({
            "Status": "COMPLETED",
            MOVED: 3,
            "ApproximateNumberOfMessagesToMove": 3,
            "StartedTimestamp": started,
        });
        assert_eq!(latest(&sqs).await, from_dead(done));
    }

    async fn a_fifo_message_keeps_the_ids_that_it_had_as_a_dead_letter(sqs: Sqs) {
        let (queue, dead) = dead_letter(&sqs, "q.fifo", "dead.fifo", &["a1", "a2"]).await;
        let old = dead.receive_one().await;
        sqs.advance(30);
        sqs.ok(START, json!({"SourceArn": arn("dead.fifo")})).await;
        sqs.advance(5);
        let messages = queue.receive(10).await;
        assert_eq!(bodies(&messages), ["a1", "a2"]);
        let (new, old) = (&messages[0]["Attributes"], &old["Attributes"]);
        assert_eq!(new["MessageGroupId"], "a");
        assert_eq!(new["MessageDeduplicationId"], old["MessageDeduplicationId"]);
        assert_ne!(new["SequenceNumber"], old["SequenceNumber"]);
    }

    async fn a_task_covers_what_was_visible_or_in_flight_when_it_started(sqs: Sqs) {
        let (_, dead) = dead_letter(&sqs, "q", "dead", &["held", "1", "2"]).await;
        let other = sqs.queue("other").await;
        dead.receive_one().await;
        let task = json!({"DestinationArn": arn("other"), "MaxNumberOfMessagesPerSecond": 1});
        sqs.ok(START, from_dead(task)).await;
        dead.send("later").await;
        sqs.advance(5);
        assert_eq!(other.receive_bodies().await, ["held", "1", "2"]);
        assert_eq!(dead.counts().await, [1, 0, 0]);
        assert_eq!(latest(&sqs).await["DestinationArn"], arn("other"));
    }

    async fn a_glance_at_a_waiting_message_does_not_take_it_out_of_the_task(sqs: Sqs) {
        let (queue, dead) = dead_letter(&sqs, "q", "dead", &["1", "2", "3", "4"]).await;
        start_slowly(&sqs).await;
        sqs.advance(1);
        dead.receive_with(json!({"VisibilityTimeout": 0})).await;
        sqs.advance(5);
        assert_eq!(queue.receive_bodies().await, ["1", "2", "3", "4"]);
    }

    async fn a_task_keeps_to_its_rate_and_stops_when_cancelled(sqs: Sqs) {
        let (queue, dead) = dead_letter(&sqs, "q", "dead", &["m"; 8]).await;
        let task = start_slowly(&sqs).await;
        let handle = BASE64_STANDARD.decode(text(&task["TaskHandle"])).unwrap();
        let handle: Value = serde_json::from_slice(&handle).unwrap();
        assert!(is_uuid(text(&handle["taskId"])) && handle["sourceArn"] == arn("dead"), "{handle}");
        let busy = "There is already a task running. Only one active task is allowed for a source \
                    queue arn at a given time.";
        assert_eq!(sqs.refused(START, from_dead(json!({}))).await, invalid(busy));

        sqs.advance(3);
        let running = latest(&sqs).await;
        assert_eq!(
            (text(&running["Status"]), &running["TaskHandle"]),
            ("RUNNING", &task["TaskHandle"])
        );
        assert_eq!(running["MaxNumberOfMessagesPerSecond"], 1);
        let [moved, ..] = queue.counts().await;
        assert!((3..=4).contains(&moved), "{moved}");
        assert_eq!(sqs.ok(CANCEL, task.clone()).await, json!({MOVED: moved}));

        sqs.advance(60);
        let ended = latest(&sqs).await;
        assert_eq!((text(&ended["Status"]), &ended["TaskHandle"]), ("CANCELLED", &Value::Null));
        assert_eq!((queue.counts().await, dead.counts().await), ([moved, 0, 0], [8 - moved, 0, 0]));
        assert_eq!(sqs.refused(CANCEL, task).await, invalid("Only active tasks can be cancelled."));
    }

    async fn a_task_fails_and_loses_nothing_if_its_destination_is_deleted(sqs: Sqs) {
        let (queue, dead) = dead_letter(&sqs, "q", "dead", &["m"; 5]).await;
        start_slowly(&sqs).await;
        let [moved, ..] = queue.counts().await;
        queue.ok("DeleteQueue", json!({})).await;
        sqs.advance(10);
        let task = latest(&sqs).await;
        assert_eq!((text(&task["Status"]), &task[MOVED]), ("FAILED", &json!(moved)));
        assert_eq!(task["FailureReason"], "AWS.SimpleQueueService.NonExistentQueue");
        assert_eq!(dead.counts().await, [5 - moved, 0, 0]);
    }

    async fn a_task_fails_on_a_message_that_has_no_source(sqs: Sqs) {
        let (_, dead) = dead_letter(&sqs, "q", "dead", &[]).await;
        dead.send("sent straight here").await;
        start_slowly(&sqs).await;
        sqs.advance(5);
        let task = latest(&sqs).await;
        assert_eq!(
            [&task["Status"], &task["FailureReason"]],
            ["FAILED", "CouldNotDetermineMessageSource"]
        );
        assert_eq!(dead.counts().await, [1, 0, 0]);
    }

    async fn tasks_with_nothing_to_move_complete_at_once_and_list_newest_first(sqs: Sqs) {
        dead_letter(&sqs, "q", "dead", &[]).await;
        let list = async |most| {
            sqs.call("ListMessageMoveTasks", from_dead(json!({"MaxResults": most}))).await
        };
        assert_eq!(list(10).await, Ok(json!({})));
        for rate in [1, 2, 500] {
            sqs.ok(START, from_dead(json!({"MaxNumberOfMessagesPerSecond": rate}))).await;
            assert_eq!(latest(&sqs).await["Status"], "COMPLETED");
        }
        let tasks = items(&list(2).await.unwrap()["Results"]);
        let rates: Vec<_> =
            tasks.iter().map(|task| &task["MaxNumberOfMessagesPerSecond"]).collect();
        assert_eq!(rates, [500, 2]);
        for most in [0, 11] {
            assert_eq!(list(most).await.unwrap_err().code, INVALID);
        }
    }

    async fn a_task_that_cannot_start_says_why(sqs: Sqs) {
        dead_letter(&sqs, "q", "dead", &[]).await;
        sqs.queue("q.fifo").await;
        let rate = "Value for parameter MaxNumberOfMessagesPerSecond is invalid. Reason: You must \
                    enter a number that's between 1 and 500.";
        let mixed = "The source queue and destination queue must be of the same queue type.";
        let not_dead = "Source queue must be configured as a Dead Letter Queue.";
        for (fault, expected) in [
            (json!({"SourceArn": arn("absent")}), not_found("SourceArn")),
            (json!({"DestinationArn": arn("absent")}), not_found("DestinationArn")),
            (json!({"SourceArn": arn("q")}), invalid(not_dead)),
            (json!({"DestinationArn": arn("q.fifo")}), invalid(mixed)),
            (json!({"MaxNumberOfMessagesPerSecond": 0}), invalid(rate)),
            (json!({"MaxNumberOfMessagesPerSecond": 501}), invalid(rate)),
        ] {
            assert_eq!(sqs.refused(START, from_dead(fault)).await, expected);
        }
        for name in ["SourceArn", "DestinationArn"] {
            assert_eq!(sqs.refused(START, from_dead(json!({name: "q"}))).await.code, INVALID);
        }
        let list = json!({"SourceArn": arn("absent")});
        assert_eq!(sqs.refused("ListMessageMoveTasks", list).await, not_found("SourceArn"));
    }

    async fn a_cancel_tells_a_bad_handle_from_a_missing_queue_or_task(sqs: Sqs) {
        sqs.queue("dead").await;
        let id = "00000000-0000-4000-8000-000000000000";
        let naming = |queue| {
            BASE64_STANDARD.encode(json!({"taskId": id, "sourceArn": arn(queue)}).to_string())
        };
        let undecodable = invalid("Value for parameter TaskHandle is invalid.");
        for (handle, expected) in [
            ("not base64".to_owned(), undecodable.clone()),
            (BASE64_STANDARD.encode("{}"), undecodable),
            (naming("absent"), not_found("SourceArn")),
            (naming("dead"), refusal("ResourceNotFoundException", "Task does not exist.")),
        ] {
            assert_eq!(sqs.refused(CANCEL, json!({"TaskHandle": handle})).await, expected);
        }
    }

    async fn a_task_cannot_move_into_its_source(sqs: Sqs) {
        dead_letter(&sqs, "q", "dead", &["m"]).await;
        let refused = sqs.refused(START, from_dead(json!({"DestinationArn": arn("dead")}))).await;
        assert_eq!(
            refused,
            invalid("Source queue arn and destination queue arn cannot be the same.")
        );
        assert_eq!(
            sqs.ok("ListMessageMoveTasks", from_dead(json!({}))).await["Results"],
            Value::Null
        );
    }

    async fn one_to_ten_tasks_are_listed(sqs: Sqs) {
        dead_letter(&sqs, "q", "dead", &[]).await;
        let expected = invalid(
            "Value for parameter MaxResults is invalid. Reason: You must enter a number that's \
             between 1 and 10.",
        );
        for most in [0, 11] {
            let list = from_dead(json!({"MaxResults": most}));
            assert_eq!(sqs.refused("ListMessageMoveTasks", list).await, expected);
        }
    }

    async fn a_handle_of_another_region_gets_no_hint(sqs: Sqs) {
        let source = "arn:aws:sqs:eu-west-3:000000000000:dead";
        let task = json!({"taskId": "00000000-0000-4000-8000-000000000000", "sourceArn": source});
        let cancel = json!({"TaskHandle": BASE64_STANDARD.encode(task.to_string())});
        assert_eq!(sqs.refused(CANCEL, cancel).await, not_found("SourceArn"));
    }
);

/// Starts to move `count` messages into the queue that it returns, with no socket in between.
async fn start_in_process(count: u32, rate: Option<u32>) -> Queue {
    let sqs = Sqs::start(Protocol::Json).await;
    let (queue, dead) = dead_letter(&sqs, "q", "dead", &[]).await;
    for _ in 0..count {
        dead.in_process("SendMessage", json!({"MessageBody": "m"})).await;
    }
    let task = json!({"DestinationArn": arn("q"), "MaxNumberOfMessagesPerSecond": rate});
    dead.in_process(START, from_dead(task)).await;
    queue
}

async fn arrived(queue: &Queue) -> Value {
    let name = "ApproximateNumberOfMessages";
    queue.in_process("GetQueueAttributes", json!({"AttributeNames": [name]})).await["Attributes"]
        [name]
        .take()
}

#[tokio::test]
async fn every_move_that_fell_due_has_happened_for_the_next_request() {
    let queue = start_in_process(400, Some(100)).await;
    queue.sqs.advance(3);
    assert_eq!(arrived(&queue).await, "300");
}

#[tokio::test]
async fn a_caller_that_only_polls_does_not_starve_a_task() {
    let queue = start_in_process(3, None).await;
    for _ in 0..1000 {
        arrived(&queue).await;
    }
    assert_eq!(arrived(&queue).await, "3");
}
