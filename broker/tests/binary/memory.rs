//! What the system sees of the broker's memory.

use serde_json::json;

use crate::process::{Running, command};

/// A line of the process's status, in bytes.
fn status(broker: &Running, name: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", broker.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[tokio::test]
async fn survivors_do_not_pin_what_a_purge_has_freed() {
    const LIMIT: usize = 48 << 20;
    let limit = format!("--max-stored-bytes={LIMIT}");
    let broker = Running::start(command(&["--auto-create", "--no-cooldowns", &limit])).await;
    let mut sqs = broker.connect().await;
    sqs.call("ListQueues", json!({})).await;
    let idle = status(&broker, "VmRSS:");

    for size in [4000, 8000, 16_000] {
        let entries =
            (0..20).map(|id| json!({"Id": id.to_string(), "MessageBody": "x".repeat(size)}));
        let entries: Vec<_> = entries.collect();
        let sends = [("many", &entries[..10]), ("many", &entries[10..]), ("few", &entries[..1])];
        for (queue, entries) in sends.into_iter().cycle().take(10_000) {
            let batch = json!({"QueueUrl": queue, "Entries": entries});
            if sqs.try_call("SendMessageBatch", batch).await.unwrap().0 == 503 {
                break;
            }
        }
        sqs.call("PurgeQueue", json!({"QueueUrl": "many"})).await;
    }
    let peak = status(&broker, "VmHWM:") - idle;
    assert!((LIMIT * 9 / 10..LIMIT * 3 / 2).contains(&peak), "{peak}");

    // The allocator keeps real time. A seventh of the limit is still stored.
    let is_given_back = || status(&broker, "VmRSS:") < idle + LIMIT / 7 + LIMIT / 4;
    for _ in 0..30 {
        if !is_given_back() {
            sqs.call("ReceiveMessage", json!({"QueueUrl": "many", "WaitTimeSeconds": 1})).await;
        }
    }
    assert!(is_given_back(), "{} from {idle}", status(&broker, "VmRSS:"));
}

/// Each gives a request of about `n` parts, where 1,000 is the most that are read.
fn costly_requests(n: usize) -> Vec<(&'static str, String)> {
    let each =
        |count: usize, part: &dyn Fn(usize) -> String| (0..count).map(part).collect::<String>();
    let attribute = |name: &str, value: String| {
        ("SetQueueAttributes", json!({"QueueUrl": "q", "Attributes": {name: value}}).to_string())
    };
    let tree = format!(r#"{{"a":[{}0]}}"#, r#"{"":0},"#.repeat(800 * n));
    let arns = format!(
        r#"{{"redrivePermission":"byQueue","sourceQueueArns":[{}""]}}"#,
        r#""","#.repeat(1000 * n)
    );
    // An error that quotes these takes six characters for each.
    let text = "\x7f".repeat(4000 * n);
    let map = format!(r#"{{{}"":{{}}}}"#, r#""":{},"#.repeat(n - 1));
    let entry = format!(r#"{{"MessageAttributes":{map},"MessageSystemAttributes":{map}}}"#);
    let form = |rest: String| ("", format!("Action=SendMessageBatch&QueueUrl=q{rest}"));
    vec![
        attribute("RedrivePolicy", tree.clone()),
        attribute("Policy", tree),
        attribute("RedriveAllowPolicy", arns),
        ("SendMessage", format!(r#"{{"DelaySeconds":"{text}"}}"#)),
        ("SendMessage", format!(r#"{{"MessageAttributes":{{"a":"{text}"}}}}"#)),
        ("SendMessageBatch", format!(r#"{{"Entries":["{text}"]}}"#)),
        ("SendMessageBatch", format!(r#"{{"Entries":[{}]}}"#, [&*entry; 10].join(","))),
        form(each(2 * n, &|it| format!("&{it}.a.a.a.a.a.a.a"))),
        form(each(2 * n, &|it| format!("&Entries.{it}.Entries.1.Entries.1.a"))),
        form(each(n, &|it| {
            format!("&MessageAttribute.{it}.Name={it}&MessageAttribute.{it}.Value.a")
        })),
        form(format!("&Entries.1.DelaySeconds={text}+%41")),
    ]
}

#[tokio::test]
async fn a_request_takes_at_most_a_megabyte_and_five_times_its_size() {
    for ((action, small), (_, large)) in costly_requests(1).into_iter().zip(costly_requests(1000)) {
        let mut one_thread = command(&[]);
        one_thread.env("TOKIO_WORKER_THREADS", "1");
        let broker = Running::start(one_thread).await;
        broker.connect().await.call("CreateQueue", json!({"QueueName": "q"})).await;
        let target = format!("X-Amz-Target: AmazonSQS.{action}\r\n");
        let headers = if action.is_empty() { "" } else { &target };
        // The first brings its code into memory.
        broker.raw("POST /", headers, small.as_bytes()).await;
        // The second can still bring in more, which is not the request's to answer for.
        let peak = || status(&broker, "VmHWM:") - status(&broker, "RssFile:");
        let before = peak();
        let answer = broker.raw("POST /", headers, large.as_bytes()).await;
        let taken = peak().saturating_sub(before);
        assert!(answer.starts_with("HTTP/1.1 40"), "{large:.80}: {answer:.300}");
        let allowed = 1_000_000 + 5 * (large.len() + answer.len());
        assert!(taken <= allowed, "{large:.80} took {taken} bytes, not {allowed}");
    }
}
