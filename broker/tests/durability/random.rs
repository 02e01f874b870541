//! After any history, a broker started on the files behaves like the one that wrote them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::rig::{Rig, arn, redrive};

/// Each is the other's dead-letter queue: 0 and 1, 2 and 3.
const QUEUES: [&str; 4] = ["a", "b", "a.fifo", "b.fifo"];

/// What to do, to which queue, and a small number for it to use.
type Step = (u8, usize, u32);

async fn take(rig: &Rig, (kind, index, n): Step, handles: &mut Vec<(usize, Value)>) {
    let (queue, partner, fifo) = (QUEUES[index], QUEUES[index ^ 1], index >= 2);
    let handle = handles.iter().rev().filter(|(of, _)| *of == index).nth(n as usize % 3);
    let handle = handle.map(|(_, handle)| handle.clone());
    let set =
        |name: &str, value: String| ("SetQueueAttributes", json!({"Attributes": {name: value}}));
    let (action, parameters) = match kind {
        0..=9 => {
            let send = json!({
                "MessageBody": format!("{kind}-{n}"),
                "MessageGroupId": (n % 3).to_string(),
                "MessageDeduplicationId": fifo.then(|| n.to_string()),
                "DelaySeconds": (!fifo && kind == 0).then_some(n),
            });
            ("SendMessage", send)
        }
        10..=17 => {
            let receive = json!({"MaxNumberOfMessages": n % 4 + 1, "VisibilityTimeout": n % 3 * 5});
            let messages = rig.receive_with(queue, receive).await;
            return handles.extend(messages.iter().map(|it| (index, it["ReceiptHandle"].clone())));
        }
        18..=19 => ("DeleteMessage", json!({"ReceiptHandle": handle})),
        20..=21 => {
            ("ChangeMessageVisibility", json!({"ReceiptHandle": handle, "VisibilityTimeout": n}))
        }
        22..=24 => return rig.wait(n.into()),
        25..=26 => set("RedrivePolicy", redrive(partner, n % 2 + 1)),
        27 => set("DelaySeconds", n.to_string()),
        28 => set("MessageRetentionPeriod", (60 + n * 10).to_string()),
        29 => set("DeduplicationScope", ["queue", "messageGroup"][n as usize % 2].to_owned()),
        30 => ("TagQueue", json!({"Tags": {n.to_string(): "tag"}})),
        31 => {
            let start = json!({"SourceArn": arn(queue), "MaxNumberOfMessagesPerSecond": 1});
            ("StartMessageMoveTask", start)
        }
        32 if n < 8 => ("PurgeQueue", json!({})),
        33 if n < 4 => ("DeleteQueue", json!({})),
        _ => return drop(rig.try_create(queue, json!({})).await),
    };
    let _may_be_refused = rig.try_on(queue, action, parameters).await;
}

/// All that a queue shows without being changed.
async fn look(rig: &Rig) -> Vec<Value> {
    let mut seen = Vec::new();
    for queue in QUEUES {
        seen.push(rig.tasks(queue).await);
    }
    for queue in QUEUES {
        seen.push(rig.attributes(queue).await);
        seen.push(json!(rig.try_on(queue, "ListQueueTags", json!({})).await));
    }
    seen
}

/// What a queue does with old handles and ids, and every message that it can deliver.
async fn probe(rig: &Rig, index: usize, handles: &[(usize, Value)]) -> Vec<Value> {
    let queue = QUEUES[index];
    let mut seen = Vec::new();
    for (_, handle) in handles.iter().filter(|(of, _)| *of == index).step_by(3) {
        let change = json!({"ReceiptHandle": handle, "VisibilityTimeout": 0});
        seen.push(json!(rig.try_on(queue, "ChangeMessageVisibility", change).await));
    }
    let mut messages = Vec::new();
    while let taken @ [_, ..] =
        &rig.receive_with(queue, json!({"MaxNumberOfMessages": 10})).await[..]
    {
        messages.extend_from_slice(taken);
    }
    // No order is promised between groups or tenants, and none is stored.
    messages.sort_by_key(|message| message["Attributes"]["MessageGroupId"].to_string());
    seen.extend(messages);
    for id in (0..20).step_by(3) {
        let again = json!({"MessageBody": "x", "MessageGroupId": "0", "MessageDeduplicationId": id.to_string()});
        seen.push(
            rig.try_on(queue, "SendMessage", again).await.unwrap_or_default()["SequenceNumber"]
                .clone(),
        );
    }
    seen
}

#[tokio::main(flavor = "current_thread")]
async fn run(steps: Vec<Step>, probed: usize) {
    let (before, mut handles) = (Rig::new(), Vec::new());
    for queue in QUEUES {
        before.create(queue, json!({})).await;
    }
    for step in steps {
        take(&before, step, &mut handles).await;
    }
    // Looking also stores the latest receives, which alone are allowed to be lost.
    let seen = look(&before).await;
    let after = before.crashed();
    assert_eq!(look(&after).await, seen);

    // A receive that dead-letters would let the order between groups show in what comes next.
    for rig in [&before, &after] {
        let unlink = json!({"Attributes": {"RedrivePolicy": ""}});
        let _may_be_deleted = rig.try_on(QUEUES[probed], "SetQueueAttributes", unlink).await;
    }
    assert_eq!(probe(&after, probed, &handles).await, probe(&before, probed, &handles).await);
    before.wait(20);
    assert_eq!(look(&after).await, look(&before).await);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(2012),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_state_after_a_crash_equals_the_state_before_it(
        steps in prop::collection::vec((0..35u8, 0..4usize, 0..20u32), 1..200),
        probed in 0..4usize,
    ) {
        run(steps, probed);
    }
}
