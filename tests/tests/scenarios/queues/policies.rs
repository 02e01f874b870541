//! The IAM policies of `docs/aws.md` allow all that each role does, and nothing else.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use sqs_rpc_client::{Client, ClientBuilder, Sweeper, Transport, TransportError, to_json};
use sqs_rpc_server::{Limits, Server, ServerBuilder, review_queue};
use sqs_rpc_tests::{Faulty, Operation};
use tokio::time::{sleep, timeout};

use crate::long_work::fixture::{Counter, count};
use crate::world::{Job, Trouble, World, echo, secs, start, work};

const PAGE: &str = include_str!("../../../../docs/aws.md");
const QUEUE: &str = "pricing";
const PREFIX: &str = "rpc-reply-checkout-";

/// Actions, each with the name or pattern of its queue.
type Rights = BTreeSet<(String, String)>;

/// The JSON policy that follows `introduction` on the page.
fn policy(introduction: &str) -> Rights {
    let (_, rest) = PAGE.split_once(introduction).unwrap();
    let json = rest.split("```").nth(1).unwrap().trim_start_matches("json");
    let mut rights = Rights::new();
    for statement in serde_json::from_str::<Value>(json).unwrap()["Statement"].as_array().unwrap() {
        let queue = statement["Resource"].as_str().unwrap().rsplit(':').next().unwrap();
        for action in statement["Action"].as_array().unwrap() {
            rights.insert((action.as_str().unwrap().replace("sqs:", ""), queue.to_owned()));
        }
    }
    rights
}

/// `rights`, with the changes of each row of the page's table whose first cell has `case`.
fn changed(mut rights: Rights, case: &str) -> Rights {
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

/// What IAM asks for. A batch needs the right of the single action.
fn actions(operation: Operation, queue: &str) -> &'static [&'static str] {
    match operation {
        Operation::Send => &["SendMessage"],
        Operation::Receive => &["ReceiveMessage"],
        Operation::Delete => &["DeleteMessage"],
        Operation::ChangeVisibility => &["ChangeMessageVisibility"],
        Operation::Tag => &["TagQueue"],
        Operation::DeleteQueue => &["DeleteQueue"],
        Operation::CreateQueue if queue.starts_with("rpc-") => &["CreateQueue", "TagQueue"],
        Operation::CreateQueue => &["CreateQueue"],
        Operation::FindQueue => &["GetQueueUrl"],
        Operation::ReadAttributes => &["GetQueueAttributes"],
        Operation::ReadTags => &["ListQueueTags"],
        Operation::ListQueues => &["ListQueues"],
    }
}

/// Plays a role with only `rights`. It must use each, and be denied nothing but what it can spare.
async fn check(world: &World, rights: Rights, role: impl AsyncFnOnce(Faulty)) {
    let (sqs, asked) = (world.sqs(), Arc::new(Mutex::new(Rights::new())));
    sqs.guard({
        let (asked, rights) = (asked.clone(), rights.clone());
        move |operation, queue| {
            actions(operation, queue).iter().try_for_each(|&action| {
                let covers = |pattern: &str| match pattern.strip_suffix('*') {
                    Some(start) => queue.starts_with(start),
                    None => queue == pattern,
                };
                let granted = rights.iter().find(|(it, pattern)| it == action && covers(pattern));
                let right =
                    granted.cloned().unwrap_or_else(|| (action.to_owned(), queue.to_owned()));
                let is_allowed = rights.contains(&right);
                // A server only tries to read its queue's settings.
                if is_allowed || operation != Operation::ReadAttributes {
                    asked.lock().insert(right);
                }
                is_allowed.then_some(()).ok_or(TransportError::from_sqs(
                    "AccessDenied",
                    action,
                    true,
                ))
            })
        }
    });
    role(sqs).await;
    assert_eq!(*asked.lock(), rights);
}

/// The life of a client, long enough for heartbeats.
async fn call(builder: ClientBuilder, queue: &str, also: impl AsyncFnOnce(&Client)) {
    let client = builder.connect().await.unwrap();
    let service = client.service(queue).await.unwrap();
    let mut mailbox = client.virtual_queue("results").unwrap();
    for n in 0..200 {
        service.send(echo(n)).reply_to(mailbox.address()).await.unwrap();
    }
    service.call(Job::Sleep(secs(100))).timeout(secs(200)).await.unwrap();
    service.call(Job::Fail(Trouble::Passing)).await.unwrap_err();
    mailbox.receive().await.unwrap();
    also(&client).await;
    client.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_callers_policy_is_exact() {
    let world = World::in_process();
    let _serving = start(world.server_on(world.sqs(), QUEUE)).await;
    let url = world.sqs().queue_url(QUEUE).await.unwrap();
    let mine = world.create_queue("rpc-reply-checkout-mine").await;
    let builder = |sqs| Client::builder(sqs).reply_queue_prefix(PREFIX);
    let rights = |case| changed(policy("For a caller"), case);
    let no_more = async |_: &Client| ();

    let caller = policy("For a caller");
    check(&world, caller, async |sqs| call(builder(sqs), QUEUE, no_more).await).await;
    check(&world, rights("by URL"), async |sqs| call(builder(sqs), &url, no_more).await).await;
    check(&world, rights("`existing_reply_queue`"), async |sqs| {
        call(Client::builder(sqs).existing_reply_queue("rpc-reply-checkout-mine"), QUEUE, no_more)
            .await;
    })
    .await;
    check(&world, rights("cancels or streams"), async |sqs| {
        let _serving =
            start(Arc::<Counter>::default().route(Server::builder(world.sqs(), QUEUE).route(work)))
                .await;
        let stream = async |client: &Client| {
            let service = client.service(QUEUE).await.unwrap();
            while service.stream(count(9, secs(1))).await.is_err() {}
        };
        call(builder(sqs), QUEUE, stream).await;
    })
    .await;
    check(&world, rights("`send_to`"), async |sqs| {
        let send =
            async |client: &Client| drop(client.send_to(&format!("{mine}#a"), "m").await.unwrap());
        call(builder(sqs), QUEUE, send).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_servers_policy_is_exact() {
    let world = World::in_process();
    let serve = async |server: ServerBuilder| {
        let serving = start(server.route(work)).await;
        call(Client::builder(world.sqs()), QUEUE, async |_| ()).await;
        serving.stop().await;
    };
    let rights = |case| changed(policy("For its server"), case);

    let creating = async |sqs| serve(Server::builder(sqs, QUEUE).create_queue()).await;
    check(&world, rights("`create_queue()`"), creating).await;
    let by_name = async |sqs| serve(Server::builder(sqs, QUEUE)).await;
    check(&world, policy("For its server"), by_name).await;
    check(&world, rights("checks its dead-letter queue"), by_name).await;
    check(&world, rights("no start-up warnings"), by_name).await;
    check(&world, rights("`dead_letter_failures()`"), async |sqs| {
        world.post(QUEUE, "not a job", &[("Method", "job")]).await;
        serve(Server::builder(sqs, QUEUE).dead_letter_failures()).await;
    })
    .await;
    check(&world, rights("Temporary Queue Client"), async |sqs| {
        let theirs = world.create_queue("__RequesterClientQueues__1").await;
        world.post(QUEUE, "1", &[("ResponseQueueUrl", &theirs)]).await;
        by_name(sqs).await;
    })
    .await;
    check(&world, rights("`cancellable()`"), async |sqs| {
        world.create_queue("rpc-control-another").await;
        let serving = start(Server::builder(sqs, QUEUE).cancellable().route(work)).await;
        let drop_a_call = async |client: &Client| {
            let call = client.service(QUEUE).await.unwrap().call(Job::Sleep(secs(9)));
            timeout(secs(2), call).await.unwrap_err();
            sleep(secs(1)).await;
        };
        call(Client::builder(world.sqs()), QUEUE, drop_a_call).await;
        serving.stop().await;
    })
    .await;
    check(&world, rights("`Limits`"), async |sqs| {
        for _ in 0..12 {
            world.post(QUEUE, &to_json(&Job::Sleep(secs(2))).unwrap(), &[("Method", "job")]).await;
        }
        for _ in 0..8 {
            let server =
                Server::builder(sqs.clone(), QUEUE).route_with(work, Limits::concurrency(1));
            let serving = start(server).await;
            sleep(secs(1)).await;
            serving.stop().await;
        }
        by_name(sqs).await;
    })
    .await;
    check(&world, rights("delayed for over"), async |sqs| {
        let client = Client::connect(world.sqs()).await.unwrap();
        client.service(QUEUE).await.unwrap().send(echo(1)).delay(secs(901)).await.unwrap();
        by_name(sqs).await;
    })
    .await;
    let url = world.sqs().queue_url(QUEUE).await.unwrap();
    check(&world, rights("by URL"), async |sqs| serve(Server::builder(sqs, url)).await).await;
}

#[tokio::test(start_paused = true)]
async fn the_policies_of_the_tools_are_exact() {
    let world = World::in_process();
    start(world.server_on(world.sqs(), QUEUE).cancellable()).await.crash().await;
    drop(Client::connect(world.sqs()).await.unwrap());
    sleep(secs(400)).await;

    check(&world, changed(Rights::new(), "`sweep`"), async |sqs| {
        assert_eq!(Sweeper::new(sqs).sweep().await.unwrap().swept.len(), 2);
    })
    .await;
    check(&world, changed(Rights::new(), "`doctor`"), async |sqs| {
        assert_eq!(review_queue(sqs, QUEUE).await.unwrap(), []);
    })
    .await;
}

#[test]
fn a_callers_policy_lets_it_read_no_other_callers_replies() {
    let reads = policy("For a caller").into_iter().filter(|(action, _)| action == "ReceiveMessage");
    assert!(reads.map(|(_, queue)| queue).eq([format!("{PREFIX}*")]));
}
