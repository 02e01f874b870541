//! Sends replies in batches, retrying until each is accepted or hopeless.

use std::sync::Arc;

use futures_util::future::join_all;
use sqs_rpc_core::protocol::{MAX_BATCH_ENTRIES, message_size, pack, whole_seconds_in};
use sqs_rpc_core::runtime::{AfterAttempt, Attempt, BatchEntry, Batcher, SqsClient, each_result};
use sqs_rpc_core::{BatchResult, OutgoingMessage, TransportError, TransportErrorKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

/// The replies on their way. Each is awaited by a request that holds a slot or a place, which bounds them.
#[derive(Debug)]
pub(super) struct Outbox(Batcher<QueuedReply>);

/// How one message is sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct SendOptions {
    /// No retry starts after this.
    pub(super) give_up_at: Instant,
    /// Until this, its queue may be missing only because it is new.
    pub(super) new_until: Instant,
    pub(super) may_pack: bool,
    /// When it should become visible, however long it takes to send.
    pub(super) appears_at: Option<Instant>,
}

impl Outbox {
    pub(super) fn new(sqs: Arc<SqsClient>) -> Self {
        Self(Batcher::new(sqs, None))
    }

    /// Dropping the future stops the retries.
    pub(super) fn send(
        &self,
        queue: Arc<str>,
        message: OutgoingMessage,
        options: SendOptions,
    ) -> impl Future<Output = Result<(), TransportError>> + use<> {
        let (done, result) = oneshot::channel();
        let size_in_pack = options.may_pack.then(|| pack::size_of_entry(&message)).flatten();
        let reply = Arc::new(Packable { message, size_in_pack });
        self.0.push(queue, QueuedReply { reply, options, last_error: None, done: Some(done) });
        let stopped =
            |_| Err(TransportError::new(TransportErrorKind::Uncertain, "the sender stopped"));
        async move { result.await.unwrap_or_else(stopped) }
    }
}

#[derive(Debug)]
struct QueuedReply {
    reply: Arc<Packable>,
    options: SendOptions,
    last_error: Option<TransportError>,
    done: Option<oneshot::Sender<Result<(), TransportError>>>,
}

impl QueuedReply {
    fn report(&mut self, result: Result<(), TransportError>) {
        let _unless_dropped = self.done.take().map(|done| done.send(result));
    }
}

impl BatchEntry for QueuedReply {
    type Wire = Arc<Packable>;

    async fn request(sqs: &SqsClient, queue: &str, batch: &[Arc<Packable>]) -> BatchResult {
        send_packed(sqs, queue, batch).await
    }

    fn size(&self) -> usize {
        message_size(&self.reply.message)
    }

    fn size_in_pack(&self) -> Option<usize> {
        self.reply.size_in_pack
    }

    fn begin(&mut self) -> Option<Arc<Packable>> {
        if let Some(error) = self.last_error.take_if(|_| Instant::now() >= self.options.give_up_at)
        {
            self.report(Err(error));
        }
        if let Some(at) = self.options.appears_at {
            let delay = whole_seconds_in(at.duration_since(Instant::now()));
            Arc::make_mut(&mut self.reply).message.delay = Some(delay);
        }
        self.done.as_ref().filter(|done| !done.is_closed()).map(|_| self.reply.clone())
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> AfterAttempt {
        match result {
            Err(error) if error.is_transient() => {
                self.last_error = Some(error);
                AfterAttempt::Retry
            }
            Err(error)
                if error.may_be_missing()
                    && attempt.queue_may_be_new
                    && Instant::now() < self.options.new_until =>
            {
                self.last_error = Some(error);
                AfterAttempt::AwaitQueue
            }
            result => {
                self.report(result);
                AfterAttempt::Done
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Packable {
    message: OutgoingMessage,
    size_in_pack: Option<usize>,
}

type Results = Vec<Result<(), TransportError>>;

/// Sends a batch, with the small replies in one pack.
async fn send_packed(sqs: &SqsClient, queue: &str, batch: &[Arc<Packable>]) -> BatchResult {
    let (packed, single): (Vec<_>, Vec<_>) =
        batch.iter().map(|it| &**it).partition(|it| it.size_in_pack.is_some());
    let copy = |reply: &Packable| reply.message.clone();
    if packed.len() < 2 {
        return sqs.send(queue, &Vec::from_iter(batch.iter().map(|it| copy(it)))).await;
    }
    let mut messages = vec![pack::write(packed.iter().map(|it| &it.message))];
    messages.extend(single.into_iter().map(copy));
    let mut of_single = send_each(sqs, queue, &messages).await;
    let of_packed = match of_single.remove(0) {
        // Perhaps the queue takes only smaller messages.
        Err(error) if error.kind() == TransportErrorKind::Refused => {
            let messages = Vec::from_iter(packed.into_iter().map(copy));
            let sends = messages.chunks(MAX_BATCH_ENTRIES).map(|it| send_each(sqs, queue, it));
            join_all(sends).await.concat()
        }
        result => vec![result; packed.len()],
    };
    let (mut of_packed, mut of_single) = (of_packed.into_iter(), of_single.into_iter());
    let result = |reply: &Arc<Packable>| match reply.size_in_pack {
        Some(_) => of_packed.next(),
        None => of_single.next(),
    };
    Ok(batch.iter().map_while(result).collect())
}

async fn send_each(sqs: &SqsClient, queue: &str, messages: &[OutgoingMessage]) -> Results {
    each_result(sqs.send(queue, messages).await, messages.len())
}
