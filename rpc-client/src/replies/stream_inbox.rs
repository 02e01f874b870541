//! What has come of a stream, shared by its user and the reader of replies.

use std::sync::{Arc, Weak};
use std::task::Waker;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::{
    Attribute, Control, NOTICE_INTERVAL, Reply, Status, may_have_more_items,
};
use tokio::time::{Instant, sleep};

use super::controls::Controls;
use super::pending::Pending;
use super::stream_reader::{Content, MOST_ITEMS, Part, StreamReader, Taken};
use crate::error::{Failure, FailureKind};

const MAX_RUN_BYTES: usize = 256;

/// It lasts through all the attempts of its call.
#[derive(Debug, Default)]
pub(crate) struct StreamInbox {
    state: Mutex<State>,
    user: AtomicWaker,
}

#[derive(Debug, Default)]
struct State {
    reader: StreamReader,
    attempt: Weak<Pending>,
    controls: Weak<Controls>,
}

impl StreamInbox {
    /// Drops what an earlier attempt has left.
    pub(crate) fn begin(&self, attempt: &Arc<Pending>, controls: &Arc<Controls>) {
        let mut state = self.state.lock();
        state.reader.reset();
        (state.attempt, state.controls) = (Arc::downgrade(attempt), Arc::downgrade(controls));
    }

    /// Takes a message for `attempt`, and ends that once the stream is whole or broken.
    pub(crate) fn hear(
        &self,
        attempt: &Pending,
        message: &ReceivedMessage,
        address: Option<Arc<str>>,
    ) {
        let mut state = self.state.lock();
        if !std::ptr::eq(state.attempt.as_ptr(), attempt) {
            return;
        }
        let reply = Reply::read(message);
        let heard = match Attribute::Run.get(message) {
            // From a server that has no such stream.
            None if reply.status.is_final() => {
                state.reader.reset();
                Ok(Some(reply))
            }
            _ => part(message, reply, address).and_then(|it| state.reader.hear(it, Instant::now())),
        };
        if let Some(address) = state.reader.address() {
            attempt.note_run(address.clone());
        }
        let broken = |problem| Failure::unsure(FailureKind::BadReply, problem);
        if let Some(ending) = heard.map_err(broken).transpose() {
            attempt.end(ending);
        }
        state.send();
        self.user.wake();
    }

    /// Takes a part from a fake, which has only one run.
    pub(crate) fn give(&self, content: Content) {
        let part = Part { run: Arc::default(), address: Some(Arc::default()), content };
        let _within_its_credit = self.state.lock().reader.hear(part, Instant::now());
    }

    /// Ends once the stream can only go on by a new attempt, and drops what this one has brought.
    pub(crate) async fn until_stranded(&self) {
        loop {
            sleep(NOTICE_INTERVAL).await;
            let reader = &mut self.state.lock().reader;
            if reader.is_stranded(Instant::now()) {
                return reader.reset();
            }
        }
    }

    /// Has `waker` woken by the next message.
    pub(crate) fn wake_at_next(&self, waker: &Waker) {
        self.user.register(waker);
    }

    pub(crate) fn has_started(&self) -> bool {
        self.state.lock().reader.address().is_some()
    }

    pub(crate) fn take(&self) -> Option<Taken> {
        let mut state = self.state.lock();
        state.reader.take().inspect(|_| state.send())
    }
}

impl State {
    fn send(&mut self) {
        for (address, control) in self.reader.outbox.drain(..) {
            let is_credit = matches!(control, Control::Credit(_));
            let needed_by = if is_credit { self.attempt.clone() } else { Weak::new() };
            self.controls.upgrade().inspect(|controls| controls.send(&address, control, needed_by));
        }
    }
}

fn part(
    message: &ReceivedMessage,
    reply: Reply,
    address: Option<Arc<str>>,
) -> Result<Part, &'static str> {
    let run = Attribute::Run.get(message).filter(|run| run.len() <= MAX_RUN_BYTES);
    let run = run.ok_or("a message of the stream names no Run")?.clone();
    let sequence = Attribute::Sequence.get(message).and_then(|number| number.parse().ok());
    let sequence = sequence.ok_or("a message of the stream has no Sequence");
    let content = match reply.status {
        Status::Started | Status::Items if address.is_none() => {
            return Err(
                "the stream's ControlQueueUrl is no rpc-control- queue of the service's account",
            );
        }
        Status::Started => Content::Notice,
        Status::Items if may_have_more_items(&reply.body, MOST_ITEMS) => {
            return Err("the stream's items are no JSON array within its credit");
        }
        Status::Items => {
            let items = serde_json::from_str(&reply.body)
                .map_err(|_| "the stream's items are no JSON array")?;
            Content::Items { first: sequence?, items }
        }
        _ => Content::End { count: sequence?, reply },
    };
    Ok(Part { run, address, content })
}
