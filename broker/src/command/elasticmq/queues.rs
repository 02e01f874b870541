//! ElasticMQ's queues. It takes much that SQS refuses, and each such thing is mended with a warning.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use toml::{Table, Value};

use super::section::Section;

const FIFO: &str = ".fifo";
const MAX_NAME_LEN: usize = 80;
const DEAD_LETTERS: &str = "deadLettersQueue";

/// ElasticMQ's key, SQS's attribute, and the most seconds that SQS takes.
const TIMES: [(&str, &str, u32); 3] = [
    ("defaultVisibilityTimeout", "VisibilityTimeout", 43_200),
    ("delay", "DelaySeconds", 900),
    ("receiveMessageWait", "ReceiveMessageWaitTimeSeconds", 20),
];

type Queues = BTreeMap<String, Table>;

pub(super) fn translate(mut all: Section<'_>) -> Result<Vec<Table>> {
    let mut named = BTreeMap::new();
    for key in all.keys() {
        let mut queue = all.section(&key)?;
        let is_fifo = queue.switch("fifo")? == Some(true);
        if !is_fifo && key.ends_with(FIFO) {
            all.warn(&key, "made a FIFO queue, as its name says");
        }
        let name = if is_fifo { with_suffix(&key) } else { key.clone() };
        if named.insert(name.clone(), queue).is_some() {
            all.warn(&key, format_args!("{name} is declared twice, and only this one counts"));
        }
    }
    let mut queues: Queues = named.keys().map(|name| (name.clone(), Table::new())).collect();
    for (name, mut queue) in named {
        let mut table = dead_lettering(&name, &mut queue, &mut queues)?;
        table.insert("attributes".to_owned(), attributes(&name, &mut queue)?.into());
        table.insert("tags".to_owned(), tags(queue.section("tags")?)?.into());
        for (theirs, ours) in [("copyTo", "copy-to"), ("moveTo", "move-to")] {
            match queue.text(theirs)?.filter(|to| !to.is_empty()) {
                Some(to) if !is_queue_name(&to) => queue.warn(theirs, no_such_name(&to)),
                Some(to) if to.ends_with(FIFO) && !name.ends_with(FIFO) => {
                    queue.warn(theirs, format_args!("ignored, since {to} needs message groups"));
                }
                to => table.extend(to.map(|to| (ours.to_owned(), to.into()))),
            }
        }
        queue.finish();
        queues.entry(name).or_default().extend(table);
    }
    let with_name = |(name, mut table): (String, Table)| {
        table.insert("name".to_owned(), name.into());
        table
    };
    Ok(queues.into_iter().map(with_name).collect())
}

fn with_suffix(name: &str) -> String {
    format!("{}{FIFO}", name.strip_suffix(FIFO).unwrap_or(name))
}

/// ElasticMQ checks the name of a queue that it creates, and not that of a target.
fn is_queue_name(name: &str) -> bool {
    let stem = name.strip_suffix(FIFO).unwrap_or(name);
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    !stem.is_empty() && name.len() <= MAX_NAME_LEN && stem.bytes().all(is_legal)
}

fn no_such_name(name: &str) -> String {
    format!(
        "ignored, since SQS allows no queue to be named {name:?}; a name has 1 to {MAX_NAME_LEN} \
         letters, digits, hyphens and underscores"
    )
}

fn attributes(name: &str, queue: &mut Section<'_>) -> Result<Table> {
    let mut attributes = Table::new();
    for (key, attribute, most) in TIMES {
        if let Some(time) = queue.time(key)? {
            if time.subsec_nanos() > 0 {
                queue.warn(
                    key,
                    format_args!("SQS takes whole seconds, so {time:?} became {}s", time.as_secs()),
                );
            }
            attributes.insert(attribute.to_owned(), within(time.as_secs(), 0..=most, key, queue));
        }
    }
    let key = "contentBasedDeduplication";
    match queue.switch(key)? {
        Some(is_on) if name.ends_with(FIFO) => {
            attributes.insert("ContentBasedDeduplication".to_owned(), is_on.into());
        }
        Some(true) => queue.warn(key, "ignored, since this is no FIFO queue"),
        _ => {}
    }
    Ok(attributes)
}

fn within(given: u64, range: RangeInclusive<u32>, key: &str, section: &Section<'_>) -> Value {
    let (least, most) = range.into_inner();
    let taken = u32::try_from(given).unwrap_or(most).clamp(least, most);
    if u64::from(taken) != given {
        section.warn(key, format_args!("SQS takes {least} to {most}, so {given} became {taken}"));
    }
    taken.into()
}

fn tags(mut section: Section<'_>) -> Result<Table> {
    let mut tags = Table::new();
    for key in section.keys() {
        tags.extend(section.text(&key)?.map(|value| (key, value.into())));
    }
    Ok(tags)
}

/// The keys that link a queue to its dead-letter queue, which is added to `queues` if need be.
fn dead_lettering(source: &str, queue: &mut Section<'_>, queues: &mut Queues) -> Result<Table> {
    let mut policy = queue.section(DEAD_LETTERS)?;
    if policy.keys().is_empty() {
        return Ok(Table::new());
    }
    let named = policy.text("name")?.ok_or_else(|| policy.expected("name", "a queue's name"))?;
    let key = "maxReceiveCount";
    let count = policy.number(key, "a count")?.ok_or_else(|| policy.expected(key, "a count"))?;
    let count = within(count, 1..=1000, key, &policy);
    policy.finish();

    let warn = |what| queue.warn(DEAD_LETTERS, what);
    let target = if source.ends_with(FIFO) { with_suffix(&named) } else { named.clone() };
    match (queues.contains_key(&target), queues.contains_key(&named)) {
        _ if !is_queue_name(&target) => {
            warn(no_such_name(&target));
            return Ok(Table::new());
        }
        _ if target.ends_with(FIFO) != source.ends_with(FIFO) => {
            warn(format!("ignored, since a standard queue cannot have the FIFO queue {named}"));
            return Ok(Table::new());
        }
        (true, _) if target == named => {}
        (true, _) => {
            warn(format!("a FIFO queue needs a FIFO queue, so dead letters go to {target}"))
        }
        (false, true) => {
            warn(format!(
                "a FIFO queue needs a FIFO queue, so dead letters reach {named} through {target}"
            ));
            queues.insert(target.clone(), Table::from_iter([("move-to".to_owned(), named.into())]));
        }
        (false, false) => {
            warn(format!("{named} is not declared, so {target} is created"));
            queues.insert(target.clone(), Table::new());
        }
    }
    Ok(Table::from_iter([
        ("dead-letter-queue".to_owned(), target.into()),
        ("max-receive-count".to_owned(), count),
    ]))
}
