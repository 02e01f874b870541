//! Calls, sends and the tools.

use std::time::Duration;

use serde_json::{Value, json};
use sqs_broker::Faults;
use sqs_rpc_client::{Client, Transport};
use sqs_rpc_server::{Context, Outcome, Server};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio::time::Instant;

#[cfg(unix)]
use crate::setup::signal;
use crate::setup::{Setup, command, finish, until};

#[tokio::test]
async fn any_json_value_comes_back_from_echo_unchanged() {
    let setup = Setup::new().await;
    let _echo = setup.echo().await;
    for json in [
        r#"{"z":"日本語 🦀","a":["\u0000\u001f\n",null,1.10,1e999]}"#,
        "[18446744073709551615,123456789012345678901234567890]",
        "-9223372036854775808",
    ] {
        let call = setup.run(&["call", "demo", "echo", json]).await;
        assert_eq!((call.code, &*call.stdout), (Some(0), json), "{}", call.stderr);
    }

    let mut call = setup.spawn(&["call", "demo", "echo", "-"]);
    call.stdin.take().unwrap().write_all("\"\u{ffff}\u{fffe}\"\n".as_bytes()).await.unwrap();
    let reply: String = serde_json::from_str(&finish(call).await.stdout).unwrap();
    assert_eq!(reply, "\u{ffff}\u{fffe}");
    assert_eq!(setup.reply_queues().await, [""; 0]);
}

#[tokio::test]
async fn the_exit_code_tells_the_kinds_of_failure_apart() {
    let setup = Setup::new().await;
    let _echo = setup.echo().await;
    let cases: [(&[&str], _, _, _); 8] = [
        (&["demo", "sleep", r#"{"ms":1, "x":2}"#], 0, r#"{"ms":1, "x":2}"#, ""),
        (&["demo", "fail", r#"{"why":1}"#], 1, r#"{"why":1}"#, "returned an error"),
        (&["demo", "echo", "{oops"], 2, "", "not JSON"),
        (&["no spaces", "echo"], 2, "", "neither a queue URL nor a queue name"),
        (&["absent", "echo"], 3, "", "absent does not exist"),
        (&["demo", "ehco"], 3, "", "there are: echo, fail, sleep"),
        (&["demo", "sleep", "{}"], 3, "", "expected whole milliseconds"),
        (&["demo", "sleep", r#"{"ms":9000}"#, "--timeout", "500ms"], 3, "", "may have run"),
    ];
    for (args, code, stdout, complaint) in cases {
        let call = setup.run(&[&["call"], args].concat()).await;
        assert_eq!((call.code, &*call.stdout), (Some(code), stdout), "{args:?}: {}", call.stderr);
        assert!(call.stderr.contains(complaint), "{args:?}: {}", call.stderr);
        assert!(call.stderr.lines().count() <= 1, "{args:?}: {}", call.stderr);
    }
    assert_eq!(setup.reply_queues().await, [""; 0]);
}

#[tokio::test]
async fn headers_key_and_group_reach_the_handler_of_a_call_and_of_a_send() {
    let setup = Setup::new().await;
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let note = move |body, context: Context| {
        tell.send(context).unwrap();
        async { Ok(body) }
    };
    let server = Server::builder(setup.broker.transport(), "demo")
        .create_queue()
        .fallback(note)
        .idempotent_fallback();
    tokio::spawn(server.build().await.unwrap().run(std::future::pending::<()>()));

    let flags =
        ["--metadata", "a=b=ü c", "--metadata=e=", "--idempotency-key", "k", "--group", "g"];
    for command in ["call", "send"] {
        let run = setup.run(&[&[command, "demo", "any", "\u{feff}7"], &flags[..]].concat()).await;
        let context = told.recv().await.unwrap();
        let printed = if command == "call" { "7" } else { context.correlation_id().unwrap() };
        assert_eq!((run.code, &*run.stdout), (Some(0), printed), "{}", run.stderr);
        assert_eq!(
            json!(context.metadata()),
            json!({"a": "b=ü c", "e": "", "idempotency-key": "k"})
        );
        assert_eq!((context.group(), context.deadline().is_some()), (Some("g"), command == "call"));
    }
    let misuse = setup.run(&["send", "demo", "any", "--metadata", "token"]).await;
    assert!(misuse.code == Some(2) && misuse.stderr.contains("tenant=acme"), "{}", misuse.stderr);
    let silent = setup.run(&["describe", "demo"]).await;
    assert!(silent.code == Some(3) && silent.stderr.contains("describe()"), "{}", silent.stderr);
}

#[tokio::test]
async fn echo_describes_itself_and_retry_gets_past_a_server_that_lacks_it() {
    let setup = Setup::new().await;
    let _echo = setup.echo().await;
    let description: Value = setup.run(&["describe", "demo"]).await.stdout.parse().unwrap();
    assert_eq!(
        description,
        json!({"methods": [{"name": "echo"}, {"name": "fail"}, {"name": "sleep"}, {"name": "spin"}]})
    );

    let old =
        Server::builder(setup.broker.transport(), "demo").route_raw("old", async |it, _| Ok(it));
    let old = old.max_concurrency(4).build().await.unwrap();
    let monitor = old.monitor();
    tokio::spawn(old.run(std::future::pending::<()>()));
    let bench =
        setup.run(&["bench", "demo", "--calls", "50", "--concurrency", "25", "--retry"]).await;
    assert_eq!((bench.code, &*bench.stderr), (Some(0), ""));
    assert!(monitor.count(Outcome::Answered) > 0);
    for _ in 0..3 {
        assert_eq!(setup.run(&["call", "demo", "old", "1", "--retry"]).await.stdout, "1");
    }
}

#[tokio::test]
async fn a_wrong_endpoint_is_told_with_what_to_do() {
    let setup = Setup::new().await;
    let url = setup.listener.url();
    for (endpoint, code, advice) in [
        (url.replace("http://", ""), 2, "AWS_ENDPOINT_URL: expected a URL that starts with"),
        (url.replace("http://", "https://"), 3, "check that the endpoint is right"),
        (format!("{url}/console/"), 3, "check that the endpoint is SQS"),
    ] {
        let call = command(&["call", "demo", "echo"]).env("AWS_ENDPOINT_URL", endpoint).spawn();
        let call = finish(call.unwrap()).await;
        assert!(call.code == Some(code) && call.stderr.contains(advice), "{}", call.stderr);
    }
}

#[tokio::test]
async fn bench_reports_checked_calls_as_json() {
    let setup = Setup::new().await;
    let _echo = setup.echo().await;
    let bench = setup.run(&["bench", "demo", "--calls", "1000", "--json"]).await;
    assert_eq!((bench.code, &*bench.stderr), (Some(0), ""));
    let report: Value = serde_json::from_str(&bench.stdout).unwrap();
    assert_eq!((report["calls"].as_u64(), report["errors"].as_u64()), (Some(1000), Some(0)));
    for figure in ["calls_per_second", "p50_ms", "p99_ms", "sqs_requests"] {
        assert!(report[figure].as_f64().unwrap() > 0.0, "{report}");
    }
}

#[tokio::test]
async fn bench_gives_up_when_nobody_serves() {
    let setup = Setup::new().await;
    let none = Default::default();
    setup.broker.transport().create_queue("idle", &none, &none).await.unwrap();
    let bench = setup.run(&["bench", "idle", "--concurrency", "2", "--timeout", "100ms"]).await;
    assert_eq!(bench.code, Some(3));
    assert!(bench.stderr.contains("2 of 2 calls failed"), "{}", bench.stderr);
}

#[tokio::test]
async fn sweep_deletes_a_dead_queue_unless_it_is_a_dry_run() {
    let setup = Setup::new().await;
    let tags = [
        ("__IdleQueueRetentionPeriodSeconds", "300"),
        ("__AmazonSQSIdleQueueDeletingClient.LastHeartbeatTimestamp", "1000"),
    ];
    let tags = tags.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let sqs = setup.broker.transport();
    sqs.create_queue("rpc-reply-dead", &Default::default(), &tags).await.unwrap();

    assert!(setup.run(&["sweep", "--dry-run"]).await.stdout.ends_with("/rpc-reply-dead"));
    assert_eq!(setup.reply_queues().await.len(), 1);
    assert!(setup.run(&["sweep"]).await.stdout.ends_with("/rpc-reply-dead"));
    assert_eq!(setup.reply_queues().await, [""; 0]);
}

#[tokio::test]
async fn doctor_passes_a_provisioned_queue_and_says_how_to_fix_others() {
    let setup = Setup::new().await;
    drop(setup.echo().await);
    assert_eq!(setup.run(&["doctor", "demo"]).await.code, Some(0));
    let codes = async |queue| {
        let doctor = setup.run(&["doctor", queue, "--json"]).await;
        assert_eq!(doctor.code, Some(1), "{}", doctor.stderr);
        let report: Value = serde_json::from_str(&doctor.stdout).unwrap();
        let findings = report["findings"].as_array().unwrap().iter();
        findings.map(|it| it["code"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let ask = async |action, parameters| setup.broker.request(action, parameters).await.unwrap();

    ask("CreateQueue", json!({"QueueName": "bare"})).await;
    assert_eq!(codes("bare").await, "short-polling no-dead-letter-queue");
    assert!(setup.run(&["doctor", "bare"]).await.stdout.contains("fix: Set ReceiveMessageWait"));

    let target = "arn:aws:sqs:us-east-1:000000000000:bare";
    let policy = json!({"deadLetterTargetArn": target, "maxReceiveCount": 3}).to_string();
    let change = json!({"QueueUrl": "demo", "Attributes": {"RedrivePolicy": policy}});
    ask("SetQueueAttributes", change).await;
    assert_eq!(codes("demo").await, "low-max-receive-count short-dead-letter-retention");
    ask("DeleteQueue", json!({"QueueUrl": "bare"})).await;
    assert_eq!(codes("demo").await, "low-max-receive-count dead-letter-queue-missing");
    assert_eq!(setup.run(&["doctor", "bare"]).await.code, Some(3));
}

#[tokio::test]
async fn completions_name_the_commands() {
    let script = Setup::new().await.run(&["completions", "bash"]).await.stdout;
    assert!(script.contains("doctor") && script.contains("--endpoint-url"));
}

#[tokio::test]
async fn a_call_whose_server_is_killed_is_answered_by_another() {
    let setup = Setup::new().await;
    let mut first = setup.echo().await;
    let call = setup.spawn(&["call", "demo", "sleep", r#"{"ms":3000}"#]);
    setup.until_a_request_is_taken().await;
    first.kill().await.unwrap();
    assert_eq!(setup.depth().await, [0, 1]);

    let _second = setup.echo().await;
    assert_eq!(finish(call).await.stdout, r#"{"ms":3000}"#);
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_finishes_what_runs_and_leaves_the_rest_to_the_next_server() {
    let setup = Setup::new().await;
    let first = setup.echo().await;
    let client = Client::connect(setup.broker.transport()).await.unwrap();
    let demo = client.service("demo").await.unwrap();
    // More than the server takes at once.
    let calls: JoinSet<_> =
        (0..1000).map(|_| demo.call_raw("sleep", r#"{"ms":1500}"#).into_future()).collect();
    // More than its first polls bring, which it would release if the signal came before they did.
    until(async || setup.depth().await[1] > 100).await;

    signal(&first, "TERM").await;
    assert_eq!(finish(first).await.code, Some(0));
    let depth = setup.depth().await;
    assert!(matches!(depth, [1..1000, 0]), "{depth:?}");

    let _second = setup.echo().await;
    assert!(calls.join_all().await.iter().all(Result::is_ok));
    assert_eq!(client.stats().orphans, 0, "no request was answered twice");
}

#[tokio::test]
async fn deleting_the_reply_queue_fails_a_waiting_call_at_once_and_not_the_next() {
    let setup = Setup::new().await;
    let _echo = setup.echo().await;
    let call = setup.spawn(&["call", "demo", "sleep", r#"{"ms":900000}"#, "--timeout=1h"]);
    setup.until_a_request_is_taken().await;
    setup.broker.transport().delete_queue(&setup.reply_queues().await[0]).await.unwrap();

    let complaint = finish(call).await.stderr;
    assert!(complaint.contains("reply queue vanished (the handler may have run)"), "{complaint}");
    assert_eq!(setup.run(&["call", "demo", "echo", "1"]).await.stdout, "1");
}

#[tokio::test]
async fn a_frozen_broker_holds_a_call_little_longer_than_its_timeout() {
    let setup = Setup::new().await;
    let echo = setup.echo().await;
    let args = ["call", "demo", "sleep", r#"{"ms":9000}"#, "--timeout=2s"];
    let call = setup.spawn(&args);
    setup.until_a_request_is_taken().await;
    drop(echo);
    setup.freeze();
    let (frozen_at, call) = (Instant::now(), finish(call).await);
    assert!(call.code == Some(3) && call.stderr.contains("may have run"), "{}", call.stderr);
    assert!(frozen_at.elapsed() < Duration::from_millis(4500), "{:?}", frozen_at.elapsed());

    let (call, asked_at) = setup.spawn_until_it_asks(&args).await;
    let call = finish(call).await;
    assert!(call.code == Some(3) && call.stderr.contains("nothing was sent"), "{}", call.stderr);
    assert!(asked_at.elapsed() < Duration::from_millis(4500), "{:?}", asked_at.elapsed());
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_ends_a_start_up_that_hangs() {
    let setup = Setup::new().await;
    setup.freeze();
    for args in [&["call", "demo", "echo"][..], &["bench", "demo"], &["echo", "demo"]] {
        let (child, asked_at) = setup.spawn_until_it_asks(args).await;
        signal(&child, "INT").await;
        let ended = finish(child).await;
        assert!(ended.stderr.contains("interrupted"), "{args:?}: {}", ended.stderr);
        assert!(asked_at.elapsed() < Duration::from_secs(4), "{args:?}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn like_aws_an_interrupted_start_up_leaves_no_queue_and_a_misspelt_queue_is_named() {
    let setup = Setup::new().await;
    setup.broker.set_faults(Faults::like_aws());
    let call = setup.spawn(&["call", "demo", "echo"]);
    until(async || !setup.reply_queues().await.is_empty()).await;
    signal(&call, "TERM").await;
    assert_eq!(finish(call).await.stderr, "error: interrupted; nothing was sent");

    let misspelt = setup.run(&["call", "dmeo", "echo", "--timeout=2s"]).await.stderr;
    assert!(misspelt.contains("dmeo does not exist"), "{misspelt}");
    assert_eq!(setup.reply_queues().await, [""; 0]);
}
