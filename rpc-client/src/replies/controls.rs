//! Sends cancels and credit to running handlers.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use sqs_rpc_core::protocol::{
    Attribute, CONTROL_QUEUE_PREFIX, Control, QueuePath, address_to, split_address,
};
use sqs_rpc_core::runtime::{AfterAttempt, Attempt, BatchEntry, Batcher, LogLimit, SqsClient};
use sqs_rpc_core::{
    BatchResult, OutgoingMessage, ReceivedMessage, TransportError, TransportErrorKind, warn_limited,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::pending::Pending;
use crate::error::{Failure, FailureKind};

/// A message that is given up, or finds no room, is asked for again by its run's next notice.
const MAX_ATTEMPTS: u32 = 5;
const MAX_UNSENT: usize = 20_000;
const MAX_ADDRESS_BYTES: usize = 512;

#[derive(Debug)]
pub(crate) struct Controls {
    sqs: Arc<SqsClient>,
    outbox: Batcher<QueuedControl>,
    room: Arc<Semaphore>,
    /// The owners of the client's services.
    accounts: RwLock<BTreeSet<String>>,
    log: Arc<LogLimit>,
}

impl Controls {
    pub(crate) fn new(sqs: &Arc<SqsClient>) -> Arc<Self> {
        let (outbox, room) =
            (Batcher::new(sqs.clone(), None), Arc::new(Semaphore::new(MAX_UNSENT)));
        let (accounts, log) = Default::default();
        Arc::new(Self { sqs: sqs.clone(), outbox, room, accounts, log })
    }

    /// Accepts control queues from now on in the account that owns `queue`.
    pub(crate) fn trust_owner_of(&self, queue: &str) {
        let account = QueuePath::parse(queue).and_then(|path| path.account);
        self.accounts.write().extend(account.map(str::to_owned));
    }

    /// Where the run that sent `message` can be reached. Unchecked, that would let whoever can
    /// write to the reply queue make us write to any other.
    pub(crate) fn address_in(&self, message: &ReceivedMessage) -> Option<Arc<str>> {
        let address =
            Attribute::ControlQueueUrl.get(message).filter(|it| it.len() <= MAX_ADDRESS_BYTES)?;
        let (queue, name) = split_address(address);
        let QueuePath { account, name: host } = QueuePath::parse(queue)?;
        let is_accepted = host.starts_with(CONTROL_QUEUE_PREFIX)
            && !name?.is_empty()
            && self.accounts.read().contains(account?);
        is_accepted.then(|| address.clone())
    }

    /// `needed_by` is the stream that cannot go on if SQS refuses this.
    pub(crate) fn send(&self, address: &Arc<str>, control: Control, needed_by: Weak<Pending>) {
        let Ok(_place) = self.room.clone().try_acquire_owned() else { return };
        let mut message = OutgoingMessage::new(control.write());
        let queue = address_to(&mut message, address, "", || self.sqs.entropy().id());
        self.outbox
            .push(queue, QueuedControl { message, needed_by, log: self.log.clone(), _place });
    }

    pub(crate) fn cancel(&self, address: Option<Arc<str>>) {
        if let Some(address) = address {
            self.send(&address, Control::Cancel, Weak::new());
        }
    }

    pub(crate) async fn flush(&self) {
        self.outbox.flush().await;
    }
}

#[derive(Debug)]
struct QueuedControl {
    message: OutgoingMessage,
    needed_by: Weak<Pending>,
    log: Arc<LogLimit>,
    _place: OwnedSemaphorePermit,
}

impl BatchEntry for QueuedControl {
    type Wire = OutgoingMessage;

    async fn request(sqs: &SqsClient, queue: &str, batch: &[OutgoingMessage]) -> BatchResult {
        sqs.send(queue, batch).await
    }

    fn begin(&mut self) -> Option<OutgoingMessage> {
        Some(self.message.clone())
    }

    fn finish(&mut self, result: Result<(), TransportError>, attempt: Attempt) -> AfterAttempt {
        let Err(error) = result else { return AfterAttempt::Done };
        if error.is_transient() && attempt.number < MAX_ATTEMPTS {
            return AfterAttempt::Retry;
        }
        // A queue that is missing belonged to a server that has stopped.
        if error.kind() != TransportErrorKind::QueueMissing {
            warn_limited!(self.log, %error, "could not send to a server's control queue");
        }
        if let Some(stream) =
            self.needed_by.upgrade().filter(|_| error.kind() == TransportErrorKind::Refused)
        {
            let message = "SQS refused the stream's credit; allow sqs:SendMessage on rpc-control-*";
            let mut failure = Failure::unsent(FailureKind::Refused, message);
            failure.cause = Some(error);
            stream.end(Err(failure));
        }
        AfterAttempt::Done
    }
}
