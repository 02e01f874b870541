//! What really happened to each request, and the promises that it is held to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_client::{CallError, Execution, Failure, FailureKind, TransportErrorKind};
use sqs_rpc_core::{OutgoingMessage, ReceivedMessage};
use sqs_rpc_tests::{Seen, attribute, correlation_ids};
use tokio::time::Instant;

use super::actors::{Task, Work};

/// A server learns of its lease only when a response arrives, so it may overstay by that latency.
const OVERLAP_ALLOWED: Duration = Duration::from_millis(500);

/// Timers and SQS's timestamps have whole milliseconds.
const TICK: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(super) struct Ledger(Arc<Mutex<Book>>);

struct Book {
    began: Instant,
    /// Whether the broker makes second copies, which two servers can rightly run at once.
    duplicates: bool,
    requests: Vec<Request>,
    by_handle: BTreeMap<String, usize>,
    by_correlation_id: BTreeMap<String, usize>,
    /// How many handlers each process is running.
    running: BTreeMap<u64, usize>,
    /// The latest request of each FIFO group that has started.
    group_heads: BTreeMap<String, usize>,
    last_received: Option<(Instant, Option<String>)>,
    /// The reply queues that someone has tried to delete.
    deleted_queues: BTreeSet<String>,
    /// The reply queue that its client made after each.
    successors: BTreeMap<String, String>,
    story: Vec<String>,
    broken: Vec<String>,
}

#[derive(Default)]
pub(super) struct Asked {
    /// A one-way request has none.
    pub(super) deadline: Option<Instant>,
    /// Whether the deadline is long after the faults.
    pub(super) is_patient: bool,
    pub(super) has_mailbox: bool,
    /// Only on a FIFO queue.
    pub(super) group: Option<String>,
}

type Answer = Result<(usize, String), CallError<(usize, Work)>>;

#[derive(Default)]
struct Request {
    asked: Asked,
    timed_out: bool,
    /// SQS would not take its reply, although that was small enough and alone.
    was_refused: bool,
    message_ids: BTreeSet<String>,
    starts: usize,
    spans: Vec<(Instant, Instant)>,
    succeeded_in: Vec<u64>,
    finished: bool,
    /// SQS accepted a reply, or said truly that the reply queue is gone.
    reply_settled: bool,
    was_copied: bool,
    dead_lettered: bool,
    sent_one_way: bool,
    said: Option<Execution>,
}

/// One run of a handler, which ends when this is dropped.
pub(super) struct Run {
    ledger: Ledger,
    id: usize,
    process: u64,
    started: Instant,
}

impl Book {
    fn tell(&mut self, id: usize, what: impl std::fmt::Display) {
        self.story.push(format!("{:?} #{id} {what}", self.began.elapsed()));
    }

    fn check_answer(&mut self, task: Task, answer: &Answer) {
        let is_own = match (answer, task.work) {
            (Ok((id, text)), Work::Produce(bytes)) => *id == task.id && text.len() == bytes,
            (Ok((id, _)) | Err(CallError::Method((id, _))), _) => *id == task.id,
            (Err(CallError::Failed(_)), _) => true,
        };
        self.require(task.id, is_own, "a caller gets its own reply, whole");
        let has_reason = match (kind_of(answer), task.work) {
            (Some(FailureKind::Internal), work) => work == Work::Panic,
            (Some(FailureKind::ResponseTooLarge), work) => matches!(work, Work::Produce(800..)),
            _ => true,
        };
        self.require(task.id, has_reason, "only a request's own panic or size fails it");
    }

    /// A panic here would be caught by the server, so broken promises are kept for the verdict.
    fn require(&mut self, id: usize, holds: bool, promise: &str) {
        if !holds {
            self.broken.push(format!("#{id}: {promise}"));
        }
    }
}

fn kind_of(answer: &Answer) -> Option<FailureKind> {
    answer.as_ref().err().and_then(CallError::failure).map(Failure::kind)
}

fn task_id(message: &ReceivedMessage) -> usize {
    serde_json::from_str::<Task>(&message.body).unwrap().id
}

impl Ledger {
    pub(super) fn new(duplicates: bool) -> Self {
        Self(Arc::new(Mutex::new(Book {
            began: Instant::now(),
            duplicates,
            requests: Vec::new(),
            by_handle: BTreeMap::new(),
            by_correlation_id: BTreeMap::new(),
            running: BTreeMap::new(),
            group_heads: BTreeMap::new(),
            last_received: None,
            deleted_queues: BTreeSet::new(),
            successors: BTreeMap::new(),
            story: Vec::new(),
            broken: Vec::new(),
        })))
    }

    pub(super) fn open(&self, asked: Asked) -> usize {
        let requests = &mut self.0.lock().requests;
        requests.push(Request { asked, ..Request::default() });
        requests.len() - 1
    }

    pub(super) fn starts(&self, id: usize) -> usize {
        self.0.lock().requests[id].starts
    }

    pub(super) fn start(&self, id: usize, process: u64, slots: usize) -> Run {
        let book = &mut *self.0.lock();
        book.tell(id, format_args!("starts in {process:x}"));
        book.requests[id].starts += 1;
        let running = *book.running.entry(process).and_modify(|it| *it += 1).or_insert(1);
        book.require(id, running <= slots, "no more handlers run than a server has slots");
        let request = &book.requests[id];
        // If its reply was refused, a later message for it may be a redrive, which asks for a run.
        let allowed = if request.was_refused { request.message_ids.len() } else { 1 };
        let is_new_here =
            request.succeeded_in.iter().filter(|it| **it == process).count() < allowed;
        book.require(id, is_new_here, "a process does not run a finished request again");
        if let Some(group) = book.requests[id].asked.group.clone()
            && let Some(head) = book.group_heads.insert(group, id)
        {
            book.tell(id, format_args!("follows #{head} in its group"));
            book.require(id, head <= id, "a FIFO group runs in the order of its requests");
        }
        Run { ledger: self.clone(), id, process, started: Instant::now() }
    }

    pub(super) fn deleting_queue(&self, queue: &str) {
        self.0.lock().deleted_queues.insert(name_of(queue).to_owned());
    }

    pub(super) fn replacing_queue(&self, old: String, new: &str) {
        self.0.lock().successors.insert(old, new.to_owned());
    }

    pub(super) fn refusing(&self, message: &OutgoingMessage) {
        let book = &mut *self.0.lock();
        if let [id] = &correlation_ids(&message.attributes, &message.body)[..] {
            book.requests[book.by_correlation_id[id]].was_refused = true;
        }
    }

    pub(super) fn server_saw(&self, seen: Seen<'_>) {
        let book = &mut *self.0.lock();
        match seen {
            Seen::Received(message) => {
                let id = task_id(message);
                book.tell(id, format_args!("delivery {}", message.receive_count));
                let now = (Instant::now(), book.requests[id].asked.group.clone());
                if now.1.is_some() && book.last_received.replace(now.clone()) == Some(now) {
                    book.tell(id, "comes behind another of its group");
                }
                book.requests[id].message_ids.insert(message.message_id.clone());
                book.by_handle.insert(message.receipt_handle.clone(), id);
                let correlation_id = correlation_ids(&message.attributes, "").remove(0);
                book.by_correlation_id.insert(correlation_id, id);
            }
            Seen::Sent(copy, _, error) if attribute(&copy.attributes, "Method").is_some() => {
                let id = book.by_correlation_id[&correlation_ids(&copy.attributes, "")[0]];
                book.tell(id, format_args!("is copied: {error:?}"));
                book.requests[id].was_copied |= error.is_none();
            }
            Seen::Sent(reply, queue, error) => {
                let is_gone = error == Some(TransportErrorKind::QueueMissing)
                    && book.deleted_queues.contains(name_of(queue));
                let ids = correlation_ids(&reply.attributes, &reply.body);
                let how = if ids.len() > 1 { " in a pack" } else { "" };
                for id in ids {
                    let id = book.by_correlation_id[&id];
                    book.tell(id, format_args!("is answered{how}: {error:?}"));
                    book.requests[id].reply_settled |= error.is_none() || is_gone;
                    book.requests[id].was_refused |=
                        error == Some(TransportErrorKind::MissingOrDenied);
                }
            }
            Seen::Deleting(handle) => {
                let id = book.by_handle[handle];
                let request = &book.requests[id];
                let is_done = match request.asked.deadline {
                    Some(deadline) => request.reply_settled || deadline <= Instant::now() + TICK,
                    None if request.asked.has_mailbox => request.reply_settled,
                    None => !request.succeeded_in.is_empty(),
                };
                book.require(
                    id,
                    is_done || request.was_copied,
                    "a request is deleted only once it is answered or expired",
                );
            }
        }
    }

    /// `queue` is the reply queue that the client had when the call began, if it had one.
    pub(super) fn call_ended(&self, task: Task, queue: Option<String>, result: Answer) {
        let (book, id) = (&mut *self.0.lock(), task.id);
        book.tell(id, format_args!("ends with {:?}", result.as_ref().map(|(id, _)| id)));
        // If that had lapsed, as when the clock jumps, the call has used a later one.
        let later = |name: &&str| book.successors.get(*name).map(String::as_str);
        let may_be_deleted = queue.as_deref().is_none_or(|it| {
            std::iter::successors(Some(name_of(it)), later)
                .any(|it| book.deleted_queues.contains(it))
        });
        let holds = kind_of(&result) != Some(FailureKind::ReplyQueueLost) || may_be_deleted;
        book.require(id, holds, "a reply queue is given up only if it was deleted");
        book.check_answer(task, &result);
        let request = &mut book.requests[id];
        request.timed_out = kind_of(&result) == Some(FailureKind::TimedOut);
        let in_time =
            request.asked.deadline.is_some_and(|deadline| Instant::now() <= deadline + TICK);
        let is_first = request
            .said
            .replace(result.map_or_else(|it| it.execution(), |_| Execution::Ran))
            .is_none();
        book.require(id, in_time && is_first, "a call ends once, and in time");
    }

    pub(super) fn mail_came(&self, task: Task, result: Answer) {
        let book = &mut *self.0.lock();
        book.tell(task.id, format_args!("gets mail: {:?}", result.as_ref().map(|(id, _)| id)));
        book.check_answer(task, &result);
    }

    pub(super) fn send_ended(&self, id: usize, result: Result<String, Failure>) {
        let book = &mut *self.0.lock();
        book.tell(id, format_args!("is sent: {result:?}"));
        book.requests[id].sent_one_way = result.is_ok();
        book.requests[id].said = result.err().map(|failure| failure.execution());
    }

    pub(super) fn dead_lettered(&self, message: &ReceivedMessage) {
        self.0.lock().requests[task_id(message)].dead_lettered = true;
    }

    /// Checks what can only be known at the end, and gives the story.
    pub(super) fn verdict(&self) -> Vec<String> {
        let book = &mut *self.0.lock();
        for (id, request) in std::mem::take(&mut book.requests).into_iter().enumerate() {
            let is_true = match request.said {
                Some(Execution::DidNotRun) => request.starts == 0 && request.message_ids.is_empty(),
                Some(Execution::Ran) => request.finished,
                _ => true,
            };
            book.require(id, is_true, "what a caller is told of its handler is true");
            // A group waits for each failing request before it to be dead-lettered.
            let is_excused =
                request.was_refused && request.dead_lettered || request.asked.group.is_some();
            let is_stuck = request.asked.is_patient && request.timed_out && !is_excused;
            book.require(
                id,
                !is_stuck,
                "a call with time left is answered, unless SQS refuses that",
            );
            let is_kept =
                !request.succeeded_in.is_empty() || request.reply_settled || request.dead_lettered;
            book.require(id, is_kept || !request.sent_one_way, "an accepted request is not lost");
            let has_had_its_turn =
                request.starts > 0 || request.was_refused || !request.dead_lettered;
            book.require(
                id,
                has_had_its_turn,
                "waiting, for a slot or in a group, makes no dead letter",
            );

            let overlap = |(place, (start, end)): (usize, &(Instant, Instant))| {
                let mut others = request.spans[..place].iter();
                others.any(|other| other.1.min(*end) > other.0.max(*start) + OVERLAP_ALLOWED)
            };
            let is_one_message = !book.duplicates && request.message_ids.len() == 1;
            let overlaps = is_one_message && request.spans.iter().enumerate().any(overlap);
            book.require(id, !overlaps, "a lease keeps a running request from other servers");
        }
        if let Some((id, _)) = book.broken.first().and_then(|first| first.split_once(':')) {
            let lines: Vec<_> =
                book.story.iter().filter(|line| line.contains(&format!("{id} "))).collect();
            panic!("broken: {:#?}\nthe story of the first: {lines:#?}", book.broken);
        }
        std::mem::take(&mut book.story)
    }
}

impl Run {
    pub(super) fn finish(self, succeeded: bool) {
        let request = &mut self.ledger.0.lock().requests[self.id];
        request.finished = true;
        request.succeeded_in.extend(succeeded.then_some(self.process));
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let book = &mut *self.ledger.0.lock();
        book.tell(self.id, format_args!("stops in {:x}", self.process));
        book.running.entry(self.process).and_modify(|it| *it -= 1);
        if let Some(request) = book.requests.get_mut(self.id) {
            request.spans.push((self.started, Instant::now()));
        }
    }
}

fn name_of(queue: &str) -> &str {
    queue.rsplit('/').next().unwrap()
}
