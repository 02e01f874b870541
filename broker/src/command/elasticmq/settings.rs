//! All of ElasticMQ's file but its queues.

use anyhow::{Result, ensure};
use toml::{Table, Value};

use super::properties::Properties;
use super::queues;
use super::section::Section;

const DEFAULT_PORT: u16 = 9324;
const PORT: &str = "a port, from 0 to 65535";
const GENERATE: &str = "generate-node-address";
pub(crate) const NOT_ITS_FORMAT: &str = "this has none of ElasticMQ's keys; if it is TOML, end its name in .toml and give it with --config";
const JVM_SECTIONS: [&str; 4] = ["akka", "elasticmq", "pekko", "spray"];

/// Some HOCON is valid TOML too, and only its keys tell.
pub(crate) fn is_its_key(key: &str, value: &Value) -> bool {
    key == GENERATE || value.is_table() && is_its_section(key)
}

fn is_its_section(key: &str) -> bool {
    let sections = ["aws", "auto-create-queues", "messages-storage", "node-address", "queues"];
    [&sections[..], &["queues-storage", "rest-sqs", "rest-stats"], &JVM_SECTIONS]
        .concat()
        .contains(&key)
}

pub(crate) fn translate(text: &str, properties: &Properties, has_storage: bool) -> Result<Table> {
    let mut top = Section::read(text, properties)?;
    let keys = top.keys();
    // To go on without one of these would leave the queues open, or unsaved.
    for key in ["access-keys", "data-dir", "database-url"] {
        let is_there = keys.iter().any(|it| it.replace('_', "-") == key);
        ensure!(
            !is_there,
            "{key}: ElasticMQ's format has no such key; give it as a variable or a flag"
        );
    }
    // Such as TOML with a mistake in it, which HOCON may take.
    ensure!(
        text.is_empty()
            || keys.is_empty()
            || keys.iter().any(|key| is_its_section(key) || key == GENERATE),
        NOT_ITS_FORMAT
    );
    let mut table =
        Table::from_iter(["no-cooldowns", "lenient"].map(|key| (key.to_owned(), true.into())));
    let mut set =
        |key: &str, value: Option<Value>| table.extend(value.map(|it| (key.to_owned(), it)));

    let mut rest = top.section("rest-sqs")?;
    set("host", rest.text("bind-hostname")?.map(Value::from));
    set("port", rest.number::<u16>("bind-port", PORT)?.map(|port| i64::from(port).into()));
    set("relaxed-limits", is_relaxed(&mut rest)?.then_some(true.into()));
    if rest.switch("enabled")? == Some(false) {
        rest.warn("enabled", "SQS is served all the same");
    }
    rest.finish();

    let mut aws = top.section("aws")?;
    set("region", Some(aws.text("region")?.as_deref().unwrap_or("elasticmq").into()));
    set("account", account(&mut aws)?.map(Value::from));
    aws.finish();

    let mut auto_create = top.section("auto-create-queues")?;
    set("auto-create", auto_create.switch("enabled")?.map(Value::from));
    if auto_create.discard("template") {
        auto_create.warn("template", "ignored; such queues get SQS's defaults");
    }
    auto_create.finish();

    set("public-url", public_url(&mut top)?.map(Value::from));
    set("data-dir", data_dir(&mut top, has_storage)?.map(Value::from));
    set("queues", Some(queues::translate(top.section("queues")?)?.into()));
    if top.discard("rest-stats") {
        top.warn("rest-stats", "the console is on the SQS port instead, at /console/");
    }
    for key in JVM_SECTIONS {
        if top.discard(key) {
            top.warn(key, "ignored, since it tunes ElasticMQ's own runtime");
        }
    }
    top.finish();
    Ok(table)
}

fn is_relaxed(rest: &mut Section<'_>) -> Result<bool> {
    match rest.text("sqs-limits")?.map(|text| text.to_lowercase()).as_deref() {
        None | Some("strict") => Ok(false),
        Some("relaxed") => Ok(true),
        Some(_) => Err(rest.expected("sqs-limits", "strict or relaxed")),
    }
}

fn account(aws: &mut Section<'_>) -> Result<Option<String>> {
    let Some(id) = aws.text("accountId")? else { return Ok(None) };
    let is_number = id.len() <= 12 && id.bytes().all(|byte| byte.is_ascii_digit());
    let account = format!("{:0>12}", if is_number { &id } else { "" });
    if account != id {
        aws.warn("accountId", format_args!("an account has twelve digits, so it is {account}"));
    }
    Ok(Some(account))
}

/// With none, queue URLs follow each request, which suits whoever the defaults would.
fn public_url(top: &mut Section<'_>) -> Result<Option<String>> {
    let is_generated = top.switch(GENERATE)? == Some(true);
    let mut address = top.section("node-address")?;
    let is_given = !address.keys().is_empty();
    let protocol = address.text("protocol")?.unwrap_or("http".to_owned());
    let host = address.text("host")?.unwrap_or("localhost".to_owned());
    let port = address.number("port", PORT)?.unwrap_or(DEFAULT_PORT);
    let path = address.text("context-path")?.unwrap_or_default();
    address.finish();
    let host = if host == "*" || is_generated { "*".to_owned() } else { format!("{host}:{port}") };
    Ok(is_given.then(|| format!("{protocol}://{host}/{}", path.trim_matches('/'))))
}

/// A folder beside ElasticMQ's own files, which is where a volume is mounted.
fn data_dir(top: &mut Section<'_>, has_storage: bool) -> Result<Option<String>> {
    let mut messages = top.section("messages-storage")?;
    let keeps_messages = messages.switch("enabled")? == Some(true);
    let is_pruned = messages.switch("prune-data-on-init")? == Some(true);
    let uri = messages.text("uri")?.unwrap_or("jdbc:h2:/data/elasticmq-h2".to_owned());
    for key in ["driver-class", "username", "password"] {
        messages.discard(key);
    }
    messages.finish();
    let mut queues = top.section("queues-storage")?;
    let keeps_queues = queues.switch("enabled")? == Some(true);
    let queues_file = queues.text("path")?.filter(|path| keeps_queues && !path.is_empty());
    queues.finish();
    if !keeps_messages && !keeps_queues {
        return Ok(None);
    }

    let theirs = h2_file(&uri).filter(|_| keeps_messages && !is_pruned).or(queues_file);
    let folder = theirs.filter(|_| !has_storage).map(|path| format!("{path}.sqs-broker"));
    let done = match &folder {
        Some(folder) => format!("queues and messages are kept in {folder}"),
        None if has_storage => "the flag or variable for storage wins".to_owned(),
        None => "everything is kept in memory, unless you give --data-dir".to_owned(),
    };
    let key = if keeps_messages { "messages-storage" } else { "queues-storage" };
    top.warn(key, format_args!("{done}; what ElasticMQ has stored is not read"));
    Ok(folder)
}

fn h2_file(uri: &str) -> Option<String> {
    let path = uri.strip_prefix("jdbc:h2:")?.split(';').next()?.trim_start_matches("file:");
    match path.strip_prefix("~/") {
        Some(rest) => Some(std::env::home_dir()?.join(rest).to_str()?.to_owned()),
        None => (!["mem:", "tcp:", "ssl:"].iter().any(|it| path.starts_with(it)))
            .then(|| path.to_owned()),
    }
}
