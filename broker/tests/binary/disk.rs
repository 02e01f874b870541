//! Storage that fills up, or is taken away.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Connection, Running, command, command_after, refusal};

fn flags(folder: &Path) -> [&str; 3] {
    ["--auto-create", "--data-dir", folder.to_str().unwrap()]
}

fn message(bytes: usize) -> Value {
    json!({"QueueUrl": "jobs", "MessageBody": "x".repeat(bytes)})
}

/// Sends until a send fails, and gives how many did not, and the answer to that one.
async fn fill(sqs: &mut Connection, bytes: usize) -> (usize, Option<(u16, Value)>) {
    for sent in 0..10_000 {
        match sqs.try_call("SendMessage", message(bytes)).await {
            Some((200, _)) => {}
            other => return (sent, other),
        }
    }
    panic!("no send was refused");
}

#[tokio::test]
async fn at_the_limit_on_file_size_sends_wait_until_the_queue_is_drained_even_after_a_restart() {
    let folder = TempDir::new().unwrap();
    let start = || Running::start(command_after("ulimit -f 4000", &flags(folder.path())));
    let broker = start().await;
    let (sent, refused) = fill(&mut broker.connect().await, 10_000).await;
    let (status, answer) = refused.unwrap();
    assert!(sent > 100 && status == 503, "{sent}, {answer}");
    assert!(answer["message"].as_str().unwrap().contains("disk is full"), "{answer}");
    assert!(broker.stop("KILL").await.1.contains("nearly full"));

    let broker = start().await;
    let mut sqs = broker.connect().await;
    for _ in 0..sent {
        let received = sqs.call("ReceiveMessage", json!({"QueueUrl": "jobs"})).await;
        let handle = &received["Messages"][0]["ReceiptHandle"];
        sqs.call("DeleteMessage", json!({"QueueUrl": "jobs", "ReceiptHandle": handle})).await;
    }
    assert_eq!(sqs.attributes("jobs").await["ApproximateNumberOfMessages"], "0");
    let (again, _) = fill(&mut sqs, 10_000).await;
    assert!(again > sent * 9 / 10, "{again} after {sent}");
    assert!(broker.stop("TERM").await.0.success());
}

#[tokio::test]
async fn a_log_that_a_backup_keeps_full_is_waited_for() {
    let folder = TempDir::new().unwrap();
    let broker = Running::start(command_after("ulimit -f 1000", &flags(folder.path()))).await;
    let mut sqs = broker.connect().await;
    sqs.call("SendMessage", message(10)).await;
    let backup = rusqlite::Connection::open(folder.path().join("broker.sqlite")).unwrap();
    backup.execute_batch("BEGIN; SELECT * FROM commits").unwrap();

    let tagging = async {
        for round in 0..300 {
            sqs.call("TagQueue", json!({"QueueUrl": "jobs", "Tags": {"n": format!("{round:03}")}}))
                .await;
        }
    };
    // The writer gives up its reserve when it finds no room.
    let ending_the_backup = async {
        for _ in 0..100_000 {
            if !folder.path().join("reserve").exists() {
                return drop(backup);
            }
            broker.raw("GET /metrics", "Host: localhost\r\n", b"").await;
        }
        panic!("the log never filled");
    };
    tokio::join!(tagging, ending_the_backup);
}

#[tokio::test]
async fn storage_that_cannot_be_written_is_refused_at_the_start_with_the_cause() {
    let folder = TempDir::new().unwrap();
    let broker = Running::start(command(&flags(folder.path()))).await;
    broker.connect().await.call("SendMessage", message(1_000_000)).await;
    broker.stop("TERM").await;
    for (limit, cause) in [("ulimit -f 1", "File too large"), ("ulimit -f 500", "`ulimit -f`")] {
        let said = refusal(command_after(limit, &flags(folder.path()))).await;
        assert!(said.contains(cause), "{said}");
    }

    // Permissions would not stop root. With this version in its header, SQLite only reads a file.
    let path = folder.path().join("broker.sqlite");
    let mut file = fs::read(&path).unwrap();
    file[18] = 3;
    fs::write(path, file).unwrap();
    let said = refusal(command(&flags(folder.path()))).await;
    assert!(said.contains("it cannot be written") && said.contains("readonly"), "{said}");
}

#[tokio::test]
async fn a_broker_whose_files_are_harmed_acknowledges_nothing_more_and_exits_with_the_cause() {
    type Harm = fn(&Path);
    let remove: Harm = |path| fs::remove_file(path).unwrap();
    let halve: Harm = |path| {
        let file = File::options().write(true).open(path).unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    };
    let replace: Harm = |path| {
        fs::copy(path, path.with_extension("copy")).unwrap();
        fs::rename(path.with_extension("copy"), path).unwrap();
    };
    let overwrite: Harm = |path| {
        let mut file = File::options().write(true).open(path).unwrap();
        std::io::Write::write_all(&mut file, &[7; 100]).unwrap();
    };
    let harms: [(&str, Harm, &str); 10] = [
        ("", |folder| fs::remove_dir_all(folder).unwrap(), "was removed"),
        ("broker.sqlite", remove, "`broker.sqlite` was removed"),
        ("broker.sqlite", replace, "`broker.sqlite` was replaced"),
        ("broker.sqlite", halve, "`broker.sqlite` was cut short"),
        ("broker.sqlite", overwrite, "`broker.sqlite` was overwritten"),
        ("broker.sqlite-wal", remove, "`broker.sqlite-wal` was removed"),
        ("broker.sqlite-wal", halve, "`broker.sqlite-wal` was cut short"),
        ("broker.sqlite-shm", halve, "`broker.sqlite-shm` was cut short"),
        ("commits", remove, "`commits` was removed"),
        ("lock", remove, "`lock` was removed"),
    ];
    for ((name, harm, cause), is_idle) in harms.into_iter().zip([false, true].into_iter().cycle()) {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("data");
        let broker = Running::start(command(&flags(&folder))).await;
        let mut sqs = broker.connect().await;
        sqs.call("SendMessage", message(10)).await;
        harm(&folder.join(name));
        if !is_idle {
            assert_eq!(fill(&mut sqs, 10).await.0, 0, "{cause}");
        }
        let (status, log) = broker.exit().await;
        assert!(status.code() == Some(1) && log.contains(cause), "{cause}: {status}, {log}");
    }
}

#[tokio::test]
async fn what_was_in_a_log_that_was_removed_is_saved_at_the_exit() {
    let folder = TempDir::new().unwrap();
    let broker = Running::start(command(&flags(folder.path()))).await;
    broker.connect().await.call("SendMessage", message(10)).await;
    fs::remove_file(folder.path().join("broker.sqlite-wal")).unwrap();
    broker.exit().await;

    let again = Running::start(command(&flags(folder.path()))).await;
    assert_eq!(again.connect().await.attributes("jobs").await["ApproximateNumberOfMessages"], "1");
}
