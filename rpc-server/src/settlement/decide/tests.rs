//! The decision alone, against the manual's table and at its edges.

use TransportErrorKind::{MissingOrDenied, QueueMissing, Refused, Unavailable};

use sqs_rpc_core::TransportError;
use sqs_rpc_core::store::StoreError;

use super::*;
use crate::delivery::Answer;

fn rules() -> Rules {
    Rules {
        max_attempts: 3,
        max_receives: 12,
        is_fifo: false,
        queue: "work".into(),
        dead_letters: None,
    }
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn ran(status: Status) -> Event {
    Event::Ran(Answer::failure(status, ""))
}

/// A retryable error, after which the request has failed so often.
fn failed(failures: u32, kind: fn(Event) -> Case) -> Case {
    let mut answer = Answer::failure(Status::Error, "");
    answer.retryable = true;
    Case { failures, ..kind(Event::Ran(answer)) }
}

fn not_sent(kind: TransportErrorKind) -> Event {
    Event::Replied(Err(TransportError::new(kind, "")))
}

/// A request on its way through [`decide`].
struct Case {
    event: Event,
    is_one_way: bool,
    is_job: bool,
    time_left: Option<Duration>,
    receive_count: u32,
    failures: u32,
    rules: Rules,
}

fn call(event: Event) -> Case {
    Case {
        event,
        is_one_way: false,
        is_job: false,
        time_left: Some(secs(30)),
        receive_count: 1,
        failures: 0,
        rules: rules(),
    }
}

fn one_way(event: Event) -> Case {
    Case { is_one_way: true, time_left: None, ..call(event) }
}

fn job(event: Event) -> Case {
    Case { is_job: true, ..one_way(event) }
}

fn copying(event: Event) -> Case {
    Case { rules: Rules { dead_letters: Some("dlq".into()), ..rules() }, ..one_way(event) }
}

fn expired(case: Case) -> Case {
    Case { time_left: Some(Duration::ZERO), ..case }
}

impl Case {
    /// Whether a reply is sent, and how it ends if SQS accepts that.
    fn end(&self) -> (bool, Outcome, Disposal) {
        let address = Arc::from("rpc-reply-1");
        let reply_address = Some(&address).filter(|_| !self.is_one_way);
        let situation = Situation {
            reply_address,
            time_left: self.time_left,
            due_in: secs(7200),
            receive_count: self.receive_count,
            failures: self.failures,
            is_job: self.is_job,
            can_be_sent_anew: !self.rules.is_fifo,
        };
        let decide = |event: &Event| decide(event, situation, &self.rules);
        let (replies, last) = match decide(&self.event) {
            Decision::Reply(..) => (true, decide(&Event::Replied(Ok(())))),
            Decision::Copy(target, _) => (false, decide(&Event::Copied(target, Ok(())))),
            Decision::Record(_) => (false, decide(&Event::Recorded(Ok(())))),
            end => (false, end),
        };
        let Decision::End(outcome, disposal) = last else { panic!("it is answered twice") };
        (replies, outcome, disposal)
    }
}

/// The cases of the row whose first cell starts so.
fn cases(row: &str) -> Vec<Case> {
    use Cancellation::{Deadline, GraceOver, LeaseLost, Stalled};
    let statuses = |statuses: &[Status]| statuses.iter().map(|&it| call(ran(it))).collect();
    let is = |start| row.starts_with(start);
    match () {
        () if is("The handler returned") => statuses(&[Status::Ok, Status::Error]),
        () if is("Unknown method") => statuses(&[
            Status::UnknownMethod,
            Status::BadRequest,
            Status::TooLarge,
            Status::Internal,
            Status::Rejected,
        ]),
        () if is("A one-way handler succeeded") => {
            vec![one_way(ran(Status::Ok)), expired(one_way(ran(Status::Ok)))]
        }
        () if is("A `retryable` error") => {
            vec![failed(1, call), failed(2, one_way), failed(2, copying)]
        }
        () if is("The deadline passed") => {
            [Event::Expired, Event::Cancelled(Deadline), ran(Status::Ok), not_sent(Unavailable)]
                .map(|it| expired(call(it)))
                .into()
        }
        () if is("It is a copy") => {
            [Outcome::Answered, Outcome::Completed].map(|it| call(Event::CopyOf(it))).into()
        }
        () if is("The reply queue is missing") => vec![call(not_sent(QueueMissing))],
        // That is no decision: `outbox` is still retrying.
        () if is("The reply cannot be sent yet") => vec![],
        () if is("The reply is refused") => vec![
            call(not_sent(Refused)),
            expired(call(not_sent(MissingOrDenied))),
            Case { time_left: None, ..call(not_sent(Unavailable)) },
            call(Event::CopyOf(Outcome::Undeliverable)),
        ],
        () if is("A one-way handler failed") => {
            vec![
                one_way(ran(Status::Error)),
                failed(3, one_way),
                call(Event::AddressRefused),
                copying(ran(Status::UnknownMethod)),
                copying(Event::Copied(Target::DeadLetters, Err(TransportError::new(Refused, "")))),
            ]
        }
        () if is("With `dead_letter_failures`") => {
            vec![copying(ran(Status::Error)), copying(ran(Status::Internal)), failed(3, copying)]
        }
        () if is("The lease was lost") => [LeaseLost, Stalled, GraceOver]
            .map(Event::Cancelled)
            .into_iter()
            .chain([Event::NotStarted])
            .map(call)
            .collect(),
        () if is("It was waiting at shutdown") => {
            vec![Case { receive_count: 6, ..call(Event::NotStarted) }]
        }
        () if is("It was [taken ahead]") => vec![call(Event::HandedBack)],
        () if is("A job's handler") => {
            vec![
                job(ran(Status::Ok)),
                job(ran(Status::Error)),
                failed(3, job),
                Case { receive_count: 10, ..job(ran(Status::UnknownMethod)) },
            ]
        }
        () if is("A job's method") => vec![
            job(ran(Status::UnknownMethod)),
            job(Event::Recorded(Err(StoreError::transient("")))),
        ],
        () if is("The store lacks") => vec![call(Event::Incomplete(String::new()))],
        () if is("Its claim was lost") => {
            [Cancellation::ClaimLost, Cancellation::Superseded, Cancellation::Restart]
                .map(|it| call(Event::Cancelled(it)))
                .into()
        }
        () if is("It is delayed, and not due") => vec![one_way(Event::Early)],
        () if is("It is delayed, and SQS") => {
            vec![one_way(Event::Copied(Target::NextHop, Err(TransportError::new(Refused, ""))))]
        }
        () if is("A job was not taken") => vec![job(Event::JobLost)],
        () if is("Its caller left") => vec![call(Event::Cancelled(Cancellation::Unwanted))],
        () if is("The handler deferred") => {
            vec![call(Event::Ran(Answer::deferred()))]
        }
        () if is("The layers keep") => vec![one_way(Event::Postponed(secs(60)))],
        () => panic!("the row {row:?} has no case"),
    }
}

#[test]
fn each_row_of_the_manuals_table_holds() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/guarantees.md");
    let page = std::fs::read_to_string(page).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| What happened")).skip(2);
    let mut outcomes = Vec::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let ["", happened, _, request, named, ""] =
            row.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{row}");
        };
        for case in cases(happened) {
            let (replies, outcome, disposal) = case.end();
            assert_eq!(format!("`{outcome:?}`"), named, "{row}");
            assert_eq!(replies, request.contains("after the reply"), "{row}");
            match disposal {
                Disposal::Delete => assert!(request.starts_with("Deleted"), "{row}"),
                Disposal::Release(Duration::ZERO) | Disposal::Leave => {
                    assert!(request.starts_with("Left"), "{row}")
                }
                Disposal::Release(_) => assert!(request.starts_with("Released"), "{row}"),
            }
            outcomes.push(outcome);
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes.len(), Outcome::COUNT);
}

#[test]
fn a_retry_needs_an_attempt_a_receive_and_time() {
    let retrying = (false, Outcome::Retrying, Disposal::Release(secs(2)));
    assert_eq!(Case { receive_count: 11, ..failed(2, call) }.end(), retrying);
    for case in [
        failed(3, call),
        Case { receive_count: 12, ..failed(1, call) },
        Case { time_left: Some(secs(2)), ..failed(2, call) },
    ] {
        assert_eq!(case.end(), (true, Outcome::Answered, Disposal::Delete));
    }
}

#[test]
fn only_a_fifo_queue_ends_the_way_to_the_dead_letters_at_the_deadline() {
    let end = |is_fifo, millis| {
        let (time_left, rules) =
            (Some(Duration::from_millis(millis)), Rules { is_fifo, ..rules() });
        Case { time_left, rules, receive_count: 6, ..call(Event::AddressRefused) }.end().2
    };
    assert_eq!([end(false, 4100), end(false, 0)], [Disposal::Release(secs(32)); 2]);
    assert_eq!([end(true, 4100), end(true, 0)], [Disposal::Release(secs(5)), Disposal::Delete]);
}
