//! The access policy, set whole or edited a statement at a time.

use crate::harness::*;

const ACCOUNT: &str = "111111111111";

fn grant(label: &str, accounts: &[&str], actions: &[&str]) -> Value {
    json!({"Label": label, "AWSAccountIds": accounts, "Actions": actions})
}

async fn policy(queue: &Queue) -> Option<Value> {
    Some(queue.attributes().await["Policy"].as_str()?.parse().unwrap())
}

on_both_protocols!(
    async fn permissions_add_and_remove_statements(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let statement = |label, principal: Value, action: Value| {
            json!({
                "Sid": label,
                "Effect": "Allow",
                "Principal": {"AWS": principal},
                "Action": action,
                "Resource": arn("q"),
            })
        };
        let document = |statements: Value| {
            let id = arn("q") + "/SQSDefaultPolicy";
            json!({"Version": "2008-10-17", "Id": id, "Statement": statements})
        };
        let accounts = [ACCOUNT, "222222222222"];
        let roots = accounts.map(|account| format!("arn:aws:iam::{account}:root"));
        let one = statement("one", json!(roots[0]), json!("SQS:*"));
        let two = statement("two", json!(roots), json!(["SQS:SendMessage", "SQS:PurgeQueue"]));

        queue.ok("AddPermission", grant("one", &[ACCOUNT], &["*"])).await;
        queue.ok("AddPermission", grant("two", &accounts, &["SendMessage", "PurgeQueue"])).await;
        assert_eq!(policy(&queue).await, Some(document(json!([one, two]))));
        queue.ok("RemovePermission", json!({"Label": "one"})).await;
        assert_eq!(policy(&queue).await, Some(document(json!([two]))));
        queue.ok("RemovePermission", json!({"Label": "two"})).await;
        assert_eq!(policy(&queue).await, None);
    }

    async fn bad_grants_and_unknown_labels_are_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let add = async |grant| queue.refused("AddPermission", grant).await;
        let unknown = queue.refused("RemovePermission", json!({"Label": "l"})).await;
        assert_eq!(unknown, invalid_value("Label", "l", "can't find label."));
        queue.ok("AddPermission", grant("l", &[ACCOUNT], &["*"])).await;
        assert_eq!(
            add(grant("l", &[ACCOUNT], &["*"])).await,
            invalid_value("Label", "l", "Already exists.")
        );
        for bad in [
            grant("a b", &[ACCOUNT], &["*"]),
            grant(&"x".repeat(81), &[ACCOUNT], &["*"]),
            grant("m", &["123"], &["*"]),
            grant("m", &[ACCOUNT], &["Fly"]),
        ] {
            assert_eq!(add(bad).await.code, INVALID);
        }
        let eight = grant(
            "m",
            &[ACCOUNT],
            &[
                "SendMessage",
                "ReceiveMessage",
                "DeleteMessage",
                "ChangeMessageVisibility",
                "GetQueueAttributes",
                "GetQueueUrl",
                "PurgeQueue",
                "ListDeadLetterSourceQueues",
            ],
        );
        assert_eq!(
            add(eight).await,
            refusal("OverLimit", "8 Actions were found, maximum allowed is 7.")
        );
    }

    async fn a_policy_set_whole_reads_back_and_can_be_edited(sqs: Sqs) {
        let own = json!({"Sid": "own", "Principal": "*", "Action": "sqs:*", "Resource": "x"});
        for (name, statements) in [("list", json!([own])), ("single", own.clone())] {
            let document = json!({"Version": "2012-10-17", "Statement": statements});
            let queue = sqs.queue_with(name, json!({"Policy": format!("{document:#}")})).await;
            assert_eq!(policy(&queue).await, Some(document));
            queue.ok("AddPermission", grant("added", &[ACCOUNT], &["*"])).await;
            assert_eq!(
                each(&items(&policy(&queue).await.unwrap()["Statement"]), "Sid"),
                ["own", "added"]
            );
            queue.set(json!({"Policy": ""})).await;
            assert_eq!(policy(&queue).await, None);
        }
    }

    async fn a_policy_has_limits_however_it_grows(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for label in 0..20 {
            queue.ok("AddPermission", grant(&label.to_string(), &[ACCOUNT], &["*"])).await;
        }
        let full = policy(&queue).await;
        assert_eq!(
            queue.refused("AddPermission", grant("20", &[ACCOUNT], &["*"])).await.code,
            "OverLimit"
        );

        let principals: Vec<_> = (0..51).map(|n| format!("{n:012}")).collect();
        let conditions: Value = (0..11).map(|n| (format!("key{n}"), "v")).collect();
        for statements in [
            json!(vec![json!({"Effect": "Allow"}); 21]),
            json!([{"Sid": "x".repeat(8192)}]),
            json!([{"Principal": {"AWS": principals}}]),
            json!([{"Condition": {"StringEquals": conditions}}]),
        ] {
            let attributes = json!({"Policy": json!({"Statement": statements}).to_string()});
            assert_eq!(queue.refused_set(attributes).await.code, "OverLimit");
        }
        assert_eq!(policy(&queue).await, full);
    }
);
