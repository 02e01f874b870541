//! A delivery's age, and what a run shares with those who look after it.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use sqs_rpc_core::protocol::{Credit, MAX_PROGRESS_BYTES, Status};
use sqs_rpc_core::{ReceivedMessage, Rejection};

use super::item_buffer::ItemBuffer;
use super::{Answer, Cancellation, Delivery, Event, Run};

fn push(items: &ItemBuffer, item: &str) -> Option<bool> {
    items.push(item.to_owned()).now_or_never()
}

#[test]
fn a_handler_waits_for_credit_and_its_items_leave_in_order() {
    let items = ItemBuffer::default();
    let next = || items.next_batch().now_or_never().unwrap().map(|it| (it.first, it.json));
    items.grant(Credit { items: 2, bytes: 100 });
    assert_eq!(["1", "2", "3"].map(|it| push(&items, it)), [Some(true), Some(true), None]);
    assert_eq!(next(), Some((0, "[1,2]".to_owned())));
    items.grant(Credit { items: 3, bytes: 0 });
    assert_eq!(push(&items, "3"), Some(true));
    items.close();
    assert_eq!(push(&items, "4"), Some(false));
    assert_eq!([next(), next()], [Some((2, "[3]".to_owned())), None]);
}

#[test]
fn with_no_reader_the_last_small_item_is_the_progress() {
    let items = ItemBuffer::default();
    for item in ["1", "2", &"3".repeat(MAX_PROGRESS_BYTES + 1)] {
        assert_eq!(push(&items, item), Some(true));
    }
    assert_eq!((items.progress().as_deref(), items.count()), (Some("2"), 0));
}

#[test]
fn after_a_stop_only_a_response_from_a_handler_that_never_heard_of_it_is_whole() {
    let (run, response, error) =
        (Run::default(), Answer::raw(Ok("1".into())), Answer::raw(Err("1".into())));
    let wholes = || (run.is_whole(&response), run.is_whole(&error));
    assert!(!run.tell_handler());
    assert_eq!(wholes(), (true, true));
    run.stop(Cancellation::Deadline);
    assert_eq!(wholes(), (true, false));
    assert!(run.tell_handler());
    assert_eq!(wholes(), (false, false));
}

#[test]
fn the_first_reason_for_a_stop_counts() {
    let [stopped, overruled] = [(); 2].map(|()| Run::default());
    stopped.stop(Cancellation::LeaseLost);
    for run in [&stopped, &overruled] {
        run.overrule(Answer::failure(Status::TooLarge, ""));
        run.stop(Cancellation::Deadline);
    }
    assert!(matches!(Event::after(&stopped), Some(Event::Cancelled(Cancellation::LeaseLost))));
    assert!(
        matches!(Event::after(&overruled), Some(Event::Ran(it)) if it.reply.status == Status::TooLarge)
    );
}

#[test]
fn of_a_layers_errors_only_a_rejection_reaches_the_caller() {
    let rejection = Rejection::unauthenticated("no token");
    assert_eq!(Answer::of_layer(rejection.clone().into()).unwrap_err(), rejection);
    let answer = Answer::of_layer("the password is swordfish".into()).unwrap();
    assert!(!answer.reply.body.contains("swordfish"));
    assert_eq!(answer.for_log.unwrap().1, "the password is swordfish");
}

#[test]
fn only_a_redelivery_consults_the_clock_and_never_to_look_younger() {
    let at = |seconds| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    let age = |message: &ReceivedMessage, now| {
        Delivery::new(message.clone(), tokio::time::Instant::now(), || now).age
    };
    let mut message = ReceivedMessage::default();
    (message.sent_at, message.first_received_at, message.receive_count) = (at(100), at(103), 1);
    assert_eq!(age(&message, at(150)).as_secs(), 3);
    message.receive_count = 2;
    assert_eq!(age(&message, at(150)).as_secs(), 50);
    assert_eq!(age(&message, at(90)).as_secs(), 3);
    assert_eq!(age(&message, None).as_secs(), 3);
}
