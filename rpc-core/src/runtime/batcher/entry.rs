//! What a batcher asks of the things that it sends.

use crate::runtime::sqs_client::SqsClient;
use crate::transport::{BatchResult, TransportError};

/// Something to be done to a queue as one entry of a batch request.
pub trait BatchEntry: Send + Sized + 'static {
    /// What the transport is given for this entry.
    type Wire: Send + Sync;

    /// Makes one batch request.
    fn request(
        sqs: &SqsClient,
        queue: &str,
        batch: &[Self::Wire],
    ) -> impl Future<Output = BatchResult> + Send;

    /// The bytes that count towards a batch's limit.
    fn size(&self) -> usize {
        0
    }

    /// The room that it takes in a pack, if [`request`](Self::request) will put it in one. A batch
    /// has up to one pack, in one of its ten places.
    fn size_in_pack(&self) -> Option<usize> {
        None
    }

    /// Entries of one group go out one at a time, in order, since each can fail on its own.
    fn group(&self) -> Option<&str> {
        None
    }

    /// Starts an attempt, or gives `None` if the entry is no longer wanted.
    fn begin(&mut self) -> Option<Self::Wire>;

    /// Takes the result of an attempt.
    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> AfterAttempt;
}

/// One try of an entry.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// Which try it is, from 1.
    pub number: u32,
    /// Whether its queue was first used so lately that it may be missing only because it is new.
    pub queue_may_be_new: bool,
}

/// What becomes of an entry after an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterAttempt {
    /// It is dropped.
    Done,
    /// It is tried again after a pause.
    Retry,
    /// Its queue may not have appeared yet, which is no failure: the pause stays short.
    AwaitQueue,
}
