//! Each account has its own queues.

use sqs_broker::{Broker, BrokerBuilder, Identity};

use crate::harness::*;

const SHOP: &str = "111122223333";

/// The administrator, and two users who may do all that IAM can allow: one of the broker's own
/// account, and one of [`SHOP`].
async fn teams(sqs: &Sqs, builder: BrokerBuilder) -> [Sqs; 3] {
    let all = r#"{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}"#;
    let user = Identity::user("ann").unwrap().policy(all).unwrap();
    let builder = builder.access_key("admin", "admin").identity(user.clone(), "bank", "bank");
    let sqs = sqs.restart(builder.identity(user.account(111_122_223_333), "shop", "shop")).await;
    ["admin", "bank", "shop"].map(|key| sqs.signing_as(key))
}

fn shop_arn(name: &str) -> String {
    arn(name).replace("000000000000", SHOP)
}

fn shop_redrive(target: &str) -> Value {
    json!({"RedrivePolicy": json!({"deadLetterTargetArn": shop_arn(target), "maxReceiveCount": 1}).to_string()})
}

on_both_protocols!(
    async fn one_name_is_a_queue_of_its_own_in_each_account(sqs: Sqs) {
        let [admin, bank, shop] = teams(&sqs, Broker::builder()).await;
        let (ours, theirs) = (bank.queue("q").await, shop.queue("q").await);
        assert_eq!(theirs.url, ours.url.replace("000000000000", SHOP));
        assert_eq!(theirs.attributes().await["QueueArn"], shop_arn("q"));
        assert_eq!(shop.ok("GetQueueUrl", json!({"QueueName": "q"})).await["QueueUrl"], theirs.url);
        shop.ok("SendMessage", json!({"QueueUrl": "q", "MessageBody": "by its bare name"})).await;
        assert_eq!((ours.counts().await, theirs.counts().await), ([0, 0, 0], [1, 0, 0]));
        assert_eq!(
            Queue { sqs: admin, ..theirs.clone() }.receive_bodies().await,
            ["by its bare name"]
        );

        theirs.ok("DeleteQueue", json!({})).await;
        assert!(
            shop.refused("CreateQueue", json!({"QueueName": "q"}))
                .await
                .code
                .ends_with("DeletedRecently")
        );
        bank.queue("q").await;
    }

    async fn a_listing_stays_in_its_account_whatever_its_prefix_and_token(sqs: Sqs) {
        let [_, bank, shop] = teams(&sqs, Broker::builder()).await;
        for team in [&bank, &shop] {
            team.queue("a").await;
            team.queue("z").await;
        }
        for team in [&bank, &shop] {
            let first = team.ok("ListQueues", json!({"MaxResults": 1})).await;
            let last = team
                .ok("ListQueues", json!({"MaxResults": 1, "NextToken": first["NextToken"]}))
                .await;
            assert_eq!(first["QueueUrls"], json!([team.queue("a").await.url]));
            assert_eq!(last, json!({"QueueUrls": [team.queue("z").await.url]}));
            for prefix in ["~", "~111122223333/", "111122223333/"] {
                let listed = team.ok("ListQueues", json!({"QueueNamePrefix": prefix})).await;
                assert_eq!(items(&listed["QueueUrls"]), NONE);
            }
        }
        let by_key = bank.refused("GetQueueUrl", json!({"QueueName": "~111122223333/a"})).await;
        assert_eq!(by_key, sqs.no_such_queue());
    }

    async fn a_queues_policy_lets_another_account_in(sqs: Sqs) {
        let [_, bank, shop] = teams(&sqs, Broker::builder()).await;
        let queue = shop.queue("q").await;
        let foreign = Queue { sqs: bank.clone(), ..queue.clone() };
        let find = json!({"QueueName": "q", "QueueOwnerAWSAccountId": SHOP});
        assert!(foreign.refused_send(json!({})).await.message.contains("no resource-based policy"));
        assert!(bank.refused("GetQueueUrl", find.clone()).await.code.ends_with("NonExistentQueue"));

        let grant = json!({"Label": "l", "AWSAccountIds": ["000000000000"], "Actions": ["*"]});
        queue.ok("AddPermission", grant).await;
        assert_eq!(bank.ok("GetQueueUrl", find).await["QueueUrl"], queue.url);
        foreign.send("m").await;
        assert_eq!(foreign.counts().await, [1, 0, 0]);
        assert!(
            foreign.attributes().await["Policy"].is_null()
                && queue.attributes().await["Policy"].is_string()
        );
        assert_eq!(foreign.refused("DeleteQueue", json!({})).await.code, "AccessDenied");
    }

    async fn dead_letters_and_move_tasks_stay_in_their_account(sqs: Sqs) {
        let [admin, bank, shop] = teams(&sqs, Broker::builder()).await;
        let (namesake, dead) = (bank.queue("dead").await, shop.queue("dead").await);
        let other_source = bank.queue("q").await;
        let refused = other_source.refused_set(shop_redrive("dead")).await;
        assert!(
            refused.message.ends_with("Dead-letter target owner should be same as the source.")
        );
        let queue = shop.queue_with("q", shop_redrive("dead")).await;
        assert_eq!(
            dead.ok("ListDeadLetterSourceQueues", json!({})).await["queueUrls"],
            json!([queue.url])
        );

        queue.send("m").await;
        queue.receive_one().await;
        shop.advance(31);
        assert_eq!((queue.receive_bodies().await, namesake.counts().await), (vec![], [0, 0, 0]));
        assert_eq!(
            dead.receive_one().await["Attributes"]["DeadLetterQueueSourceArn"],
            shop_arn("q")
        );
        shop.advance(31);

        let task = json!({"SourceArn": shop_arn("dead")});
        assert_eq!(bank.refused("StartMessageMoveTask", task.clone()).await.code, "AccessDenied");
        let across = merged(task.clone(), json!({"DestinationArn": arn("q")}));
        assert!(
            admin.refused("StartMessageMoveTask", across).await.message.contains("same account")
        );
        shop.ok("StartMessageMoveTask", task.clone()).await;
        shop.ok("ListMessageMoveTasks", task).await;
        assert_eq!((queue.counts().await, other_source.counts().await), ([1, 0, 0], [0, 0, 0]));
    }

    async fn neither_auto_create_nor_leniency_crosses_accounts(sqs: Sqs) {
        let [_, bank, shop] = teams(&sqs, Broker::builder().auto_create(true).lenient(true)).await;
        let send = |url: &str| json!({"QueueUrl": url, "MessageBody": "m"});
        assert_eq!(bank.refused("SendMessage", send("/111122223333/q")).await, sqs.no_such_queue());
        shop.ok("SendMessage", send("/999999999999/q")).await;
        assert_eq!(items(&bank.ok("ListQueues", json!({})).await["QueueUrls"]), NONE);
        assert_eq!(shop.queue("q").await.counts().await, [1, 0, 0]);
    }
);

#[cfg(feature = "console")]
#[tokio::test]
async fn the_console_and_the_metrics_show_every_account_to_an_administrator_alone() {
    let [admin, bank, shop] = teams(&Sqs::start(Protocol::Json).await, Broker::builder()).await;
    let (namesake, other) = (bank.queue("other").await, shop.queue("other").await);
    shop.queue("q").await.send("m").await;
    let get = async |path, key| {
        let (request, address) =
            (Request::get(path).header("authorization", &basic(key)), admin.listener.address());
        request.send_unchecked(address, address).await.unwrap()
    };
    for path in ["/metrics", "/console/"] {
        assert_eq!(get(path, "bank").await.status, 401);
    }
    assert_eq!(
        shop.console("actions/PurgeQueue", json!({"QueueUrl": "111122223333/q"})).await["kind"],
        "InvalidClientTokenId"
    );
    let metrics = get("/metrics", "admin").await.body;
    for series in [
        r#"{account="111122223333",queue="q",state="visible"} 1"#,
        r#"{queue="other",state="visible"} 0"#,
    ] {
        assert!(metrics.contains(series), "{metrics}");
    }

    let all =
        admin.console("view", json!({"queues": {"filter": "", "order": "name", "page": 0}})).await;
    assert_eq!(
        each(&items(&all["queues"]), "name"),
        ["other", "111122223333/other", "111122223333/q"]
    );
    let name = "111122223333/q";
    let message =
        admin.console("view", json!({"queue": {"name": name, "from": 0}})).await["messages"][0]
            .take();
    assert!(text(&message["sender"]).starts_with("AIDA"));
    let redrive = async |to: &str| {
        admin.console("take-out", json!({"name": name, "key": message["key"], "id": message["id"], "destination": to})).await
    };
    assert!(text(&redrive(&namesake.url).await["message"]).contains("same account"));
    assert_eq!(redrive("other").await["taken"], 1);
    admin
        .console(
            "actions/SendMessage",
            json!({"QueueUrl": "111122223333/other", "MessageBody": "n"}),
        )
        .await;
    assert_eq!(other.receive_bodies().await, ["m", "n"]);
}
