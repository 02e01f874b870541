//! The faults that make the broker as untidy as AWS.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use sqs_broker::{Broker, Faults};
use tokio::time::{Instant, sleep};

use crate::faults::{faulty, in_process};
use crate::harness::*;

const MINUTE: Duration = Duration::from_secs(60);

on_both_protocols!(
    async fn a_new_queue_is_missing_for_a_while_and_an_old_one_is_not(sqs: Sqs) {
        let old = faulty(&sqs, "old", Faults::new().new_queue_delay(MINUTE)).await;
        let new = old.sqs.queue("new").await;
        assert_eq!(new.refused_send(json!({})).await, sqs.no_such_queue());
        assert_eq!(new.refused("ReceiveMessage", json!({})).await, sqs.no_such_queue());
        let by_name = json!({"QueueName": "new"});
        assert_eq!(old.sqs.refused("GetQueueUrl", by_name).await, sqs.no_such_queue());
        old.sqs.queue("old").await.send("m").await;

        old.sqs.advance(60);
        new.send("m").await;
        assert_eq!(new.counts().await, [1, 0, 0]);
    }

    async fn a_deleted_queue_takes_sends_for_a_while_and_keeps_none(sqs: Sqs) {
        let queue = faulty(&sqs, "q.fifo", Faults::new().deleted_queue_delay(MINUTE)).await;
        queue.ok("DeleteQueue", json!({})).await;
        assert!(is_uuid(text(&queue.send("m").await["MessageId"])));
        assert_eq!(queue.refused_send(json!({})).await, missing("MessageGroupId"));
        assert_eq!(queue.refused("ReceiveMessage", json!({})).await, sqs.no_such_queue());

        queue.sqs.advance(60);
        assert_eq!(queue.refused_send(json!({})).await, sqs.no_such_queue());
        assert_eq!(queue.sqs.queue("q.fifo").await.counts().await, [0, 0, 0]);
    }

    async fn a_denial_has_the_code_of_a_missing_queue(sqs: Sqs) {
        let queue = faulty(&sqs, "q", Faults::new().denials(1.0)).await;
        let text = "The specified queue does not exist or you do not have access to it.";
        assert_eq!(queue.refused_send(json!({})).await, prefixed("NonExistentQueue", text));
    }

    async fn counts_stay_as_they_were_for_the_lag(sqs: Sqs) {
        let queue = faulty(&sqs, "q", Faults::new().count_lag(MINUTE)).await;
        assert_eq!(queue.counts().await, [0, 0, 0]);
        queue.send("m").await;
        assert_eq!(queue.counts().await, [0, 0, 0]);
        queue.sqs.advance(60);
        assert_eq!(queue.counts().await, [1, 0, 0]);
    }

    async fn a_skewed_clock_shows_everywhere_and_refuses_the_hosts_date(sqs: Sqs) {
        let queue = faulty(&sqs, "q", Faults::new().clock_skew(20 * MINUTE)).await;
        let shown = queue.sqs.clock.now() + 20 * MINUTE;
        let dated = |time: SystemTime| {
            let date = humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "");
            queue.sqs.with_header("x-amz-date", &date)
        };
        let refusal = dated(queue.sqs.clock.now()).refused("ListQueues", json!({})).await;
        assert!(refusal.message.starts_with("Signature expired"), "{refusal:?}");
        dated(shown).ok("ListQueues", json!({})).await;

        let reply = queue.sqs.exchange(queue.sqs.request("ListQueues", &json!({}))).await;
        assert_eq!(reply.header("date"), httpdate::fmt_http_date(shown));
        queue.send("m").await;
        let millis = (queue.sqs.now() + 20 * MINUTE).as_millis().to_string();
        let times = &queue.receive_one().await["Attributes"];
        assert_eq!(times["SentTimestamp"], millis);
        assert_eq!(times["ApproximateFirstReceiveTimestamp"], millis);
    }

    async fn errors_have_no_hints(sqs: Sqs) {
        let lookup = json!({"QueueUrl": "http://host.example/111111111111/q"});
        let own = format!("The address {}/ is not valid for this endpoint.", sqs.listener.url());
        assert!(sqs.refused("ListQueueTags", lookup.clone()).await.message.len() > own.len());
        sqs.set_faults(Faults::like_aws());
        assert_eq!(sqs.refused("ListQueueTags", lookup).await.message, own);
    }
);

#[tokio::test(start_paused = true)]
async fn receives_bring_one_to_three_until_a_thousand_wait() {
    let broker = in_process(1, Faults::new().partial_receives(1.0)).await;
    let send = merged(json!({"QueueUrl": "q"}), batch(vec![json!({"MessageBody": "m"}); 10]));
    for _ in 0..101 {
        broker.request("SendMessageBatch", send.clone()).await.unwrap();
    }
    let mut sizes = Vec::new();
    for _ in 0..50 {
        let receive = json!({"QueueUrl": "q", "MaxNumberOfMessages": 10});
        let answer = broker.request("ReceiveMessage", receive).await.unwrap();
        sizes.push(items(&answer["Messages"]).len());
    }
    assert_eq!(sizes[..2], [10, 10]);
    assert_eq!(BTreeSet::from_iter(&sizes[2..]), BTreeSet::from([&1, &2, &3]));
}

async fn accepted_of_400(broker: &Broker, action: &str, parameters: Value) -> usize {
    let mut accepted = 0;
    for _ in 0..400 {
        match broker.request(action, parameters.clone()).await {
            Ok(_) => accepted += 1,
            Err(error) => assert_eq!(error.code(), "RequestThrottled"),
        }
    }
    accepted
}

#[tokio::test(start_paused = true)]
async fn tagging_and_fifo_queues_have_rate_limits() {
    let broker = in_process(1, Faults::new().rate_limits(true)).await;
    let fifo = json!({"FifoQueue": "true", "ContentBasedDeduplication": "true"});
    let fast =
        json!({"DeduplicationScope": "messageGroup", "FifoThroughputLimit": "perMessageGroupId"});
    for (name, attributes) in [("a.fifo", fifo.clone()), ("fast.fifo", merged(fifo, fast))] {
        let create = json!({"QueueName": name, "Attributes": attributes});
        broker.request("CreateQueue", create).await.unwrap();
    }
    for _ in 0..2 {
        for (queue, accepted) in [("q", 400), ("a.fifo", 300), ("fast.fifo", 400)] {
            let send = json!({"QueueUrl": queue, "MessageBody": "m", "MessageGroupId": "g"});
            assert_eq!(accepted_of_400(&broker, "SendMessage", send).await, accepted);
            let receive = json!({"QueueUrl": queue});
            assert_eq!(accepted_of_400(&broker, "ReceiveMessage", receive).await, accepted);
        }
        let tag = json!({"QueueUrl": "q", "Tags": {"a": "b"}});
        assert_eq!(accepted_of_400(&broker, "TagQueue", tag).await, 30);
        sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn like_aws_refuses_nothing_on_a_settled_queue_and_repeats_with_its_seed() {
    let run = async |seed| {
        let (broker, start) = (in_process(seed, Faults::like_aws()).await, Instant::now());
        let send = merged(json!({"QueueUrl": "q"}), batch(vec![json!({"MessageBody": "m"}); 10]));
        let receive = json!({"QueueUrl": "q", "MaxNumberOfMessages": 10});
        let mut log = Vec::new();
        for _ in 0..100 {
            broker.request("SendMessageBatch", send.clone()).await.unwrap();
            let answer = broker.request("ReceiveMessage", receive.clone()).await.unwrap();
            log.push((each(&items(&answer["Messages"]), "MessageId"), start.elapsed()));
        }
        log
    };
    let log = run(7).await;
    assert!(log.iter().all(|(ids, _)| (1..=3).contains(&ids.len())));
    assert_eq!(log, run(7).await);
    assert_ne!(log, run(8).await);
}
