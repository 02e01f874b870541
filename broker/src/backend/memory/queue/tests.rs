//! The state machine alone, at literal times.

use std::time::Duration;

use fastrand::Rng;

use super::{Event, Queue, ReceiveConditions, WorkLimit};
use crate::model::definition::Definition;
use crate::model::message::{Accepted, Content, Delivery, Extras, Placement};
use crate::model::move_task::TaskStatus;
use crate::model::name::QueueName;
use crate::model::receipt::{QueueId, ReceiptError, Settlement};
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::model::redrive::RedrivePolicy;
use crate::model::settings::Settings;
use crate::model::tags::Tags;
use crate::model::time::Timestamp;

fn at(seconds: u64) -> Timestamp {
    Timestamp(seconds * 1000)
}

fn hide(seconds: u64) -> Settlement {
    Settlement::ChangeVisibility(Duration::from_secs(seconds))
}

fn name(name: &str) -> QueueName {
    QueueName::parse(name).unwrap()
}

/// Its visibility timeout is 30 s, and its retention an hour.
fn queue(called: &str, max_receives: Option<u32>) -> Queue {
    let redrive = max_receives
        .map(|max_receive_count| RedrivePolicy { target: name("dead"), max_receive_count });
    let settings = Settings { retention_seconds: 3600, redrive, ..Settings::default() };
    Queue::new(
        Definition::new(QueueId(1), name(called), settings, Tags::new(), at(0)),
        Rng::with_seed(1),
    )
}

/// On a FIFO queue, the body is the deduplication id, and its first letter the group.
fn send(queue: &mut Queue, body: &str, now: u64) -> Accepted {
    queue.advance(at(now));
    let mut extras = Extras::default();
    if queue.is_fifo() {
        (extras.group, extras.deduplication_id) = (Some(body[..1].into()), Some(body.into()));
    }
    queue.send(Content::new(body.into(), extras), Placement::default(), at(now))
}

fn attempt(
    queue: &mut Queue,
    id: Option<&str>,
    most: usize,
    now: u64,
) -> Result<Vec<Delivery>, ReceiveError> {
    queue.advance(at(now));
    let attempt_id = id.map(str::to_owned);
    let request =
        ReceiveRequest { max_messages: most, max_if_short: None, visibility: None, attempt_id };
    queue.receive(
        &request,
        ReceiveConditions { dead_letter: Some(WorkLimit::new()), remember_attempt: true },
        at(now),
    )
}

fn receive(queue: &mut Queue, most: usize, now: u64) -> Vec<Delivery> {
    attempt(queue, None, most, now).unwrap()
}

fn bodies(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| &*delivery.message.content.body).collect()
}

#[test]
fn the_next_wakeup_follows_a_message_through_delay_delivery_and_expiry() {
    let mut queue = queue("q", None);
    assert_eq!(queue.next_wakeup(), None);
    let delayed = Placement { delay: Some(Duration::from_secs(5)), ..Placement::default() };
    queue.send(Content::new("m".into(), Extras::default()), delayed, at(0));
    assert_eq!(queue.next_wakeup(), Some(at(5)));
    assert!(receive(&mut queue, 1, 4).is_empty());

    assert_eq!(bodies(&receive(&mut queue, 1, 5)), ["m"]);
    assert_eq!((queue.next_wakeup(), queue.has_ready()), (Some(at(35)), false));
    queue.advance(at(35));
    assert_eq!((queue.next_wakeup(), queue.has_ready()), (Some(at(3600)), true));
    queue.advance(at(3600));
    assert_eq!((queue.next_wakeup(), queue.counts().total()), (None, 0));
}

#[test]
fn an_old_receipt_works_on_a_standard_queue_and_not_on_a_fifo_queue() {
    for (called, result, left) in [("q", Ok(()), 0), ("q.fifo", Err(ReceiptError::Expired), 1)] {
        let mut queue = queue(called, None);
        send(&mut queue, "m", 0);
        let old = receive(&mut queue, 1, 0)[0].receipt;
        assert_eq!(receive(&mut queue, 1, 30)[0].message.progress.receive_count, 2);
        assert_eq!(
            (queue.settle(old, Settlement::Delete, at(30)), queue.counts().total()),
            (result, left)
        );
    }
}

#[test]
fn visibility_counts_from_the_change_and_ends_twelve_hours_after_the_receive() {
    let mut queue = queue("q", None);
    send(&mut queue, "m", 0);
    let receipt = receive(&mut queue, 1, 0)[0].receipt;
    assert_eq!(queue.settle(receipt, hide(100), at(10)), Ok(()));
    assert_eq!(queue.next_wakeup(), Some(at(110)));
    assert_eq!(queue.settle(receipt, hide(43_191), at(10)), Err(ReceiptError::BeyondTwelveHours));
    assert_eq!(queue.settle(receipt, Settlement::Delete, at(10)), Ok(()));
    assert_eq!(queue.settle(receipt, hide(0), at(10)), Err(ReceiptError::MessageGone));
}

#[test]
fn a_fifo_group_waits_for_its_message_in_flight_and_no_other_does() {
    let mut queue = queue("q.fifo", None);
    for body in ["a1", "b1", "a2", "a3"] {
        send(&mut queue, body, 0);
    }
    let first = receive(&mut queue, 1, 0)[0].receipt;
    assert_eq!(bodies(&receive(&mut queue, 10, 0)), ["b1"]);
    queue.settle(first, Settlement::Delete, at(1)).unwrap();
    assert_eq!(bodies(&receive(&mut queue, 10, 1)), ["a2", "a3"]);
}

#[test]
fn a_deduplication_id_is_remembered_for_five_minutes() {
    let mut queue = queue("q.fifo", None);
    let original = send(&mut queue, "m", 0);
    assert_eq!(send(&mut queue, "m", 299), original);
    assert_ne!(send(&mut queue, "m", 300), original);
    assert_eq!(queue.counts().visible, 2);
}

#[test]
fn a_receive_attempt_can_be_repeated_until_its_messages_are_touched() {
    let mut queue = queue("q.fifo", None);
    send(&mut queue, "m", 0);
    let receipt = attempt(&mut queue, Some("try"), 1, 0).unwrap()[0].receipt;
    assert_eq!(attempt(&mut queue, Some("try"), 1, 10).unwrap()[0].receipt, receipt);
    queue.settle(receipt, hide(60), at(11)).unwrap();
    assert_eq!(
        attempt(&mut queue, Some("try"), 1, 12).unwrap_err(),
        ReceiveError::AttemptNotRetryable
    );
}

#[test]
fn the_receive_past_the_limit_makes_a_dead_letter_that_keeps_its_id_count_and_age() {
    let (mut source, mut dead) = (queue("q", Some(1)), queue("dead", None));
    let id = send(&mut source, "old", 0).id;
    receive(&mut source, 1, 0);
    send(&mut source, "new", 30);
    assert!(!source.has_dead_letters());
    assert_eq!(bodies(&receive(&mut source, 1, 30)), ["new"]);

    source
        .take_dead_letters()
        .into_iter()
        .for_each(|letter| dead.accept_dead_letter(letter, at(30)));
    assert_eq!(dead.next_wakeup(), Some(at(3600)));
    let letter = receive(&mut dead, 1, 30).remove(0).message;
    assert_eq!((letter.id, letter.progress.receive_count), (id, 2));
    assert_eq!(letter.content.extras().source, Some(name("q")));
}

#[test]
fn a_move_task_keeps_its_pace_and_leaves_later_messages() {
    let mut queue = queue("dead", None);
    send(&mut queue, "a", 0);
    send(&mut queue, "b", 0);
    queue.start_move_task(Some(name("q")), Some(1), at(0)).unwrap();
    send(&mut queue, "later", 0);
    let mut moved = |now| {
        Some(queue.take_due_move(at(now), &mut WorkLimit::new(), |_| Some(()))?.0.body.to_string())
    };
    assert_eq!(
        [0, 1, 1, 9, 9].map(&mut moved),
        [None, Some("a".into()), None, Some("b".into()), None]
    );
    assert_eq!((queue.move_tasks()[0].status, queue.counts().visible), (TaskStatus::Completed, 1));
}

#[test]
fn changes_are_events_and_the_passing_of_time_is_not() {
    let mut queue = queue("q", None);
    let empty = queue.footprint();
    queue.start_recording();
    let key = send(&mut queue, "m", 0).key;
    let receipt = receive(&mut queue, 1, 0)[0].receipt;
    queue.advance(at(30));
    assert!(queue.footprint() > empty);
    queue.settle(receipt, Settlement::Delete, at(30)).unwrap();
    let events = queue.take_events();
    let keys = match events[..] {
        [Event::Stored(a, _), Event::Progressed(b, _), Event::Removed(c)] => [a, b, c],
        _ => panic!("{events:?}"),
    };
    assert_eq!((keys, queue.footprint()), ([key; 3], empty));
}

#[test]
fn what_falls_due_together_is_done_a_stint_at_a_time() {
    let mut queue = queue("q.fifo", None);
    for number in 0..5000 {
        send(&mut queue, &number.to_string(), 0);
    }
    let mut delayed = Definition::clone(queue.definition());
    delayed.settings.delay_seconds = 100;
    queue.redefine(delayed, at(0));
    // The delay, its end, the end of deduplication, and expiry.
    for (now, visible, delayed) in [(0, 0, 5000), (100, 5000, 0), (300, 5000, 0), (3600, 0, 0)] {
        let mut stints = 0;
        while queue.next_wakeup().is_some_and(|wakeup| wakeup <= at(now)) {
            queue.advance(at(now));
            stints += 1;
        }
        assert!((4..=5).contains(&stints) && !queue.is_behind(), "{stints} stints at {now}");
        assert_eq!((queue.counts().visible, queue.counts().delayed), (visible, delayed));
    }
}

#[test]
fn repacking_moves_each_message_and_changes_none() {
    let mut queue = queue("q.fifo", None);
    for number in 0..3000 {
        send(&mut queue, &number.to_string(), 0);
    }
    receive(&mut queue, 10, 0);
    let before: Vec<_> = queue.peek(0).map(|(_, message)| message.clone()).collect();
    assert_eq!(std::iter::successors(Some(0), |&from| queue.repack(from)).count(), 3);
    assert!(queue.peek(0).map(|(_, message)| message).eq(&before));
    let mut pairs = queue.peek(0).zip(&before);
    assert!(
        pairs.all(|((_, new), old)| !std::sync::Arc::ptr_eq(&new.content.body, &old.content.body))
    );
}

#[test]
fn a_new_delay_that_a_crash_cut_short_is_finished_after_the_restart() {
    let mut stored = queue("q.fifo", None);
    let key = send(&mut stored, "m", 0).key;
    let mut delayed = Definition::clone(stored.definition());
    delayed.settings.delay_seconds = 100;

    let mut queue = Queue::new(delayed, Rng::with_seed(1));
    queue.resume(key + 1, Vec::new(), at(5));
    queue.restore_message(key, stored.peek(0).next().unwrap().1.clone());
    assert!(receive(&mut queue, 1, 99).is_empty());
    assert_eq!(bodies(&receive(&mut queue, 1, 100)), ["m"]);
}
