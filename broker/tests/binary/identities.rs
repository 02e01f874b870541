//! `[[identities]]` in the configuration file. `tests/clients/test_identities.py` uses them with boto3.

use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{Running, command, refusal};

const ANN: &str = "[[identities]]\nname = 'ann'\naccess-key = 'ann:hush'\n";
const POLICY: &str = r#"{"Statement": {"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}}"#;

fn with_files(config: &str, policy: &[u8]) -> (Command, TempDir) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("broker.toml");
    std::fs::write(&file, config).unwrap();
    std::fs::write(folder.path().join("ann.json"), policy).unwrap();
    (command(&["--config", file.to_str().unwrap()]), folder)
}

#[tokio::test]
async fn an_identity_alone_locks_the_broker_and_its_sender_id_is_logged() {
    let config = format!("{ANN}role = true\naccount = 111122223333\npolicy = 'ann.json'");
    let (command, _folder) = with_files(&config, format!("\u{feff}{POLICY}\r\n").as_bytes());
    let broker = Running::start(command).await;
    let unsigned = broker.raw("POST /", "Host: localhost\r\n", b"Action=ListQueues").await;
    assert!(unsigned.starts_with("HTTP/1.1 403"), "{unsigned}");
    assert!(
        broker.raw("GET /metrics", "Host: localhost\r\n", b"").await.starts_with("HTTP/1.1 401")
    );
    let (_, log) = broker.stop("TERM").await;
    assert!(log.contains("the identity ann sends as AROA") && !log.contains("hush"), "{log}");
}

#[tokio::test]
async fn a_mistake_stops_start_up_with_the_file_and_the_cause() {
    let ann = |rest: &str| format!("{ANN}{rest}");
    let with_policy = ann("policy = 'ann.json'");
    let mistakes: [(String, &[u8], &str); _] = [
        (ann("policy = 'bob.json'"), b"", "bob.json: No such file"),
        (with_policy.clone(), b"{\n,}", "ann.json: it is not JSON: key must be a string at line 2"),
        (with_policy.clone(), b"{\"Id\": \"\xEB\"}", "ann.json: this is not UTF-8"),
        (
            with_policy,
            &POLICY.replace("Action", "Actions").into_bytes(),
            "ann.json: statement 1: Actions is no element",
        ),
        (ann("polcy = 'ann.json'"), b"", "identities[0].polcy: unknown field"),
        (ann("account = '123'"), b"", "identities[0].account: expected twelve digits"),
        (ann(&ANN.replace("ann", "Ann")), b"", "identity \"Ann\": declared twice"),
        (
            ann(&ANN.replace("'ann'", "'bob'")),
            b"",
            "identity \"bob\": access-key: another identity",
        ),
        (format!("access-keys = ['ann:other']\n{ANN}"), b"", "an administrator has its id"),
        (ANN.replace("ann:hush", "hush"), b"", "access-key: expected ID:SECRET"),
        (ANN.replace("'ann'", "'a n'"), b"", "a name is 1 to 64 letters"),
        (
            "[[queues]]\nname = 'a'\naccount = 111122223333\ncopy-to = 'b'".to_owned(),
            b"",
            "the broker's own account",
        ),
    ];
    for (config, policy, expected) in mistakes {
        let message = refusal(with_files(&config, policy).0).await;
        assert!(
            message.contains("broker.toml: ") && message.contains(expected),
            "{expected:?}: {message}"
        );
        assert!(!message.contains("hush"), "{message}");
    }
}
