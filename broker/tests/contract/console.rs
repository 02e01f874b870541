//! What the console asks of a backend that no SQS action does.

use crate::harness::*;

async fn view(sqs: &Sqs, name: &str, from: &Value, search: &str) -> Value {
    sqs.console("view", json!({"queue": {"name": name, "from": from, "search": search}})).await
}

#[tokio::test]
async fn one_message_is_deleted_or_moved_and_its_group_goes_on() {
    let sqs = Sqs::start(Protocol::Json).await;
    let (dead, jobs) = (sqs.queue("dead.fifo").await, sqs.queue("jobs.fifo").await);
    dead.send_all(&["g1", "g2", "g3"]).await;
    dead.receive_one().await;
    let listed = items(&view(&sqs, "dead.fifo", &json!(0), "").await["messages"]);
    let take_out = async |key: usize, id: usize, destination: Option<&str>| {
        let (key, id) = (&listed[key]["key"], &listed[id]["id"]);
        let request =
            json!({"name": "dead.fifo", "key": key, "id": id, "destination": destination});
        sqs.console("take-out", request).await["message"].take()
    };
    assert_eq!(take_out(0, 1, None).await, "The message has left the queue.");
    assert_eq!(take_out(0, 0, Some("absent")).await, "No queue is named absent.");
    assert_eq!(dead.counts().await, [2, 1, 0]);

    assert_eq!(take_out(1, 1, Some("jobs.fifo")).await, Value::Null);
    assert_eq!(take_out(1, 1, Some("jobs.fifo")).await, "The message has left the queue.");
    let poll = dead.park(json!({"WaitTimeSeconds": 20})).await;
    assert_eq!(take_out(0, 0, None).await, Value::Null);
    assert_eq!(promptly(poll).await.unwrap().unwrap()["Messages"][0]["Body"], "g3");
    assert_eq!(jobs.receive_bodies().await, ["g2"]);
    assert_eq!(dead.counts().await, [0, 1, 0]);
}

#[tokio::test]
async fn a_search_of_a_deep_queue_goes_on_where_it_stopped() {
    let sqs = Sqs::start(Protocol::Json).await;
    let queue = sqs.queue("q").await;
    queue.send_with("first", json!({"MessageAttributes": {"kind": string("a NEEDLE")}})).await;
    for _ in 0..210 {
        queue.in_process("SendMessageBatch", batch(vec![json!({"MessageBody": "hay"}); 10])).await;
    }
    queue.send("the needle").await;
    let first = view(&sqs, "q", &json!(0), "Needle").await;
    let second = view(&sqs, "q", &first["next"], "Needle").await;
    let found = [&first, &second].map(|page| each(&items(&page["messages"]), "body"));
    assert_eq!(
        (found, &second["next"]),
        ([vec!["first".into()], vec!["the needle".into()]], &Value::Null)
    );
    let hay = view(&sqs, "q", &json!(0), "hay").await;
    assert_eq!((items(&hay["messages"]).len(), &hay["next"]), (25, &json!(27)));
}

#[tokio::test]
async fn a_search_covers_each_part_of_a_message_whatever_its_case_and_layout() {
    let sqs = Sqs::start(Protocol::Json).await;
    let queue = sqs.queue("q.fifo").await;
    queue.send("hay").await;
    let seal = json!({"DataType": "Binary", "BinaryValue": "d2F4ZWQ="});
    let parts = json!({
        "MessageGroupId": "flock",
        "MessageDeduplicationId": "Order-17",
        "MessageAttributes": {"TenantId": string("two\nlines"), "seal": seal},
    });
    queue.send_with(r#"{"sku":"green tea","road":"ΟΔΟΣΤΡΩΜΑ"}"#, parts).await;
    for (term, count) in [
        ("order-17", 1),
        ("tenantid", 1),
        ("FLOCK", 1),
        (" tea\t", 1),
        ("two lines", 1),
        (r#"{   "sku": "green"#, 1),
        ("ΟΔΟΣ", 1),
        ("d2F4ZWQ=", 1),
        ("waxed", 1),
        ("greentea", 0),
        ("  ", 2),
    ] {
        let found = view(&sqs, "q.fifo", &json!(0), term).await;
        assert_eq!(found["messages"].as_array().unwrap().len(), count, "{term}");
    }
}

#[tokio::test]
async fn only_the_chosen_messages_are_moved_and_none_that_is_in_flight() {
    let sqs = Sqs::start(Protocol::Json).await;
    let (dead, jobs) = (sqs.queue("dead.fifo").await, sqs.queue("jobs.fifo").await);
    dead.send_all(&["group pick gone", "group pick busy", "group pick one"]).await;
    for number in 0..30 {
        dead.send(&format!("group {number}")).await;
    }
    dead.send("group pick two").await;
    let question = json!({"matches": {"name": "dead.fifo", "from": 0, "search": "pick"}});
    let matches = items(&sqs.console("view", question).await["messages"]);
    let chosen: Vec<_> =
        matches.iter().map(|it| json!({"key": it["key"], "id": it["id"]})).collect();
    dead.send("group pick late").await;
    dead.delete(&dead.receive_one().await).await;
    dead.receive_one().await;

    let move_to = async |destination: &str, messages: &[Value]| {
        let request =
            json!({"name": "dead.fifo", "messages": messages, "destination": destination});
        sqs.console("take-out-many", request).await
    };
    let elsewhere = move_to("arn:aws:sqs:eu-west-1:000000000000:jobs.fifo", &chosen).await;
    assert!(elsewhere["message"].as_str().unwrap().contains("region is us-east-1"));
    let too_many = move_to("jobs.fifo", &vec![chosen[2].clone(); 101]).await;
    assert_eq!(too_many["message"], "Name at most 100 messages at once.");
    let far = [json!({"key": u64::MAX, "id": chosen[2]["id"]})];
    assert_eq!(move_to(&sqs.url_of("jobs.fifo"), &far).await, json!({"taken": 0, "inFlight": 0}));
    let moved = move_to("arn:aws:sqs:us-east-1:000000000000:jobs.fifo", &chosen).await;
    assert_eq!(moved, json!({"taken": 2, "inFlight": 1}));
    assert_eq!(jobs.receive_bodies().await, ["group pick one", "group pick two"]);
    assert_eq!(dead.counts().await, [31, 1, 0]);
}

#[tokio::test]
async fn the_next_sequence_number_tells_a_duplicate_even_in_an_empty_queue() {
    let sqs = Sqs::start(Protocol::Json).await;
    let queue = sqs.queue("q.fifo").await;
    let number = |text: &Value| text.as_str().unwrap().parse::<u128>().unwrap();
    let is_new = async |id: &str| {
        let before = sqs.console("view", json!({"sending": {"name": "q.fifo"}})).await;
        let sent = queue.send_with("body", json!({"MessageDeduplicationId": id})).await;
        number(&sent["SequenceNumber"]) >= number(&before["nextSequenceNumber"])
    };
    assert!(is_new("first").await);
    queue.delete(&queue.receive_one().await).await;
    assert_eq!([is_new("first").await, is_new("second").await], [false, true]);
}

#[tokio::test]
async fn the_list_marks_dead_letter_queues() {
    let sqs = Sqs::start(Protocol::Json).await;
    sqs.queue("dead").await;
    sqs.queue_with("jobs", redrive("dead", 1)).await;
    let list =
        sqs.console("view", json!({"queues": {"filter": "", "order": "name", "page": 0}})).await;
    assert_eq!(
        [0, 1].map(|place| list["queues"][place]["takesDeadLetters"] == true),
        [true, false]
    );
}

#[tokio::test]
async fn a_fifo_queues_dead_letter_comes_back_from_the_standard_queue_that_it_was_moved_to() {
    let forwards = sqs_broker::Forwards::new().move_to("dead.fifo", "dead").unwrap();
    let sqs = Sqs::start(Protocol::Json)
        .await
        .restart(sqs_broker::Broker::builder().forwards(forwards))
        .await;
    let (dead, _) = (sqs.queue("dead").await, sqs.queue("dead.fifo").await);
    let jobs = sqs.queue_with("jobs.fifo", redrive("dead.fifo", 1)).await;
    dead.send("stray").await;
    jobs.send("g1").await;
    for _ in 0..2 {
        jobs.receive(1).await;
        sqs.advance(30);
    }
    let shown = view(&sqs, "dead", &json!(0), "").await;
    assert_eq!(shown["sources"], json!(["jobs.fifo"]));
    for (message, is_refused) in items(&shown["messages"]).iter().zip([true, false]) {
        let request = json!({"name": "dead", "key": message["key"], "id": message["id"], "destination": "jobs.fifo"});
        assert_eq!(sqs.console("take-out", request).await["message"].is_string(), is_refused);
    }
    assert_eq!([jobs.receive_bodies().await, dead.receive_bodies().await], [["g1"], ["stray"]]);
}
