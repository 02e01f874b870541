//! Each action takes its rights, and a request that lacks one changes nothing.

use sqs_broker::{Broker, BrokerBuilder, Identity};

use crate::harness::*;

/// A broker with the key `admin`, and the key `ann` of a user with these statements.
async fn guarded(sqs: &Sqs, builder: BrokerBuilder, statements: Value) -> (Sqs, Sqs) {
    let policy = json!({"Version": "2012-10-17", "Statement": statements}).to_string();
    let ann = Identity::user("ann").unwrap().tag("team", "shop").policy(&policy).unwrap();
    let sqs = sqs.restart(builder.access_key("admin", "admin").identity(ann, "ann", "ann")).await;
    (sqs.signing_as("admin"), sqs.signing_as("ann"))
}

fn statement(effect: &str, right: &str, queue: &str) -> Value {
    json!({"Effect": effect, "Action": format!("sqs:{right}"), "Resource": arn(queue)})
}

fn denying(right: &str, queue: &str) -> Value {
    let denial = merged(statement("Deny", right, queue), json!({"Principal": "*"}));
    json!({"Policy": json!({"Statement": denial}).to_string()})
}

fn denied(right: &str, queue: &str, reason: &str) -> Refusal {
    let right = format!("sqs:{}", right.to_lowercase());
    let (ann, reason) = ("arn:aws:iam::000000000000:user/ann", reason.replace("RIGHT", &right));
    let message = format!(
        "User: {ann} is not authorized to perform: {right} on resource: {} {reason}",
        arn(queue)
    );
    refusal("AccessDenied", message)
}

fn not_allowed(right: &str, queue: &str) -> Refusal {
    denied(right, queue, "because no identity-based policy allows the RIGHT action")
}

fn denied_by_queue(right: &str, queue: &str) -> Refusal {
    denied(right, queue, "with an explicit deny in a resource-based policy")
}

on_both_protocols!(
    async fn every_action_on_a_queue_takes_its_own_right(sqs: Sqs) {
        let (admin, ann) = guarded(&sqs, Broker::builder(), statement("Allow", "*", "*")).await;
        let queue = admin.queue("q").await;
        queue.send("m").await;
        let receipt = handle(&queue.receive_one().await);
        let change = merged(receipt.clone(), json!({"VisibilityTimeout": 60}));
        let (message, hers) = (json!({"MessageBody": "m"}), Queue { sqs: ann, ..queue.clone() });
        let grant = json!({"Label": "l", "AWSAccountIds": ["111111111111"], "Actions": ["*"]});
        for (action, parameters) in [
            ("SendMessage", message.clone()),
            ("SendMessageBatch", batch([message])),
            ("ReceiveMessage", json!({})),
            ("ChangeMessageVisibility", change.clone()),
            ("ChangeMessageVisibilityBatch", batch([change])),
            ("DeleteMessage", receipt.clone()),
            ("DeleteMessageBatch", batch([receipt])),
            ("GetQueueAttributes", json!({})),
            ("SetQueueAttributes", json!({"Attributes": {"DelaySeconds": "1"}})),
            ("TagQueue", json!({"Tags": {"a": "b"}})),
            ("UntagQueue", json!({"TagKeys": ["a"]})),
            ("ListQueueTags", json!({})),
            ("ListDeadLetterSourceQueues", json!({})),
            ("AddPermission", grant.clone()),
            ("RemovePermission", json!({"Label": "l"})),
            ("PurgeQueue", json!({})),
            ("DeleteQueue", json!({})),
        ] {
            let right = action.trim_end_matches("Batch");
            queue.set(denying(right, "q")).await;
            let before = (queue.attributes().await, queue.ok("ListQueueTags", json!({})).await);
            assert_eq!(hers.refused(action, parameters.clone()).await, denied_by_queue(right, "q"));
            assert_eq!(
                (queue.attributes().await, queue.ok("ListQueueTags", json!({})).await),
                before
            );

            queue.set(denying("GetQueueUrl", "q")).await;
            if action == "RemovePermission" {
                queue.ok("AddPermission", grant.clone()).await;
            }
            hers.ok(action, parameters).await;
        }
    }

    async fn a_denied_request_leaves_no_trace(sqs: Sqs) {
        let (admin, ann) = guarded(&sqs, Broker::builder(), json!([])).await;
        let queue = admin.queue("q.fifo").await;
        let hers = Queue { sqs: ann, ..queue.clone() };
        let message = json!({"MessageGroupId": "g", "MessageDeduplicationId": "d"});
        assert_eq!(hers.refused_send(message.clone()).await, not_allowed("SendMessage", "q.fifo"));
        queue.send_with("the first", message).await;
        assert_eq!(
            hers.refused("ReceiveMessage", json!({})).await,
            not_allowed("ReceiveMessage", "q.fifo")
        );
        let received = queue.receive_one().await;
        assert_eq!((text(&received["Body"]), receive_count(&received)), ("the first", 1));
    }

    async fn auto_create_takes_both_rights(sqs: Sqs) {
        let rights = [("CreateQueue", "make*"), ("SendMessage", "*send")]
            .map(|(right, on)| statement("Allow", right, on));
        let (admin, ann) = guarded(&sqs, Broker::builder().auto_create(true), json!(rights)).await;
        let send = async |name: &str| {
            ann.call("SendMessage", json!({"QueueUrl": name, "MessageBody": "m"})).await
        };
        assert_eq!(send("make").await, Err(not_allowed("SendMessage", "make")));
        assert_eq!(send("send").await, Err(not_allowed("CreateQueue", "send")));
        ann.refused("GetQueueUrl", json!({"QueueName": "make"})).await;
        send("make-send").await.unwrap();
        assert_eq!(
            admin.ok("ListQueues", json!({})).await["QueueUrls"],
            json!([admin.url_of("make-send")])
        );
    }

    async fn finding_making_and_listing_queues(sqs: Sqs) {
        let (admin, ann) =
            guarded(&sqs, Broker::builder(), statement("Allow", "CreateQueue", "mine")).await;
        let tagged = json!({"QueueName": "mine", "tags": {"a": "b"}});
        assert_eq!(ann.refused("CreateQueue", tagged).await, not_allowed("TagQueue", "mine"));
        assert_eq!(
            ann.refused("CreateQueue", json!({"QueueName": "q"})).await,
            not_allowed("CreateQueue", "q")
        );
        assert_eq!(ann.refused("ListQueues", json!({})).await, not_allowed("ListQueues", ""));
        assert_eq!(items(&admin.ok("ListQueues", json!({})).await["QueueUrls"]), NONE);
        ann.queue("mine").await;
        let hidden = "The specified queue does not exist or you do not have access to it.";
        assert_eq!(
            ann.refused("GetQueueUrl", json!({"QueueName": "mine"})).await,
            prefixed("NonExistentQueue", hidden)
        );
    }

    async fn conditions_see_tags_and_the_connection(sqs: Sqs) {
        let when = |right, condition| {
            merged(statement("Allow", right, "*"), json!({"Condition": condition}))
        };
        let own = |key: &str| json!({"StringEquals": {key: "${aws:PrincipalTag/team}"}});
        let statements = json!([
            when("SendMessage", own("aws:ResourceTag/team")),
            when("TagQueue", own("aws:RequestTag/team")),
            when("UntagQueue", json!({"ForAllValues:StringNotEquals": {"aws:TagKeys": "team"}})),
            when(
                "ReceiveMessage",
                json!({"IpAddress": {"aws:SourceIp": "127.0.0.0/8"}, "Bool": {"aws:SecureTransport": true}})
            ),
            when("PurgeQueue", json!({"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}})),
        ]);
        let (admin, ann) = guarded(&sqs, Broker::builder(), statements).await;
        let hers = Queue { sqs: ann, ..admin.queue("q").await };
        hers.refused_send(json!({})).await;
        hers.refused("TagQueue", json!({"Tags": {"team": "bank"}})).await;
        hers.ok("TagQueue", json!({"Tags": {"team": "shop"}})).await;
        hers.refused("UntagQueue", json!({"TagKeys": ["other", "team"]})).await;
        hers.ok("UntagQueue", json!({"TagKeys": ["other"]})).await;
        hers.send("m").await;
        hers.refused("PurgeQueue", json!({})).await;
        assert_eq!(hers.receive_bodies().await, ["m"]);
    }

    async fn a_move_task_takes_the_rights_to_do_it_by_hand(sqs: Sqs) {
        let (admin, ann) = guarded(&sqs, Broker::builder(), statement("Allow", "*", "*")).await;
        let (dead, other) = (admin.queue("dead").await, admin.queue("other").await);
        let source = admin.queue_with("q", redrive("dead", 1)).await;
        let task = json!({"SourceArn": arn("dead")});
        let start = async |task: &Value| ann.refused("StartMessageMoveTask", task.clone()).await;
        for right in
            ["StartMessageMoveTask", "ReceiveMessage", "DeleteMessage", "GetQueueAttributes"]
        {
            dead.set(denying(right, "dead")).await;
            assert_eq!(start(&task).await, denied_by_queue(right, "dead"));
        }
        let refused = ann.refused("ListMessageMoveTasks", task.clone()).await;
        assert_eq!(refused, denied_by_queue("GetQueueAttributes", "dead"));

        dead.set(denying("CancelMessageMoveTask", "dead")).await;
        source.set(denying("SendMessage", "q")).await;
        other.set(denying("SendMessage", "other")).await;
        assert_eq!(start(&task).await, denied_by_queue("SendMessage", "q"));
        let elsewhere = merged(task.clone(), json!({"DestinationArn": arn("other")}));
        assert_eq!(start(&elsewhere).await, denied_by_queue("SendMessage", "other"));
        assert_eq!(items(&ann.ok("ListMessageMoveTasks", task.clone()).await["Results"]), NONE);

        source.set(json!({"Policy": ""})).await;
        let handle = ann.ok("StartMessageMoveTask", task).await;
        let refused = ann.refused("CancelMessageMoveTask", handle).await;
        assert_eq!(refused, denied_by_queue("CancelMessageMoveTask", "dead"));
    }

    async fn a_message_keeps_its_sender_when_it_is_dead_lettered_and_redriven(sqs: Sqs) {
        let (admin, ann) =
            guarded(&sqs, Broker::builder(), statement("Allow", "SendMessage", "q")).await;
        let dead = admin.queue("dead").await;
        let queue = admin.queue_with("q", redrive("dead", 1)).await;
        Queue { sqs: ann, ..queue.clone() }.send("hers").await;
        queue.send("the administrator's").await;
        let id = admin.broker().transport_as(&Identity::user("ann").unwrap()).sender().to_string();
        let has_both = async |queue: &Queue| {
            let attributes =
                Vec::from_iter(queue.receive(2).await.iter().map(|it| it["Attributes"].clone()));
            assert_eq!(each(&attributes, "SenderId"), [&id, "AIDA000000000000LOCAL"]);
            admin.advance(31);
        };
        has_both(&queue).await;
        assert_eq!(queue.receive_bodies().await, NONE);
        has_both(&dead).await;
        admin.ok("StartMessageMoveTask", json!({"SourceArn": arn("dead")})).await;
        admin.advance(2);
        admin.ok("ListMessageMoveTasks", json!({"SourceArn": arn("dead")})).await;
        has_both(&queue).await;
    }

    async fn a_parked_poll_was_judged_when_it_began(sqs: Sqs) {
        let (admin, ann) = guarded(&sqs, Broker::builder(), statement("Allow", "*", "*")).await;
        let queue = admin.queue("q").await;
        let hers = Queue { sqs: ann, ..queue.clone() };
        let poll = hers.park(json!({"WaitTimeSeconds": 20})).await;
        queue.set(denying("*", "q")).await;
        queue.send("m").await;
        assert_eq!(bodies(&items(&promptly(poll).await.unwrap().unwrap()["Messages"])), ["m"]);
        for _ in 0..4 {
            assert_eq!(
                hers.refused("ReceiveMessage", json!({})).await,
                denied_by_queue("ReceiveMessage", "q")
            );
        }
    }
);
