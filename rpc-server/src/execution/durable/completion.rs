//! What a handler of `route_once` writes its result with.

use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use sqs_rpc_core::protocol::{
    RESULT_RETENTION, RESULTS, Record, Reply, Status, completion_text, millis,
};
use sqs_rpc_core::runtime::{Entropy, StoreClient};
use sqs_rpc_core::{Method, to_json};

/// The place of one operation's result.
#[derive(Clone)]
pub(crate) struct ResultSlot {
    pub(super) key: String,
    /// What its record has whatever the result is.
    pub(super) blank: Record,
    /// None in a test.
    pub(super) store: Option<Arc<StoreClient>>,
}

impl ResultSlot {
    pub(super) fn record(&self, reply: Reply) -> Record {
        match &self.store {
            Some(store) => self.blank.done(&store.fit(reply), store.now()),
            None => self.blank.done(&reply, self.blank.time),
        }
    }
}

/// The operation that a handler of [`route_once`](crate::ServerBuilder::route_once) is running.
#[derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("Once")]
pub struct Once<M> {
    slot: ResultSlot,
    method: PhantomData<fn(M)>,
}

impl<M: Method> Once<M> {
    pub(crate) fn new(slot: ResultSlot) -> Self {
        Self { slot, method: PhantomData }
    }

    /// A new operation, for calling a handler directly. Its clones are the same operation.
    pub fn for_test() -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, millis);
        let blank = Record::new(String::new(), now, RESULT_RETENTION, None);
        Self::new(ResultSlot {
            key: format!("{RESULTS}{}", Entropy::new(None).id()),
            blank,
            store: None,
        })
    }

    /// Makes what the handler's transaction must write for `response` to be the result. A handler that
    /// retries its transaction can call this again.
    ///
    /// # Errors
    /// When the response has no JSON form, as with NaN, or is over the server's `max_payload_bytes`.
    pub fn complete(&self, response: &M::Response) -> Result<Completion, serde_json::Error> {
        let record = self.slot.record(Reply::new(Status::Ok, to_json(response)?));
        // Its effect would commit, and its caller be told of a failure.
        if let Some(failure) = record.reply().filter(|reply| reply.status != Status::Ok) {
            return Err(serde::ser::Error::custom(failure.explanation()));
        }
        Ok(Completion { text: completion_text(&self.slot.key, &record) })
    }
}

/// A result that is yet to be written. Run [`SQL`](Self::SQL) with its [`text`](Self::text) as the last
/// statement of the transaction, and commit within ten seconds.
#[derive(derive_more::Debug)]
#[must_use = "the result counts only once a transaction has written it"]
#[debug("Completion")]
pub struct Completion {
    text: String,
}

impl Completion {
    /// The statement, for any driver. It fails if the operation already has a result, and so takes
    /// this run's effect with it. Never catch that failure with a savepoint.
    pub const SQL: &'static str = "SELECT sqs_rpc.complete($1)";

    /// The statement's parameter.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Says that the transaction has committed. The server checks that.
    pub fn committed<M>(self) -> Completed<M> {
        Completed(PhantomData)
    }
}

/// What a handler of [`route_once`](crate::ServerBuilder::route_once) returns in place of its response,
/// which the server reads from the database.
#[derive(derive_more::Debug)]
#[debug("Completed")]
pub struct Completed<M>(PhantomData<fn(M)>);
