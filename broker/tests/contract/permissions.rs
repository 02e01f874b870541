//! The access policy, set whole or edited a statement at a time.

use crate::harness::*;

const ACCOUNT: &str = "111111111111";

fn grant(label: &str, accounts: &[&str], actions: &[&str]) -> Value {
    json!({"Label": label, "AWSAccountIds": accounts, "Actions": actions})
}

fn holding(elements: &Value) -> Value {
    let statement = merged(json!({"Effect": "Allow", "Action": "sqs:*"}), elements.clone());
    json!({"Policy": json!({"Statement": [statement]}).to_string()})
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
        let unknown = queue.refused("RemovePermission", json!({"Label": "m"})).await;
        assert_eq!(unknown, invalid_value("Label", "m", "can't find label on existing policy."));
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
            refusal("OverLimit", "8 Actions were found, maximum allowed is 7. ")
        );
    }

    async fn a_policy_set_whole_reads_back_and_can_be_edited(sqs: Sqs) {
        let own = json!({"Sid": "own", "Effect": "Allow", "Principal": "*", "Action": "sqs:*", "Resource": "x"});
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
            queue.refused("AddPermission", grant("20", &[ACCOUNT], &["*"])).await,
            refusal("OverLimit", "21 Statements were found, maximum allowed is 20. ")
        );

        let principals: Vec<_> = (0..51).map(|n| format!("{n:012}")).collect();
        let conditions: Value = (0..11).map(|n| (format!("key{n}"), "v")).collect();
        let found = |what, most| {
            format!(
                "{} {what} were found in a statement from the submitted policy, max allowed is {most}",
                most + 1
            )
        };
        let bad_value = "InvalidAttributeValue";
        for (statements, on_set, on_create, message) in [
            (
                json!(vec![json!({"Effect": "Allow"}); 21]),
                "OverLimit",
                INVALID,
                "21 statements were found in the submitted policy, max allowed is 20".to_owned(),
            ),
            (
                json!([{"Sid": "x".repeat(8192)}]),
                "OverLimit",
                "OverLimit",
                "Submitted policy is over max allowed size.".to_owned(),
            ),
            (json!([{"Action": vec!["sqs:*"; 8]}]), "OverLimit", "OverLimit", found("actions", 7)),
            (
                json!([{"Condition": {"StringEquals": conditions}}]),
                "OverLimit",
                INVALID,
                found("conditions", 10),
            ),
            (
                json!([{"Principal": {"AWS": principals}}]),
                bad_value,
                bad_value,
                format!("Invalid value for the parameter {}.", found("principals", 50)),
            ),
        ] {
            let attributes = json!({"Policy": json!({"Statement": statements}).to_string()});
            let create = json!({"QueueName": "new", "Attributes": attributes});
            assert_eq!(sqs.refused("CreateQueue", create).await, refusal(on_create, &message));
            assert_eq!(queue.refused_set(attributes).await, refusal(on_set, message));
        }
        assert_eq!(policy(&queue).await, full);
    }

    async fn a_policy_that_cannot_be_enforced_is_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for (elements, cause) in [
            (json!({"Effect": "Permit"}), "Effect must be Allow or Deny"),
            (json!({"Condition": {"Equals": {}}}), "Condition: Equals: no such operator"),
            (json!({"Resource": ["a", "b"]}), "a queue's statement takes one Resource"),
        ] {
            let message =
                format!("Invalid value for the parameter Policy. Cause: statement 1: {cause}.");
            assert_eq!(
                queue.refused_set(holding(&elements)).await,
                refusal("InvalidAttributeValue", message)
            );
        }
        assert_eq!(policy(&queue).await, None);
    }

    async fn an_action_must_be_a_right(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for right in ["sqs:*", "sqs:SendMessage", "SQS:sendMESSAGE"] {
            queue.set(holding(&json!({"Action": right}))).await;
        }
        for action in ["sqs:Send*", "sqs:SendMessageBatch", "sqs:Fly", "*"] {
            let reason = "Please refer to the appropriate WSDL for a list of valid actions.";
            let refused = queue.refused_set(holding(&json!({"Action": ["sqs:*", action]}))).await;
            assert_eq!(refused, invalid_value("ActionName", action, reason));
        }
    }

    async fn a_policy_reads_back_with_a_version_and_whole_principals(sqs: Sqs) {
        let queue = sqs.queue_with("q", holding(&json!({"Principal": {"AWS": ACCOUNT}}))).await;
        let statement = json!({"Effect": "Allow", "Action": "sqs:*", "Principal": {"AWS": format!("arn:aws:iam::{ACCOUNT}:root")}});
        assert_eq!(
            policy(&queue).await,
            Some(json!({"Version": "2008-10-17", "Statement": [statement]}))
        );
    }

    async fn creating_again_ignores_the_sid_and_keeps_the_stored_one(sqs: Sqs) {
        let queue = sqs.queue_with("q", holding(&json!({"Sid": "first", "Action": "sqs:*"}))).await;
        sqs.queue_with("q", holding(&json!({"Sid": "second", "Action": "sqs:*"}))).await;
        assert_eq!(policy(&queue).await.unwrap()["Statement"][0]["Sid"], "first");
        let other =
            json!({"QueueName": "q", "Attributes": holding(&json!({"Action": "sqs:PurgeQueue"}))});
        assert_eq!(sqs.refused("CreateQueue", other).await.code, "QueueAlreadyExists");
    }
);
