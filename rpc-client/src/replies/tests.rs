//! How replies and messages are taken in, with no queue.

use std::sync::Arc;

use futures_util::FutureExt;
use sqs_rpc_core::protocol::{Reply, Status};
use sqs_rpc_core::runtime::{AfterAttempt, Attempt, BatchEntry};
use sqs_rpc_core::{OutgoingMessage, ReceivedMessage, TransportError, TransportErrorKind};

use super::{Mailbox, MailboxMemory, Message, Pending, QueuedRequest, decode};
use crate::error::{CallError, Execution, Failure, FailureKind, VirtualQueueError};

fn queued() -> QueuedRequest {
    let (pending, message) = (Pending::new(true), OutgoingMessage::new("x"));
    QueuedRequest { pending, message, expires_at: None, appears_at: None, fitted: None }
}

#[test]
fn a_failure_says_that_the_handler_did_not_run_only_if_no_send_can_have_arrived() {
    use TransportErrorKind::{Unavailable, Uncertain};
    let after = |errors: &[TransportErrorKind], is_sending: bool| {
        let mut request = queued();
        for &kind in errors {
            request.begin().unwrap();
            let attempt = Attempt { number: 1, queue_may_be_new: false };
            assert_eq!(
                request.finish(Err(TransportError::new(kind, "")), attempt),
                AfterAttempt::Retry
            );
        }
        is_sending.then(|| request.begin().unwrap());
        let failure = request.pending.fail(Failure::closed()).unwrap_err();
        assert!(request.begin().is_none(), "nothing is sent after the end");
        failure.execution()
    };
    assert_eq!(after(&[Unavailable, Unavailable], false), Execution::DidNotRun);
    assert_eq!(after(&[Uncertain, Unavailable], false), Execution::MayHaveRun);
    assert_eq!(after(&[], true), Execution::MayHaveRun);
}

#[test]
fn the_first_end_wins() {
    let pending = Pending::new(true);
    assert!(pending.ending().now_or_never().is_none());
    assert!(pending.end(Ok(Reply::new(Status::Ok, "first"))));
    assert!(!pending.end(Ok(Reply::new(Status::Ok, "second"))));
    assert_eq!(&*pending.fail(Failure::closed()).unwrap().body, "first");
}

#[test]
fn a_reply_that_does_not_fit_the_methods_types_is_kept_in_the_failure() {
    let read = |status, body| decode::json::<u8, bool>(&Reply::new(status, body));
    assert_eq!(read(Status::Ok, "7").unwrap(), 7);
    assert!(matches!(read(Status::Error, "true"), Err(CallError::Method(true))));
    let Err(CallError::Failed(failure)) = read(Status::Error, "7") else { panic!("it was read") };
    assert_eq!((failure.kind(), failure.reply()), (FailureKind::BadReply, Some(Err("7"))));
    assert_eq!(read(Status::TooLarge, "").unwrap_err().execution(), Execution::Ran);
    assert_eq!(read(Status::BadRequest, "").unwrap_err().execution(), Execution::MayHaveRun);
}

fn offer(mailbox: &Mailbox, sizes: &[usize]) {
    for &size in sizes {
        let mut message = ReceivedMessage::default();
        message.body = "x".repeat(size).into();
        assert!(mailbox.offer(Message::read(&message)));
    }
}

fn take(mailbox: &Mailbox) -> Result<Option<usize>, VirtualQueueError> {
    mailbox.take().map(|message| message.map(|it| it.body().len()))
}

#[test]
fn a_mailbox_reports_a_loss_in_its_place_and_its_end_last() {
    let mailbox = Mailbox::new("host".into(), MailboxMemory::new(1000, 1000));
    offer(&mailbox, &[500, 500, 500, 100]);
    mailbox.end(VirtualQueueError::Closed);
    let (lost, closed) = (Err(VirtualQueueError::Overflowed), Err(VirtualQueueError::Closed));
    assert_eq!([(); 4].map(|()| take(&mailbox)), [Ok(Some(500)), lost, Ok(Some(100)), closed]);
    assert_eq!(mailbox.reported_loss(), 2);
}

#[test]
fn an_empty_mailbox_takes_any_message_while_all_are_within_twice_their_bound() {
    let memory = MailboxMemory::new(1000, 1000);
    let [first, second] = [(); 2].map(|()| Mailbox::new("host".into(), Arc::clone(&memory)));
    offer(&first, &[5000]);
    offer(&second, &[1]);
    assert_eq!(take(&second), Err(VirtualQueueError::Overflowed));
    drop(first);
    offer(&second, &[5000]);
    assert_eq!(take(&second), Ok(Some(5000)));
}
