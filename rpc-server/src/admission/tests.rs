//! Who is let in, and who waits where.

use std::sync::Arc;

use futures_util::FutureExt;
use sqs_rpc_core::ReceivedMessage;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Admission, Duplicates, Limits, ReplyRule, Rooms};
use crate::delivery::{Answer, Delivery, Event, Outcome, Run, Slot};

const CALL: [(&str, &str); 2] = [("ResponseQueueUrl", "rpc-reply-1"), ("TimeoutMs", "30000")];

fn delivery(attributes: &[(&'static str, &str)]) -> Delivery {
    let mut message = ReceivedMessage::default();
    message.attributes = attributes.iter().copied().chain([("Method", "slow")]).collect();
    Delivery::new(message, Instant::now(), || None)
}

fn slot() -> Slot {
    Slot::new(Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap())
}

fn admission() -> Admission {
    let limits = vec![("slow".into(), Limits::concurrency(1).waiting(1))];
    Admission {
        hops: Duplicates::new(1),
        reply_rule: ReplyRule {
            policy: Box::new(|it| it.is_accepted_by_default()),
            account: "111".to_owned(),
        },
        duplicates: Duplicates::new(10),
        rooms: Rooms::new(limits, 8).unwrap(),
    }
}

#[test]
fn a_request_is_kept_out_by_its_address_its_deadline_or_an_earlier_copy() {
    let admission = admission();
    let admit = |attributes: &[_]| {
        admission
            .admit(&delivery(attributes), &Run::default(), &mut slot(), &Default::default())
            .now_or_never()
    };
    assert!(matches!(admit(&[("ResponseQueueUrl", "payroll")]), Some(Err(Event::AddressRefused))));
    assert!(matches!(admit(&[("TimeoutMs", "0")]), Some(Err(Event::Expired))));
    let first = admit(&CALL).unwrap().unwrap();
    assert!(admit(&CALL).is_none(), "a copy waits while the first runs");
    first.end(Outcome::Answered);
    assert!(matches!(admit(&CALL), Some(Err(Event::CopyOf(Outcome::Answered)))));
}

#[test]
fn only_retryable_errors_count_as_failures_and_they_add_up_over_deliveries() {
    let admission = admission();
    let count = |retryable| {
        let (delivery, run, mut slot) = (delivery(&CALL), Run::default(), slot());
        let first = admission
            .admit(&delivery, &run, &mut slot, &Default::default())
            .now_or_never()
            .unwrap()
            .unwrap();
        let mut answer = Answer::raw(Err(String::new()));
        answer.retryable = retryable;
        first.count_failures(&Event::Ran(answer))
    };
    assert_eq!([true, false, true].map(count), [1, 0, 2]);
}

#[test]
fn at_a_full_room_a_call_is_turned_away_and_a_one_way_request_waits_in_its_slot() {
    let (rooms, call, one_way) = (admission().rooms, delivery(&CALL), delivery(&[]));
    let [mut running, mut waiting, mut late] = [(); 3].map(|()| slot());
    let _turn = rooms.turn(&call, &mut running).now_or_never().unwrap().unwrap();
    assert!(rooms.turn(&call, &mut waiting).now_or_never().is_none());
    assert!(rooms.turn(&call, &mut late).now_or_never().unwrap().is_none());
    assert!(rooms.turn(&one_way, &mut late).now_or_never().is_none());
    assert_eq!([running, waiting, late].map(|it| it.is_in_room), [false, true, false]);
}
