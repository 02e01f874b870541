//! Sends replies in batches, retrying until each is accepted or hopeless.

use std::sync::Arc;

use sqs_rpc_core::internal::limits::message_size;
use sqs_rpc_core::internal::{
    Attempt, Batcher, Entry, Link, Next, is_transient, may_be_missing, pack,
};
use sqs_rpc_core::{BatchResult, OutgoingMessage, TransportError, TransportErrorKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::packing::{self, Parcel};

/// The replies on their way. Each is awaited by a request that holds a slot, which bounds them.
#[derive(Debug)]
pub(super) struct Outbox(Batcher<Outbound>);

/// How one message is sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// No retry starts after this.
    pub(super) give_up_at: Instant,
    /// Until this, its queue may be missing only because it is new.
    pub(super) new_until: Instant,
    pub(super) may_pack: bool,
}

impl Outbox {
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self(Batcher::new(link, None))
    }

    /// Dropping the future stops the retries.
    pub(super) fn send(
        &self,
        queue: Arc<str>,
        message: OutgoingMessage,
        terms: Terms,
    ) -> impl Future<Output = Result<(), TransportError>> + use<> {
        let (done, result) = oneshot::channel();
        let size_in_pack = terms.may_pack.then(|| pack::size_of_entry(&message)).flatten();
        let parcel = Arc::new(Parcel { message, size_in_pack });
        self.0.push(queue, Outbound { parcel, terms, last_error: None, done: Some(done) });
        async {
            let stopped =
                || TransportError::new(TransportErrorKind::Uncertain, "the sender stopped");
            result.await.unwrap_or_else(|_| Err(stopped()))
        }
    }
}

#[derive(Debug)]
struct Outbound {
    parcel: Arc<Parcel>,
    terms: Terms,
    last_error: Option<TransportError>,
    done: Option<oneshot::Sender<Result<(), TransportError>>>,
}

impl Outbound {
    fn report(&mut self, result: Result<(), TransportError>) {
        if let Some(done) = self.done.take() {
            let _ = done.send(result);
        }
    }
}

impl Entry for Outbound {
    type Wire = Arc<Parcel>;

    async fn request(link: &Link, queue: &str, batch: &[Arc<Parcel>]) -> BatchResult {
        packing::send(link, queue, batch).await
    }

    fn size(&self) -> usize {
        message_size(&self.parcel.message)
    }

    fn size_in_pack(&self) -> Option<usize> {
        self.parcel.size_in_pack
    }

    fn begin(&mut self) -> Option<Arc<Parcel>> {
        if let Some(error) = self.last_error.take_if(|_| Instant::now() >= self.terms.give_up_at) {
            self.report(Err(error));
        }
        self.done.as_ref().filter(|done| !done.is_closed()).map(|_| self.parcel.clone())
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> Next {
        match result {
            Err(error) if is_transient(&error) => {
                self.last_error = Some(error);
                Next::Retry
            }
            Err(error)
                if may_be_missing(&error)
                    && attempt.queue_may_be_new
                    && Instant::now() < self.terms.new_until =>
            {
                self.last_error = Some(error);
                Next::AwaitQueue
            }
            result => {
                self.report(result);
                Next::Done
            }
        }
    }
}
