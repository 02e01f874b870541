//! `/metrics`. Each scrape reads the queues afresh, so a deleted queue's series go with it.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;

use crate::error::{Error, Result};
use crate::model::action::ActionName;
use crate::model::counts::Summary;
use crate::model::name::QueueName;
use crate::node::Node;

pub(super) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn render(node: Arc<Node>) -> Result<String> {
    // The counters matter most while the database is away.
    let queues = node.backend.count_all().await.unwrap_or_default();
    let mut registry = Registry::with_prefix("sqs_broker");
    registry.register_collector(Box::new(Scrape { node, queues }));
    let mut page = String::new();
    text::encode(&mut page, &registry).map_err(Error::internal)?;
    Ok(page)
}

#[derive(Debug)]
struct Scrape {
    node: Arc<Node>,
    queues: Vec<Summary>,
}

impl Collector for Scrape {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        let Self { node, queues } = self;
        let mut counter = |name, help, label, counts: Vec<(&str, u64)>| {
            let mut family = page.encode_descriptor(name, help, None, Counter)?;
            counts.into_iter().try_for_each(|(value, count)| {
                family
                    .encode_family(&[(label, value)])?
                    .encode_counter::<NoLabelSet, _, u64>(&count, None)
            })
        };
        let requests = ActionName::ALL.iter().map(|&it| (it.as_str(), node.stats.requests(it)));
        counter("requests", "SQS requests.", "action", requests.collect())?;
        counter(
            "errors",
            "Requests that were answered with an error.",
            "code",
            node.stats.errors(),
        )?;

        let usage = node.backend.usage();
        if let Some(commits) = usage.commits {
            page.encode_descriptor("commits", "Transactions synced to disk.", None, Counter)?
                .encode_counter::<NoLabelSet, _, u64>(&commits, None)?;
        }
        if let Some(is_synchronous) = usage.is_synchronous {
            let help = "Whether the database waits for a standby before it acknowledges.";
            page.encode_descriptor("synchronous_standby", help, None, Gauge)?
                .encode_gauge(&u64::from(is_synchronous))?;
        }
        page.encode_descriptor(
            "stored_bytes",
            "Memory counted against max-stored-bytes.",
            None,
            Gauge,
        )?
        .encode_gauge(&(usage.stored_bytes as u64))?;

        let mut family = page.encode_descriptor("messages", "Messages in a queue.", None, Gauge)?;
        for queue in queues {
            let counts = queue.counts;
            for (state, count) in [
                ("visible", counts.visible),
                ("in_flight", counts.in_flight),
                ("delayed", counts.delayed),
            ] {
                let mut labels = labels_of(&queue.name);
                labels.push(("state", state));
                family.encode_family(&labels)?.encode_gauge(&(count as u64))?;
            }
        }
        let help = "How long a queue's oldest message has been in it.";
        let mut family = page.encode_descriptor("oldest_message_age_seconds", help, None, Gauge)?;
        queues.iter().try_for_each(|queue| {
            let age = queue.oldest_age.unwrap_or_default().as_secs_f64();
            family.encode_family(&labels_of(&queue.name))?.encode_gauge(&age)
        })
    }
}

/// A queue of the broker's own account has no label for it.
fn labels_of(queue: &QueueName) -> Vec<(&str, &str)> {
    let account = queue.account().map(|id| ("account", id));
    account.into_iter().chain([("queue", queue.bare())]).collect()
}
