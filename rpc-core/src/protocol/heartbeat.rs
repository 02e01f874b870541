//! The tags by which a live reader's queue is told from a dead one's.
//!
//! They are those of AWS's Temporary Queue Client for Java, so either side's sweeper works.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const RETENTION_TAG: &str = "__IdleQueueRetentionPeriodSeconds";
const HEARTBEAT_TAG: &str = "__AmazonSQSIdleQueueDeletingClient.LastHeartbeatTimestamp";

/// The tags that say "alive at `now`, and dead if silent for `retention`".
pub(crate) fn tags(now: SystemTime, retention: Duration) -> BTreeMap<String, String> {
    let millis = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    BTreeMap::from([
        (RETENTION_TAG.to_owned(), retention.as_secs().to_string()),
        (HEARTBEAT_TAG.to_owned(), millis.to_string()),
    ])
}

/// Whether a queue with these tags was abandoned. Missing or unreadable tags mean no.
pub(crate) fn is_dead(tags: &BTreeMap<String, String>, now: SystemTime) -> bool {
    let number = |tag| tags.get(tag)?.parse::<u64>().ok();
    let dies_at = || {
        UNIX_EPOCH
            .checked_add(Duration::from_millis(number(HEARTBEAT_TAG)?))?
            .checked_add(Duration::from_secs(number(RETENTION_TAG)?))
    };
    dies_at().is_some_and(|dies_at| dies_at < now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_dead_only_with_two_readable_tags_and_an_old_heartbeat() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let mut tags = tags(at(1000), Duration::from_secs(300));
        assert!(!is_dead(&tags, at(1300)));
        assert!(is_dead(&tags, at(1301)));
        tags.insert(RETENTION_TAG.to_owned(), "soon".to_owned());
        assert!(!is_dead(&tags, at(9000)));
        assert!(!is_dead(&BTreeMap::new(), at(9000)));
    }
}
