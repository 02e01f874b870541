//! Streams, large payloads, idempotency and jobs, between processes that are killed.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use sqs_broker::{Broker, Clock};
use sqs_rpc_client::Client;
use sqs_rpc_client::store::{FolderStore, Store};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::setup::{PATIENCE, Setup, command, finish, until};

/// Starts a stream, and waits for its first item.
async fn stream(setup: &Setup, args: &[&str]) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut call = setup.spawn(&[&["call", "demo", "count", "--stream"], args].concat());
    let mut lines = BufReader::new(call.stdout.take().unwrap()).lines();
    assert_eq!(timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap(), "1");
    (call, lines)
}

#[tokio::test]
async fn a_stream_is_printed_an_item_a_line_and_restarts_only_if_asked_to() {
    let setup = Setup::new().await;
    let mut first = setup.echo_with(&["--control"]).await;
    let (strict, _lines) = stream(&setup, &[r#"{"to":9,"every_ms":1000}"#]).await;
    let (call, mut lines) = stream(&setup, &[r#"{"to":3,"every_ms":1000}"#, "--restartable"]).await;
    first.kill().await.unwrap();
    let _second = setup.echo_with(&["--control"]).await;
    let (finished, mut rest) = (finish(call).await, String::new());
    while let Some(line) = lines.next_line().await.unwrap() {
        rest += &line;
    }
    assert!(
        rest.ends_with("1233") && finished.stderr.contains("restarted"),
        "{rest} {}",
        finished.stderr
    );
    assert_eq!((finished.code, finish(strict).await.code), (Some(0), Some(3)));
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_cancels_a_stream_even_if_nobody_reads_its_output() {
    let setup = Setup::new().await;
    let _echo = setup.echo_with(&["--control"]).await;
    let (call, _lines) = stream(&setup, &[r#"{"to":9999999}"#]).await;
    // Until the pipe is full, and so the stream stands still.
    let mut requests = 0;
    while std::mem::replace(&mut requests, setup.broker.request_count()) + 3 < requests {
        tokio::time::sleep(PATIENCE / 60).await;
    }
    crate::setup::signal(&call, "INT").await;
    assert_eq!(finish(call).await.code, Some(3));
    timeout(PATIENCE / 6, until(async || setup.depth().await == [0, 0])).await.unwrap();
}

#[tokio::test]
async fn fifty_megabytes_go_there_and_back_and_leave_the_store_empty() {
    let (setup, folder) = (Setup::new().await, tempfile::tempdir().unwrap());
    let store = format!("--store={}", folder.path().display());
    let _echo = setup.echo_with(&[&store]).await;
    let mut call = setup.spawn(&["call", "demo", "echo", "-", &store]);
    let body = format!("\"{}\"", "0123456789".repeat(5_000_000));
    call.stdin.take().unwrap().write_all(body.as_bytes()).await.unwrap();
    let finished = finish(call).await;
    assert!(finished.stdout == body, "{}", finished.stderr);
    until(async || FolderStore::new(folder.path()).list("").await.unwrap().is_empty()).await;
}

#[tokio::test]
async fn a_hundred_calls_with_one_key_run_on_one_of_three_servers_and_on_one_more_if_that_is_killed()
 {
    let (setup, folder) = (Setup::new().await, tempfile::tempdir().unwrap());
    let store = format!("--store={}", folder.path().display());
    let (mut servers, (claimed, mut claims)) = (Vec::new(), mpsc::unbounded_channel());
    for number in 0..3 {
        servers.push(setup.echo_with(&[&store]).await);
        let (mut log, claimed) =
            (BufReader::new(servers[number].stderr.take().unwrap()).lines(), claimed.clone());
        tokio::spawn(async move {
            while let Ok(Some(_)) = log.next_line().await {
                claimed.send(number).unwrap();
            }
        });
    }
    let demo = Client::builder(setup.broker.transport()).timeout(PATIENCE).connect().await.unwrap();
    let (demo, body) = (demo.service("demo").await.unwrap(), r#"{"ms":3000}"#);
    for (key, kills) in [("calm", false), ("killed", true)] {
        let calls: JoinSet<_> = (0..100)
            .map(|_| demo.call_raw("sleep", body).idempotency_key(key).into_future())
            .collect();
        let first = timeout(PATIENCE, claims.recv()).await.unwrap().unwrap();
        if kills {
            servers[first].kill().await.unwrap();
            assert_ne!(timeout(PATIENCE, claims.recv()).await.unwrap(), Some(first));
        }
        assert!(calls.join_all().await.into_iter().all(|result| result.unwrap() == body));
        assert!(claims.is_empty());
    }
}

#[tokio::test]
async fn a_job_is_followed_by_other_processes_than_its_starter() {
    let (setup, folder) = (Setup::new().await, tempfile::tempdir().unwrap());
    let store = format!("--store={}", folder.path().display());
    let _echo = setup.echo_with(&[&store, "--control"]).await;
    let job = async |args: &[&str]| setup.run(&[&["job"], args, &[&store]].concat()).await;

    let mut starter = setup.spawn(&["job", "start", "demo", "sleep", r#"{"ms":1000}"#, &store]);
    let id =
        BufReader::new(starter.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    starter.kill().await.unwrap();
    let waited = job(&["wait", "demo", &id]).await;
    assert_eq!((waited.code, &*waited.stdout), (Some(0), r#"{"ms":1000}"#));
    let failed = job(&["wait", "demo", &job(&["start", "demo", "fail", "7"]).await.stdout]).await;
    assert_eq!((failed.code, &*failed.stdout), (Some(1), "7"));

    let id = job(&["start", "demo", "count", r#"{"to":9999,"every_ms":100}"#]).await.stdout;
    until(async || !job(&["status", "demo", &id]).await.stdout.contains("null")).await;
    assert!(
        job(&["cancel", "demo", &id]).await.stdout.starts_with(r#"{"state":"running","progress":"#)
    );
    let cancelled = job(&["wait", "demo", &id]).await;
    assert!(cancelled.code == Some(3) && cancelled.stderr.contains("cancelled"));
    assert_eq!(setup.run(&["job", "status", "demo", &id]).await.code, Some(2));
    assert_eq!(
        setup.run(&["sweep", &store]).await.stderr,
        "deleted 0, kept 1\ndeleted 0 from the store"
    );
}

#[tokio::test]
async fn keys_owners_and_groups_are_kept_or_refused() {
    let (setup, folder) = (Setup::new().await, tempfile::tempdir().unwrap());
    let _echo = setup.echo_with(&[]).await;
    assert_eq!(setup.run(&["call", "demo", "spin", r#"{"ms":1}"#]).await.stdout, r#"{"ms":1}"#);
    let keyed = setup.run(&["call", "demo", "echo", "--idempotency-key=k"]).await;
    assert!(keyed.code == Some(3) && keyed.stderr.contains("store"), "{}", keyed.stderr);
    let ungrouped = setup.run(&["send", "demo.fifo", "echo"]).await;
    assert!(ungrouped.code == Some(2) && ungrouped.stderr.contains("--unordered"));

    let _fifo = setup.spawn(&["echo", "demo.fifo"]);
    until(async || setup.run(&["describe", "demo.fifo"]).await.stdout.contains("spin")).await;

    let store = format!("--store={}", folder.path().display());
    let start = async |owner| {
        setup
            .run(&["job", "start", "demo", "echo", "--idempotency-key=k", owner, &store])
            .await
            .stdout
    };
    let id = start("--owner=a").await;
    assert!(id == start("--owner=a").await && id != start("--owner=b").await);
}

/// The one message of `demo`, once the broker's clock has moved on by a hop.
async fn next_hop(setup: &Setup, clock: &Clock) -> Value {
    clock.advance(Duration::from_mins(15));
    let all = json!(["All"]);
    let receive = json!({"QueueUrl": "demo", "AttributeNames": all, "MessageAttributeNames": all});
    let message =
        setup.broker.request("ReceiveMessage", receive).await.unwrap()["Messages"][0].take();
    let delete = json!({"QueueUrl": "demo", "ReceiptHandle": message["ReceiptHandle"]});
    setup.broker.request("DeleteMessage", delete).await.unwrap();
    message
}

#[tokio::test]
async fn a_delay_goes_by_the_queues_clock_and_leaves_lambdas_trace_behind() {
    // 2001-09-09T01:46:40Z
    let clock = Clock::manual_at(UNIX_EPOCH + Duration::from_secs(1_000_000_000));
    let broker = Broker::builder().clock(clock.clone()).build();
    let setup = Setup { listener: broker.listen("127.0.0.1:0").await.unwrap(), broker };
    let created = setup.broker.request("CreateQueue", json!({"QueueName": "demo"})).await.unwrap();
    let (url, folder) = (created["QueueUrl"].as_str().unwrap(), tempfile::tempdir().unwrap());
    let run = async |args: &[&str]| {
        let mut command = command(args);
        command
            .args([url, "echo", "--endpoint-url", setup.listener.url(), "--store"])
            .arg(folder.path());
        command.env("AWS_LAMBDA_FUNCTION_NAME", "f");
        command.env("_X_AMZN_TRACE_ID", "Root=1-5759e988-bd862e3fe1be46a994272793;Lineage=9:a:9");
        finish(command.spawn().unwrap()).await
    };
    for (args, due) in [
        (&["send", "--delay=2h"][..], Some(1_000_007_201_000_u64)),
        (&["job", "start", "--at=2001-09-10T03:46:40+02:00"], Some(1_000_086_400_000)),
        (&["send", "--delay=10m"], None),
    ] {
        let finished = run(args).await;
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        let message = next_hop(&setup, &clock).await;
        let options = message["MessageAttributes"]["Options"]["StringValue"].as_str();
        let options: Value = serde_json::from_str(options.unwrap_or("null")).unwrap();
        assert_eq!(options["due"].as_u64().map(|it| it / 1000), due.map(|it| it / 1000));
        assert_eq!(message["Attributes"]["AWSTraceHeader"].is_string(), due.is_none());
    }
    let no_zone = run(&["send", "--at=2030-01-31T09:00:00"]).await;
    assert!(no_zone.code == Some(2) && no_zone.stderr.contains("a zone"), "{}", no_zone.stderr);
}
