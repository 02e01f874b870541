//! Replies that share a message.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::json;
use sqs_rpc_client::{Client, Execution, FailureKind};
use sqs_rpc_core::{OutgoingMessage, ReceiveOptions, Transport};
use sqs_rpc_server::Outcome;
use sqs_rpc_tests::{Faulty, Seen, attribute, correlation_ids};

use crate::world::{
    Job, QUEUE, Trouble, World, assert_fails, connect_as, echo, millis, secs, start, together,
    until,
};

on_any_endpoint!(a_reply_queue_too_small_for_packs_gets_its_replies_singly);

/// The messages that SQS accepts from a server that is 40 ms away.
fn accepted(sqs: &Faulty) -> Arc<Mutex<Vec<OutgoingMessage>>> {
    let messages = Arc::<Mutex<Vec<_>>>::default();
    let seen = messages.clone();
    sqs.add_latency(millis(40));
    sqs.watch(move |it| {
        if let Seen::Sent(message, _, None) = it {
            seen.lock().push(message.clone());
        }
    });
    messages
}

fn is_pack(message: &OutgoingMessage) -> bool {
    attribute(&message.attributes, "Status") == Some("pack")
}

#[tokio::test(start_paused = true)]
async fn small_replies_of_any_status_share_packs_of_up_to_64_kib() {
    let (world, text) = (World::in_process(), "\"é\\\n".repeat(100));
    let sqs = world.sqs();
    let sent = accepted(&sqs);
    let _serving = start(world.server(sqs).max_concurrency(500)).await;
    let (client, service) = world.connect().await;
    let job = |n| match n % 100 {
        0 => Job::Fail(Trouble::Lasting),
        1 => Job::Produce { bytes: 10_000 },
        _ => echo(format!("{n}{text}")),
    };
    for (n, result) in
        together((0..2000).map(|n| service.call(job(n)))).await.into_iter().enumerate()
    {
        match n % 100 {
            0 => assert_eq!(result.unwrap_err().execution(), Execution::Ran),
            1 => assert_eq!(result.unwrap().len(), 10_000),
            _ => assert_eq!(result.unwrap(), format!("{n}{text}")),
        }
    }
    until(async || {
        sent.lock().iter().map(|it| correlation_ids(&it.attributes, &it.body).len()).sum::<usize>()
            == 2000
    })
    .await;
    let sent = sent.lock();
    let largest = sent.iter().filter(|it| is_pack(it)).map(|it| it.body.len()).max().unwrap();
    assert!((60_000..=(64 << 10) - 16).contains(&largest), "{largest}");
    assert_eq!(sent.iter().filter(|it| it.body.len() == 10_002).count(), 20);
    assert!(sent.len() < 200 && client.stats().orphans == 0, "{}", sent.len());
}

#[tokio::test(start_paused = true)]
async fn no_pack_goes_to_a_caller_that_does_not_accept_one_or_to_a_virtual_or_fifo_queue() {
    let world = World::in_process();
    let sqs = world.sqs();
    let sent = accepted(&sqs);
    let serving = start(world.server(sqs.clone())).await;
    let (_client, service) = world.connect().await;
    let plain = world.create_queue("rpc-reply-plain").await;
    let is_fifo = [("FifoQueue".to_owned(), "true".to_owned())].into();
    let fifo = sqs.create_queue("rpc-reply-a.fifo", &is_fifo, &[].into()).await.unwrap();
    let mut count = 0;
    for (address, accept) in [(&plain, "control"), (&format!("{plain}#v"), "pack"), (&fifo, "pack")]
    {
        for _ in 0..20 {
            count += 1;
            let id = count.to_string();
            let attributes = [
                ("Method", "job"),
                ("CorrelationId", &id),
                ("ResponseQueueUrl", address),
                ("Accept", accept),
            ];
            world.post(service.url(), r#"{"Echo":"x"}"#, &attributes).await;
        }
    }
    serving.until(Outcome::Answered, count).await;
    assert_eq!(sent.lock().iter().filter(|it| !is_pack(it)).count(), 60);
}

async fn a_reply_queue_too_small_for_packs_gets_its_replies_singly(world: World) {
    let (sqs, refused) = (world.sqs(), Arc::new(AtomicBool::new(false)));
    sqs.add_latency(millis(40));
    sqs.watch({
        let refused = refused.clone();
        move |seen| {
            let is_refused = matches!(seen, Seen::Sent(message, _, Some(_)) if is_pack(message));
            refused.fetch_or(is_refused, Ordering::Relaxed);
        }
    });
    let _serving = start(world.server(sqs)).await;
    let small = Client::builder(world.sqs()).reply_queue_attribute("MaximumMessageSize", "1024");
    let (client, service) = connect_as(small).await;
    let texts: Vec<_> = (0..50).map(|n| format!("{n:600}")).collect();
    let replies = together(texts.iter().map(|text| service.call(echo(text)))).await;
    assert!(replies.into_iter().map(Result::unwrap).eq(texts));
    assert!(refused.load(Ordering::Relaxed) || !world.is_exact);
    client.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_bad_entry_fails_only_its_own_call() {
    let world = World::in_process();
    let queue = world.create_queue(QUEUE).await;
    let (client, service) = world.connect().await;
    let calls = together((0..5).map(|n| service.call(echo(n)).timeout(secs(5))));
    let answer = async {
        let requests = world.sqs().receive(&queue, ReceiveOptions::new(10, secs(1))).await.unwrap();
        let id = |n: usize| attribute(&requests[n].attributes, "CorrelationId").unwrap();
        let pack = json!([
            {"id": id(0), "status": "ok", "body": "\"first\"", "unknown": 1},
            {"id": id(1), "status": "ok", "body": 7},
            {"id": id(2), "status": "started", "body": "{}"},
            "no entry",
            {"id": "nobody's", "status": "ok", "body": "1"},
            {"id": id(3), "status": "teapot", "body": "{}"},
            {"id": id(4), "status": "ok", "body": "\"last\""},
        ]);
        for body in ["[cut", &pack.to_string()] {
            world.post(&client.reply_queue_url().unwrap(), body, &[("Status", "pack")]).await;
        }
    };
    let mut results = tokio::join!(calls, answer).0.into_iter();
    let mut next = || results.next().unwrap();
    assert_eq!(next().unwrap(), "first");
    assert_fails(next(), FailureKind::BadReply, Execution::MayHaveRun, "pack");
    assert_fails(next(), FailureKind::BadReply, Execution::MayHaveRun, "pack");
    assert_fails(next(), FailureKind::Internal, Execution::MayHaveRun, "");
    assert_eq!((next().unwrap(), client.stats().orphans), ("last".to_owned(), 3));
}
