//! Finds and deletes the queues of readers that have died.

use std::time::Duration;

use tokio::time::sleep;

use crate::protocol::{heartbeat, queue_name};
use crate::runtime::backoff::Backoff;
use crate::runtime::setup::SetupError;
use crate::runtime::sqs_client::{SqsClient, queue_may_be_missing};
use crate::transport::TransportErrorKind;

/// A reader that lives for less than this, such as a command, does not sweep.
const FIRST_AFTER: Duration = Duration::from_secs(5);
/// The rests between rounds start just over the default idle retention, by when the queue of the
/// process that this one has replaced looks dead.
const RESTS: Backoff = Backoff(Duration::from_secs(400), Duration::from_secs(3600));
const LOOKS_IN_A_ROUND: usize = 12;
/// Each reader pauses this long for each queue that there is. So a fleet of any size reads three
/// queues' tags a second, of the thirty that an account may.
const PAUSE_FOR_EACH_QUEUE: Duration = Duration::from_millis(333);

/// The URLs of all queues whose names start with `prefix`.
pub async fn list(sqs: &SqsClient, prefix: &str) -> Result<Vec<String>, SetupError> {
    let (mut queues, mut token) = (Vec::new(), None::<String>);
    let names = format!("names that start with {prefix}");
    loop {
        let list = || sqs.transport().list_queues(prefix, token.as_deref());
        let page = sqs.set_up("list", &names, list).await?;
        queues.extend(page.urls);
        token = page.next_token;
        if token.is_none() {
            return Ok(queues);
        }
    }
}

/// Deletes `queue` if its heartbeat has stopped, unless this is a dry run. Says whether it had.
pub async fn sweep_one(sqs: &SqsClient, queue: &str, dry_run: bool) -> Result<bool, SetupError> {
    let transport = sqs.transport();
    let before = transport.now();
    let tags = sqs.set_up("read the tags of", queue, || transport.queue_tags(queue)).await?;
    // The earlier reading counts, so that neither a slow answer nor a jump of the host's clock since
    // the last answer can make a heartbeat look old.
    let is_dead = before.min(transport.now()).is_some_and(|now| heartbeat::is_dead(&tags, now));
    if is_dead && !dry_run {
        sqs.set_up("delete", queue, || transport.delete_queue(queue)).await?;
    }
    Ok(is_dead)
}

/// Looks at a few queues under `prefix` now and then. Ends only for want of a right.
pub(super) async fn now_and_then(sqs: &SqsClient, prefix: &str, is_spared: impl Fn(&str) -> bool) {
    sleep(FIRST_AFTER + sqs.entropy().spread(2 * FIRST_AFTER)).await;
    let (mut rounds, mut haste) = (0_u32, 1);
    loop {
        match round(sqs, prefix, &is_spared, &mut haste).await {
            Ok(true) => continue,
            Err(SetupError::Sqs { cause, .. }) if cause.kind() == TransportErrorKind::Refused => {
                return tracing::warn!(
                    %cause,
                    "dead processes' queues will not be swept from here; allow sqs:ListQueues, and \
                     sqs:ListQueueTags on {prefix}*"
                );
            }
            Err(error) => tracing::debug!(%error, "a sweep was cut short"),
            Ok(false) => {}
        }
        rounds = rounds.saturating_add(1);
        sleep(sqs.entropy().jitter(RESTS.after(rounds))).await;
    }
}

/// Says whether it found a dead queue and left others unseen. `haste` divides the pauses: dead
/// queues have no readers that share the quota, so it doubles with each one in a row.
async fn round(
    sqs: &SqsClient,
    prefix: &str,
    is_spared: impl Fn(&str) -> bool,
    haste: &mut u32,
) -> Result<bool, SetupError> {
    // The quota is the account's, so the readers of other prefixes count too.
    let mut queues = list(sqs, if prefix.starts_with("rpc-") { "rpc-" } else { prefix }).await?;
    let count = u32::try_from(queues.len()).unwrap_or(u32::MAX);
    queues.retain(|queue| queue_name(queue).starts_with(prefix));
    sqs.entropy().shuffle(&mut queues);
    let is_partial = queues.len() > LOOKS_IN_A_ROUND;
    queues.truncate(LOOKS_IN_A_ROUND);
    queues.shrink_to_fit();

    let mut has_swept = false;
    for (place, queue) in queues.iter().enumerate() {
        let pause = PAUSE_FOR_EACH_QUEUE * (count / *haste).max(1);
        sleep(if place == 0 { sqs.entropy().spread(pause) } else { pause }).await;
        if is_spared(queue) {
            continue;
        }
        match sweep_one(sqs, queue, false).await {
            Ok(true) => {
                tracing::info!(queue, "deleted a queue whose heartbeat had stopped");
                (has_swept, *haste) = (true, haste.saturating_mul(2));
            }
            Err(error) if !queue_may_be_missing(&error) => return Err(error),
            _ => *haste = 1,
        }
    }
    Ok(has_swept && is_partial)
}
