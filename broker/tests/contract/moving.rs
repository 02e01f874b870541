//! What scripts and tools that were written for LocalStack or ElasticMQ rely on.

use sqs_broker::Broker;

use crate::harness::*;

async fn page(sqs: &Sqs, path: &str) -> String {
    let reply = Request::get(path).send_unchecked(sqs.listener.address(), sqs.listener.address());
    let reply = reply.await.unwrap();
    assert_eq!(reply.status, 200, "{path}");
    reply.body
}

async fn state(sqs: &Sqs) -> String {
    let health = page(sqs, "/_localstack/health").await;
    for awaited_by_grep in [r#""sqs": "available""#, r#""sqs": "running""#] {
        assert!(health.contains(awaited_by_grep), "{health}");
    }
    text(&health.parse::<Value>().unwrap()["services"]["sqs"]).to_owned()
}

#[tokio::test]
async fn sqs_is_available_until_it_is_used_or_a_script_has_waited() {
    let used = Sqs::start(Protocol::Json).await;
    assert_eq!(state(&used).await, "available");
    Request::json("ListQueues", "{}").send(used.listener.address()).await.unwrap();
    assert_eq!(state(&used).await, "running");

    let unused = Sqs::start(Protocol::Json).await;
    unused.advance(60);
    assert_eq!(state(&unused).await, "available");
    unused.advance(5);
    assert_eq!(state(&unused).await, "running");
}

#[tokio::test]
async fn the_init_stages_have_completed() {
    let sqs = Sqs::start(Protocol::Json).await;
    for path in ["/_localstack/init/ready", "/_localstack/init/READY/", "/_localstack/init/boot"] {
        assert!(page(&sqs, path).await.contains(r#""completed": true"#));
    }
    let stages: Value = page(&sqs, "/_localstack/init").await.parse().unwrap();
    assert_eq!(stages["completed"]["READY"], true);
}

on_both_protocols!(
    async fn the_address_for_looking_at_messages_receives_none(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        queue.send("m").await;
        let receive = json!({"QueueUrl": queue.url});
        for path in [
            "/_aws/sqs/messages",
            "/_aws/sqs/messages/",
            "/_aws/sqs/messages/us-east-1/000000000000/q",
        ] {
            let reply = sqs.exchange(sqs.request("ReceiveMessage", &receive).at(path)).await;
            assert!(reply.status == 400 && reply.body.contains("/console/"), "{reply:?}");
        }
        assert_eq!(receive_count(&queue.receive_one().await), 1);
    }

    async fn only_a_lenient_broker_takes_unknown_attributes_and_other_accounts(sqs: Sqs) {
        let create =
            json!({"QueueName": "a", "Attributes": {"QueueName": "a", "DelaySeconds": "3"}});
        assert_eq!(sqs.refused("CreateQueue", create.clone()).await.code, "InvalidAttributeName");
        let short = json!({"QueueUrl": "http://host.example/00000000000/a"});
        let message = sqs.refused("ListQueueTags", short).await.message;
        assert!(message.contains("An account id has 12 digits, and this one has 11."), "{message}");

        let sqs = sqs.restart(Broker::builder().lenient(true)).await;
        sqs.ok("CreateQueue", create).await;
        for account in ["00000000000", "123456789012"] {
            let queue = Queue { sqs: sqs.clone(), url: format!("http://host.example/{account}/a") };
            assert_eq!(queue.attributes().await["DelaySeconds"], "3");
        }
    }
);
