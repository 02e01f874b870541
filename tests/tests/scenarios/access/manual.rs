//! The IAM policies that `docs/aws.md` gives.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sqs_broker::Identity;

const PAGE: &str = include_str!("../../../../docs/aws.md");
pub(super) const QUEUE: &str = "pricing";
pub(super) const PREFIX: &str = "rpc-reply-checkout-";

/// Actions, each with the name or pattern of its queue.
pub(super) type Rights = BTreeSet<(String, String)>;

/// The JSON that follows `introduction` on the page.
pub(super) fn json_after(introduction: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(introduction).unwrap();
    rest.split("```").nth(1).unwrap().trim_start_matches("json")
}

pub(super) fn policy(introduction: &str) -> Rights {
    let mut rights = Rights::new();
    let policy: Value = serde_json::from_str(json_after(introduction)).unwrap();
    for statement in policy["Statement"].as_array().unwrap() {
        let queue =
            statement["Resource"].as_str().unwrap().strip_prefix("arn:aws:sqs:REGION:ACCOUNT:");
        for action in statement["Action"].as_array().unwrap() {
            rights
                .insert((action.as_str().unwrap().replace("sqs:", ""), queue.unwrap().to_owned()));
        }
    }
    rights
}

/// `rights`, with the changes of each row of the page's table whose first cell has `case`.
pub(super) fn changed(mut rights: Rights, case: &str) -> Rights {
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2).map(str::to_owned);
    for row in PAGE.lines().map(|line| line.split('|').collect::<Vec<_>>()) {
        let ["", first, add, remove, queues, ""] = row[..] else { continue };
        for queue in quoted(queues).filter(|_| first.contains(case)) {
            rights.extend(quoted(add).map(|action| (action, queue.clone())));
            quoted(remove).for_each(|action| assert!(rights.remove(&(action, queue.clone()))));
        }
    }
    rights
}

/// A role with just these rights. `owner` says which account the queue of a right is in.
pub(super) fn role(name: &str, rights: &Rights, owner: impl Fn(&str) -> u64) -> Identity {
    let statements = rights.iter().map(|(action, queue)| {
        let resource = format!("arn:aws:sqs:us-east-1:{:012}:{queue}", owner(action));
        json!({"Effect": "Allow", "Action": format!("sqs:{action}"), "Resource": resource})
    });
    let policy = json!({"Statement": Vec::from_iter(statements)}).to_string();
    Identity::role(name).unwrap().policy(&policy).unwrap()
}
