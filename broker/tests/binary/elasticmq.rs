//! Where we depart from ElasticMQ in reading its file. `tests/clients` compares the rest.

use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{Running, command, command_after, refusal};

fn with_conf(text: &str, flags: &[&str]) -> (Command, TempDir) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("application.conf"), text).unwrap();
    let mut command = command(flags);
    command.current_dir(&folder).arg("--config=application.conf");
    (command, folder)
}

/// Runs in a folder of these files, with bounds that end a broker whose own bounds fail.
fn among(files: &[(&str, &str)], flags: &[&str]) -> (Command, TempDir) {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let bounds = "ulimit -c 0 && ulimit -t 20 && { ulimit -v 2000000 || true; }";
    let mut command = command_after(bounds, flags);
    command.current_dir(&folder);
    (command, folder)
}

async fn tags_of_q(command: Command) -> Value {
    let broker = Running::start(command).await;
    broker.connect().await.call("ListQueueTags", json!({"QueueUrl": "q"})).await["Tags"].take()
}

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|n| line(n, n + 1) + "\n").collect()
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
        ("queues.k.defaultVisibilityTimeout = 30", "30ms became 0s"),
        ("queues { l.fifo = true, \"l.fifo\".fifo = true }", "l.fifo is declared twice"),
        ("include \"gone.conf\"", "gone.conf: not found"),
        ("queues.m { include \"absent\" }", "absent: not found"),
        ("region = a-helper", "region: ignored"),
    ];
    let text = cases.map(|(line, _)| line).join("\n");
    let (mut command, _folder) =
        with_conf(&format!("include classpath(\"application.conf\")\n{text}"), &[]);
    command.env("RUST_LOG", "warn");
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

#[tokio::test]
async fn a_target_that_no_queue_can_be_named_is_left_out_with_a_warning() {
    let dead = |name: &str| format!("deadLettersQueue {{ name = {name:?}, maxReceiveCount = 1 }}");
    let long = "x".repeat(81);
    let names = ["app.dead", "app.dead.fifo", "a b", "zürich", "arn:aws:sqs:x:0:y", ".fifo", &long];
    let mut settings = vec![dead(""), format!("fifo = true, {}", dead(&long[..78]))];
    for name in names {
        for setting in [dead(name), format!("copyTo = {name:?}"), format!("moveTo = {name:?}")] {
            settings.extend([format!("fifo = true, {setting}"), setting]);
        }
    }
    let text = lines(settings.len(), |n, _| format!("queues.q{n} {{ {} }}", settings[n]));
    let text = format!("{text}queues.q {{ moveTo = app.audit, {} }}", dead("app.dead"));
    let (command, _folder) = with_conf(&text, &[]);
    let broker = Running::start(command).await;
    let mut sqs = broker.connect().await;
    sqs.call("SendMessage", json!({"QueueUrl": "q", "MessageBody": "m"})).await;
    let attributes = sqs.attributes("q").await;
    assert_eq!(attributes["ApproximateNumberOfMessages"], "1");
    assert_eq!(attributes["RedrivePolicy"], Value::Null);

    let (_, log) = broker.stop("TERM").await;
    assert_eq!(log.matches("ignored, since SQS allows no queue").count(), settings.len() + 2);
    assert!(log.contains("queues.q.moveTo: ") && log.contains("\"app.audit\""), "{log}");
}

#[tokio::test]
async fn properties_name_the_file_and_override_it() {
    let text = "queues.q.tags { kept = file, set = file, seen = ${queues.q.tags.set}${?x} }";
    let (mut command, _folder) = among(
        &[("custom.cfg", text), ("image.conf", "")],
        &[
            "-Dconfig.file=gone.conf",
            "-Dconfig.file=custom.cfg",
            "-Dqueues.q.tags.set=first",
            "-Dqueues.q.tags.set=last",
            "-Dqueues.q.tags.raw=a=b: // 1.10",
            "-Dqueues.q.tags.bare",
            "-Dqueues.q.tags=loses to the section",
            "-Dx=+",
        ],
    );
    command.env("SQS_BROKER_CONFIG", "image.conf").env("x", "-");
    let raw = "a=b: // 1.10";
    let expected = json!({"kept": "file", "set": "last", "seen": "last+", "raw": raw, "bare": ""});
    assert_eq!(tags_of_q(command).await, expected);
}

#[tokio::test]
async fn properties_need_no_file_and_yield_to_our_own_flags() {
    let forced = "-Dconfig.override_with_env_vars=true";
    for (flags, region) in [
        (&[][..], "elasticmq"),
        (&["--config=empty.conf", "-Daws.region=theirs"], "theirs"),
        (&["-Dconfig.url=file:a%20b.conf"], "file"),
        (&["-Dconfig.resource=application.conf"], "elasticmq"),
        (&["-Daws.region=theirs", "--region=flag"], "flag"),
        (&["-Daws.region=theirs", forced], "forced"),
    ] {
        let files = [("empty.conf", ""), ("a b.conf", "aws.region = file")];
        let (mut command, _folder) = among(&files, flags);
        command.arg("-Dqueues.q.delay=5 seconds").env("CONFIG_FORCE_aws_region", "forced");
        let found = Running::start(command).await.connect().await.attributes("q").await;
        assert_eq!(found["QueueArn"], format!("arn:aws:sqs:{region}:000000000000:q"));
        assert_eq!(found["DelaySeconds"], "5");
    }
}

#[tokio::test]
async fn what_is_meant_for_java_is_ignored_with_a_warning() {
    let java = [
        "-Dlogback.configurationFile=/opt/hush.xml",
        "-Djavax.net.ssl.keyStorePassword=hush",
        "-Dfile.encoding=UTF-8",
        "-Xmx512m",
        "-J-Xms64m",
    ];
    for file in ["--config=empty.conf", "-Dconfig.file=empty.conf", "--config=ours.toml"] {
        let (mut command, _folder) = among(&[("empty.conf", ""), ("ours.toml", "seed = 1")], &java);
        command.args([file, "--auto-create"]);
        let broker = Running::start(command).await;
        let mut sqs = broker.connect().await;
        sqs.call("GetQueueUrl", json!({"QueueName": "q"})).await;
        assert_eq!(sqs.attributes("q").await["QueueArn"], "arn:aws:sqs:us-east-1:000000000000:q");
        let (_, log) = broker.stop("TERM").await;
        assert_eq!(log.matches("ignored, since it is for Java").count(), java.len(), "{log}");
        assert!(log.contains("-Dlogback.configurationFile") && !log.contains("hush"), "{log}");
    }
}

#[tokio::test]
async fn a_property_that_cannot_be_followed_is_refused() {
    let deep = format!("-D{}a=hush", "a.".repeat(50_000));
    for (flags, expected) in [
        (&["-Dconfig.file=gone.conf"][..], "gone.conf: No such file"),
        (&["-Dconfig.file="], "-Dconfig.file needs"),
        (&["-Dconfig.file=ours.toml"], "none of ElasticMQ's keys"),
        (&["--config=mistaken.conf"], "none of ElasticMQ's keys"),
        (&["-Dconfig.file=a.conf", "--config=ours.toml"], "give only one of"),
        (&["-Dconfig.file=a.conf", "-Dconfig.url=file:a.conf"], "give only one of"),
        (&["-Dconfig.url=http://me:hush@127.0.0.1:1/a.conf"], "only a file: URL"),
        (&["-Dconfig.resource=mine.conf"], "there is no classpath"),
        (&["--config=ours.toml", "-Daws.region=x"], "cannot override TOML"),
        (&["-Drest-sqs.bind-port=hush"], "-D: rest-sqs.bind-port: expected a port"),
        (&["-Daccess-keys=a:hush"], "ElasticMQ's format has no such key"),
        (&["-D", ""], "-D needs a key"),
        (&[&deep], "over 100 levels"),
    ] {
        let (command, _folder) = among(
            &[
                ("a.conf", ""),
                ("ours.toml", "seed = 1"),
                ("mistaken.conf", "port = 9400\nregion = eu-west-1"),
            ],
            flags,
        );
        let message = refusal(command).await;
        assert!(message.contains(expected) && !message.contains("hush"), "{expected}: {message}");
        assert!(message.len() < 400, "{expected}");
    }
}

#[tokio::test]
async fn valid_hocon_is_read() {
    let words = ["word"; 50].join(" ");
    let many = lines(40, |n, _| format!("queues = ${{?queues}} {{ q{n} {{}} }}"));
    for (text, expected) in [
        ("queues.q.tags.t = a,", "a"),
        ("queues.q.tags { t = a, }, // the end\n\n", "a"),
        ("queues.q.tags.t = a\n,", "a"),
        (&format!("queues.q.tags.t = {words}"), &words),
        (&format!("x = {}\nqueues.q.tags.t = a", "word ".repeat(5000)), "a"),
        ("queues.q.tags.t = 1.10", "1.10"),
        ("included = a\nqueues.q.tags.t = ${included}", "a"),
        ("include required(classpath(\"application.conf\"))\nqueues.q.tags.t = a", "a"),
        ("queues.q.tags.t = ${node-address.host}", "localhost"),
        ("queues.q.tags { t = a, t = ${queues.q.tags.t}b, t = ${?UNSET} }", "ab"),
        (
            "queues.q.tags.u = a\nqueues = ${queues} { q.tags { u = b, t = ${queues.q.tags.u} } }",
            "a",
        ),
        ("queues = ${?UNSET} { q.tags { u = b, t = ${queues.q.tags.u} } }", "b"),
        (&format!("{many}queues.q.tags.t = a"), "a"),
        ("queues.q.tags { include \"sub/first\" }\nouter = c", "b c"),
        ("include file(\"sub/more.properties\")", "from properties"),
        ("include url(\"file:sub/more.json\")", "from JSON"),
    ] {
        let files = [
            ("A.CONF", text),
            ("sub/first.conf", "include \"second.conf\",\nt = ${u} ${outer}"),
            ("sub/second.conf", "u = b,"),
            ("sub/more.properties", "queues.q.tags.t: from properties"),
            ("sub/more.json", r#"{"queues": {"q": {"tags": {"t": "from JSON"}}}}"#),
        ];
        let (command, _folder) = among(&files, &["--config=A.CONF"]);
        assert_eq!(tags_of_q(command).await["t"], expected, "{text}");
    }
}

/// The refusals of `text` as the file itself, and as a file that is included from an included one.
async fn assert_refused_anywhere(text: &str, expected: &str) -> [String; 2] {
    let text = format!("include classpath(\"application.conf\")\n{text}");
    let files = [("a.conf", "include \"b\""), ("b.conf", "include \"c.conf\""), ("c.conf", &text)];
    let mut messages = [String::new(), String::new()];
    for (flag, message) in ["--config=c.conf", "--config=a.conf"].iter().zip(&mut messages) {
        let (command, _folder) = among(&files, &[flag]);
        *message = tokio::time::timeout(Duration::from_secs(15), refusal(command)).await.unwrap();
        assert!(message.contains(expected), "{expected}: {message}");
        assert!(message.len() < 500 && !message.contains("hush"), "{message}");
    }
    messages
}

#[tokio::test]
async fn a_mistake_is_found_in_an_included_file_too() {
    for (text, expected) in [
        ("queues {\n a {}\n b {}", "line 2: a brace or a quote is not closed"),
        ("queues.a {}\nx = [1,", "line 3: a bracket is not closed"),
        ("queues.a {}\n}\nqueues.b {}", "line 3: this closes nothing"),
        ("x = \"\"\"hush\nqueues.b {}", "line 2: a brace or a quote is not closed"),
        ("x = ${hush\nqueues.b {}", "line 2"),
        ("x = hush+hush", "line 2: a + needs quotes"),
        ("x = jdbc:hush", "line 2: a value with : or = in it needs quotes"),
        ("queues { a {} b {} }", "line 2: a section or a list cannot be joined"),
        ("x = ${y}\ny = ${x}", "refers to itself"),
        ("include \"./c.conf\"", "includes itself"),
        ("include required(\"gone.conf\")", "gone.conf is required"),
        ("include url(\"http://me:hush@127.0.0.1:1/\")", "only a file: URL"),
    ] {
        for message in assert_refused_anywhere(text, expected).await {
            assert!(message.contains("c.conf: "), "{message}");
        }
    }
}

#[tokio::test]
async fn what_is_too_deep_or_too_large_is_refused_at_once() {
    let (deep, chained, grown) = ("over 100 levels", "over 1000 steps", "expand to over 64 MiB");
    let doubling = |first: &str, line: fn(usize) -> String| {
        format!("a0 = {first}\n{}", lines(40, |n, next| format!("a{next} = {}", line(n))))
    };
    for (text, expected) in [
        (format!("{}a = 1", "a.".repeat(50_000)), deep),
        (format!("a = ${{{}a}}", "a.".repeat(50_000)), deep),
        (format!("{}{}", "a {".repeat(50_000), "}".repeat(50_000)), deep),
        (format!("a = {}{}", "[".repeat(50_000), "]".repeat(50_000)), deep),
        (format!("{}{}", format!("{}a {{", "a.".repeat(60)).repeat(60), "}".repeat(60)), deep),
        (lines(9000, |n, next| format!("a{next:04}.b = ${{a{n:04}}}")) + "a0000 = 1", deep),
        (lines(20_000, |n, next| format!("a{n} = ${{a{next}}}")), chained),
        (lines(20_000, |_, _| "a += 1".to_owned()), chained),
        (doubling("xx", |n| format!("${{a{n}}}${{a{n}}}")), grown),
        (doubling("[1]", |n| format!("${{a{n}}} ${{a{n}}}")), grown),
        (doubling("{}", |n| format!("{{ x = ${{a{n}}}, y = ${{a{n}}} }}")), grown),
        (format!("a = xx\n{}", "a = ${a}${a}\n".repeat(40)), grown),
        (format!("{} {{ {} }}", "k".repeat(500_000), "a += 1\n".repeat(50_000)), grown),
        (format!("a = {}\na = 1\nb = {}", "x ".repeat(50_000), "${a}".repeat(20_000)), grown),
        (format!("a = \"{}\"", "x".repeat(5 << 20)), "over 4 MiB"),
    ] {
        assert_refused_anywhere(&text, expected).await;
    }
}

#[tokio::test]
async fn includes_are_bounded_together() {
    let twice = |n| format!("include \"{n}.conf\"\n").repeat(2);
    let mut texts: Vec<_> = (0..30).map(|n| (format!("{n}.conf"), twice(n + 1))).collect();
    texts.extend((100..400).map(|n| (format!("{n}.conf"), twice(n + 1))));
    texts.push(("thrice.conf".to_owned(), "include \"large.conf\"\n".repeat(3)));
    texts.push(("large.conf".to_owned(), format!("#{}", "x".repeat(2 << 20))));
    texts.push(("endless.conf".to_owned(), "include \"zero.conf\"".to_owned()));
    texts.push(("deep.properties".to_owned(), format!("{}a=1", "a.".repeat(50_000))));
    texts.push(("deep.conf".to_owned(), "include \"deep.properties\"".to_owned()));
    texts.push(("30.conf".to_owned(), String::new()));
    let files: Vec<_> = texts.iter().map(|(name, text)| (&**name, &**text)).collect();
    for (flag, expected) in [
        ("--config=0.conf", "over 1000 includes"),
        ("--config=100.conf", "includes are over 50 deep"),
        ("--config=thrice.conf", "over 4 MiB"),
        ("--config=endless.conf", "over 4 MiB"),
        ("--config=zero.conf", "over 4 MiB"),
        ("--config=/dev/zero", "over 64 MiB"),
        ("--config=deep.conf", "deep.properties: "),
    ] {
        let (command, folder) = among(&files, &[flag]);
        std::os::unix::fs::symlink("/dev/zero", folder.path().join("zero.conf")).unwrap();
        let message = refusal(command).await;
        assert!(message.contains(expected) && message.len() < 500, "{flag}: {message}");
    }
}
