//! Behind a proxy, in Kubernetes and Compose, and backed up.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::process::{Running, command, read_to_close, refusal};

const HOST: &str = "Host: localhost:1\r\n";

#[tokio::test]
async fn all_is_served_under_the_public_urls_path_and_without_it() {
    for (public, shown) in
        [("https://corp.test/a/b/", "https://corp.test"), ("http://*/a/b", "http://localhost:1")]
    {
        let broker = Running::start(command(&["--public-url", public])).await;
        for prefix in ["/a/b", ""] {
            let get =
                async |path: &str| broker.raw(&format!("GET {prefix}{path}"), HOST, b"").await;
            let created = get("/?Action=CreateQueue&QueueName=q").await;
            assert!(created.contains(&format!(">{shown}/a/b/000000000000/q<")), "{created}");
            assert!(
                get("/000000000000/q?Action=SendMessage&MessageBody=m").await.contains("MessageId")
            );
            assert!(get("/health").await.ends_with("ok\n"));
            assert!(
                get("/_localstack/health").await.contains(r#"{"services": {"sqs": "running"}"#)
            );
            if cfg!(feature = "console") {
                assert!(get("/console/").await.contains("<main>"));
                let home = broker
                    .raw(&format!("GET {prefix}/"), &format!("{HOST}Accept: text/html\r\n"), b"")
                    .await;
                assert!(home.contains("location: /a/b/console/\r\n"), "{home}");
            }
        }
    }
}

#[tokio::test]
async fn the_variable_that_kubernetes_sets_for_a_service_is_no_port() {
    let mut command = command(&["--config=/dev/stdin"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "port = 0").unwrap();
    command.env("SQS_BROKER_PORT", "tcp://10.0.0.1:9324").stdin(file.reopen().unwrap());
    assert!(Running::start(command).await.raw("GET /health", HOST, b"").await.ends_with("ok\n"));
}

#[tokio::test]
async fn a_client_that_writes_its_whole_upload_first_reads_the_refusal() {
    let broker = Running::start(command(&[])).await;
    let mut stream = TcpStream::connect(&broker.address).await.unwrap();
    let head = format!("POST / HTTP/1.1\r\n{HOST}Content-Length: {}\r\n\r\n", 30 << 20);
    stream.write_all(head.as_bytes()).await.unwrap();
    stream.write_all(&vec![b'x'; 30 << 20]).await.unwrap();
    let answer = read_to_close(stream).await;
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("connection: close"), "{answer}");
}

#[tokio::test]
async fn a_running_broker_is_backed_up_again_and_again_for_its_user_alone() {
    let folder = TempDir::new().unwrap();
    let there = |flags: &[&str]| {
        let mut command = command(flags);
        command.current_dir(&folder);
        command
    };
    let broker = Running::start(there(&["--data-dir=data", "--auto-create"])).await;
    for _ in 0..2 {
        broker
            .connect()
            .await
            .call("SendMessage", json!({"QueueUrl": "q", "MessageBody": "m"}))
            .await;
        let done = there(&["backup", "--from=data", "--to=new/it's"]).output().await.unwrap();
        assert!(done.status.success(), "{done:?}");
    }
    let backup = folder.path().join("new/it's");
    let modes = [backup.clone(), backup.join("broker.sqlite")]
        .map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!((modes, backup.read_dir().unwrap().count()), ([0o700, 0o600], 1));

    let restored = Running::start(there(&["--data-dir=new/it's"])).await;
    assert_eq!(restored.connect().await.attributes("q").await["ApproximateNumberOfMessages"], "2");
    assert!(
        refusal(there(&["backup", "--from=data", "--to=new/it's"]))
            .await
            .contains("a broker has run on it")
    );
    assert!(
        refusal(there(&["backup", "--from=absent", "--to=other"]))
            .await
            .contains("has no broker.sqlite")
    );
}
