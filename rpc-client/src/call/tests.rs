//! The parts of a call that need no queue.

use std::future::ready;
use std::time::Duration;

use futures_util::FutureExt;
use sqs_rpc_core::protocol::{MAX_MESSAGE_BYTES, TIMEOUT_BYTES};
use sqs_rpc_core::runtime::Entropy;
use sqs_rpc_core::{OutgoingMessage, Rejection};
use tokio::time::Instant;

use super::compose;
use super::groups::Groups;
use super::retry::{Retries, Retry};
use crate::error::Execution::{DidNotRun, MayHaveRun};
use crate::error::{Failure, FailureKind};

const HOUR: Duration = Duration::from_secs(3600);

/// The pauses of one call that fails so every time.
fn pauses(
    retries: &Retries,
    failure: &Failure,
    (has_key, is_idempotent): (bool, bool),
    time: Duration,
) -> Vec<Duration> {
    let entropy = Entropy::new(Some(1));
    let name = Some(("queue".into(), "method".into()));
    let mut attempts = retries.attempts(name, has_key, is_idempotent, &entropy);
    let attempt = || {
        attempts.begin_attempt();
        attempts.end_attempt(Some(failure), Instant::now() + time)
    };
    std::iter::from_fn(attempt).take(100).collect()
}

fn overloaded() -> Failure {
    Rejection::overloaded("").into()
}

#[test]
fn a_failure_is_retried_only_where_a_second_run_is_safe() {
    use FailureKind::{BadRequest, Internal, ReplyQueueLost, TimedOut};
    let (plain, keyed, harmless) = ((false, false), (true, false), (true, true));
    for (kind, execution, call, expected) in [
        (ReplyQueueLost, DidNotRun, plain, 4),
        (ReplyQueueLost, MayHaveRun, plain, 0),
        (ReplyQueueLost, MayHaveRun, keyed, 4),
        (Internal, MayHaveRun, keyed, 0),
        (Internal, MayHaveRun, harmless, 4),
        (BadRequest, MayHaveRun, harmless, 0),
        (TimedOut, DidNotRun, harmless, 0),
    ] {
        let (retries, failure) =
            (Retries::new(Retry::default()), Failure::new(kind, execution, ""));
        assert_eq!(pauses(&retries, &failure, call, HOUR).len(), expected, "{failure:?} {call:?}");
    }
}

#[test]
fn a_pause_is_as_long_as_the_server_asks_and_never_outlasts_the_deadline() {
    let (retries, asked) = (Retries::new(Retry::default()), Duration::from_secs(9));
    let failure = Rejection::overloaded("").with_retry_after(asked).into();
    assert_eq!(pauses(&retries, &failure, (false, false), HOUR), [asked; 4]);
    assert_eq!(pauses(&retries, &failure, (false, false), asked).len(), 0);
}

#[test]
fn calls_share_a_budget_which_an_unknown_method_does_not_spend() {
    let retries = Retries::new(Retry::default().budget(0.5, 3));
    let count = |failure| pauses(&retries, &failure, (false, false), HOUR).len();
    assert_eq!([(); 5].map(|()| count(overloaded())), [3, 0, 1, 0, 1]);
    assert_eq!(count(Failure::new(FailureKind::UnknownMethod, MayHaveRun, "")), 30);
}

#[test]
fn a_group_gives_its_turns_in_the_order_of_asking() {
    let groups = Groups::default();
    let [first, second, other] = ["a", "a", "b"].map(|it| groups.join(("queue".into(), it.into())));
    let turn = first.turn_with(ready(())).now_or_never().unwrap();
    let [mut earlier, mut later] = [&second, &first].map(|it| Box::pin(it.turn_with(ready(()))));
    assert!(other.turn_with(ready(())).now_or_never().is_some());
    drop(turn);
    assert!((&mut later).now_or_never().is_none());
    drop((&mut earlier).now_or_never().unwrap());
    assert!(later.now_or_never().is_some());
}

#[test]
fn a_request_stays_followed_after_the_later_one_has_ended() {
    let groups = Groups::default();
    let join = |group: &str| groups.join(("queue".into(), group.into()));
    let first = join("a");
    drop(join("b"));
    assert!(!first.is_followed());
    drop(join("a"));
    assert!(first.is_followed());
}

#[test]
fn a_message_is_refused_for_what_sqs_would_refuse() {
    let problem = |body: &str, group: &str| {
        let mut message = OutgoingMessage::new(body);
        message.group_id = Some(group.to_owned());
        compose::check(&message).err().map(|failure| failure.kind())
    };
    let largest = "x".repeat(MAX_MESSAGE_BYTES - TIMEOUT_BYTES);
    assert_eq!(problem(&largest, "g"), None);
    assert_eq!(problem(&(largest + "x"), "g"), Some(FailureKind::RequestTooLarge));
    for (body, group) in [("", "g"), ("\0", "g"), ("x", "two words")] {
        assert_eq!(problem(body, group), Some(FailureKind::InvalidRequest), "{body:?} {group:?}");
    }
}
