//! Where we depart from ElasticMQ in reading its file. `tests/clients` compares the rest.

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{Running, command, refusal};

fn with_conf(text: &str, flags: &[&str]) -> (Command, TempDir) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("application.conf"), text).unwrap();
    let mut command = command(flags);
    command.current_dir(&folder).arg("--config=application.conf");
    (command, folder)
}

#[tokio::test]
async fn each_thing_that_is_mended_or_ignored_gets_one_warning() {
    let cases = [
        ("akka.loglevel = INFO", "akka: ignored"),
        ("rest-stats { enabled = true, bind-port = 9325 }", "rest-stats: the console is"),
        ("rest-sqs.bind-prot = 1", "rest-sqs.bind-prot: ignored"),
        ("aws.accountId = 12", "it is 000000000012"),
        ("auto-create-queues.template.delay = 1s", "template: ignored"),
        (
            "messages-storage { enabled = true, uri = \"jdbc:h2:mem:x\", password = hush }",
            "in memory",
        ),
        ("queues.a.visibility = 5s", "queues.a.visibility: ignored"),
        ("queues.b.delay = 1 hour", "3600 became 900"),
        ("queues.c.contentBasedDeduplication = true", "no FIFO queue"),
        ("queues.d.copyTo = nowhere", "nowhere is not declared; nothing is copied"),
        ("queues.e.deadLettersQueue { name = e-dead, maxReceiveCount = 2 }", "e-dead is created"),
        (
            "queues.f { fifo = true, deadLettersQueue { name = a, maxReceiveCount = 1 } }",
            "reach a through a.fifo",
        ),
        (
            "queues.g { fifo = true, deadLettersQueue { name = f, maxReceiveCount = 1 } }",
            "go to f.fifo",
        ),
        (
            "queues.h.deadLettersQueue { name = f.fifo, maxReceiveCount = 1 }",
            "cannot have the FIFO queue",
        ),
        ("queues.i.moveTo = f.fifo", "f.fifo needs message groups"),
        ("queues.j.tags.version = 1.10", "read as 1.1; quote it"),
        ("queues.k.defaultVisibilityTimeout = 30", "30ms became 0s"),
        ("queues { l.fifo = true, \"l.fifo\".fifo = true }", "l.fifo is declared twice"),
        ("include \"gone.conf\"", "gone.conf: not found"),
        ("region = a-helper", "region: ignored"),
    ];
    let text = cases.map(|(line, _)| line).join("\n");
    let (mut command, _folder) =
        with_conf(&format!("include classpath(\"application.conf\")\n{text}"), &[]);
    command.env("RUST_LOG", "warn,hocon_rs=trace");
    let broker = Running::start(command).await;
    assert!(broker.address.starts_with("127.0.0.1:"));
    let mut sqs = broker.connect().await;
    assert_eq!(sqs.attributes("b").await["DelaySeconds"], "900");
    assert_eq!(
        sqs.attributes("e-dead").await["QueueArn"],
        "arn:aws:sqs:elasticmq:000000000012:e-dead"
    );

    let (_, log) = broker.stop("TERM").await;
    for (line, warning) in cases {
        assert_eq!(log.matches(warning).count(), 1, "{line}\n{log}");
    }
    let about_the_file = log.lines().filter(|line| !line.contains("open files"));
    assert_eq!(about_the_file.count(), cases.len(), "{log}");
    assert!(!log.contains("hush"));
}

#[tokio::test]
async fn a_conf_file_is_theirs_however_it_is_written_and_flags_win() {
    for (text, flags, region) in [
        ("aws.region = \"theirs\"\nqueues.q = {}", &[][..], "theirs"),
        ("\u{FEFF}aws.region = theirs\r\nqueues.q {}\r\n", &[], "theirs"),
        ("{ aws.region = theirs, queues.q {} } // the end", &[], "theirs"),
        ("aws.region = theirs\nqueues.q {}", &["--region=flag"], "flag"),
    ] {
        let (command, _folder) = with_conf(text, flags);
        let arn =
            Running::start(command).await.connect().await.attributes("q").await["QueueArn"].take();
        assert_eq!(arn, format!("arn:aws:sqs:{region}:000000000000:q"));
    }
}

#[tokio::test]
async fn a_mistake_is_told_in_the_terms_of_the_files_own_format() {
    for (text, expected) in [
        ("access-keys = [hush]", "access-keys: ElasticMQ's format has no such key"),
        ("region = 'ours'\n[[queues]]\nname = 'q'", "if it is TOML, end its name in .toml"),
        (
            "include classpath(\"application.conf\")\nqueues {\n  b { delay = = 1 }\n  c {}\n}",
            "near line 3",
        ),
        (
            "include classpath(\"application.conf\")\nqueues.a {}\naccess-keys = a",
            "access-keys: ElasticMQ's format has no such key",
        ),
        ("queues {\n  a {", "a brace or a quote is not closed"),
        ("queues.a.delay = \"1s\nqueues.b {}", "a brace or a quote is not closed"),
        ("# queues\rqueues.a {}\r", "save the file with LF or CRLF"),
        ("aws.region = ${UNSET}", "${UNSET} is neither a key nor a variable"),
        ("queues.a.delay = soon", "queues.a.delay: expected a time"),
        ("queues { a.fifo {} }", "queues.a.fifo: expected one value (a name with a dot"),
        (
            "queues.a.deadLettersQueue.name = b",
            "deadLettersQueue.maxReceiveCount: expected a count",
        ),
        ("queues { a.copyTo = b, b.copyTo = a }", "This makes a loop"),
    ] {
        let (command, _folder) = with_conf(text, &[]);
        let message = refusal(command).await;
        assert!(message.contains(expected) && message.contains("application.conf: "), "{message}");
    }
}

#[tokio::test]
async fn its_storage_becomes_a_data_folder_beside_its_files() {
    let text =
        "messages-storage { enabled = true, uri = \"jdbc:h2:file:./data/h2;MODE=x\" }\nqueues.q {}";
    let (first, folder) = with_conf(text, &[]);
    let broker = Running::start(first).await;
    broker.connect().await.call("SendMessage", json!({"QueueUrl": "q", "MessageBody": "m"})).await;
    broker.stop("TERM").await;

    let mut again = command(&["--data-dir=data/h2.sqs-broker"]);
    again.current_dir(&folder);
    let broker = Running::start(again).await;
    assert_eq!(broker.connect().await.attributes("q").await["ApproximateNumberOfMessages"], "1");
}
