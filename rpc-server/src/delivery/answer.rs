//! What came of running a request.

use std::any::Any;

use sqs_rpc_core::protocol::{Reply, Status};
use sqs_rpc_core::runtime::{BoxError, Ending};
use sqs_rpc_core::store::StoreError;
use sqs_rpc_core::{Method, Rejection, RejectionCode, to_json};

/// What came of the layers and the handler: an answer, or what kept the handler from running.
pub(crate) type Handled = Result<Answer, Obstacle>;

/// Why a request cannot run now.
#[derive(Clone, Debug, derive_more::From)]
pub(crate) enum Obstacle {
    /// Another run has claimed the record with this key.
    Claimed(String),
    #[from]
    Store(StoreError),
}

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    /// Whether another attempt is better than this reply.
    pub(crate) retryable: bool,
    /// Whether someone else will reply.
    pub(crate) is_deferred: bool,
    has_panicked: bool,
    /// What went wrong, and why. The cause may hold the server's secrets, so it is for the log.
    pub(crate) for_log: Option<(&'static str, String)>,
}

impl Answer {
    pub(crate) fn new(reply: Reply) -> Self {
        Self { reply, retryable: false, is_deferred: false, has_panicked: false, for_log: None }
    }

    pub(crate) fn failure(status: Status, explanation: impl Into<String>) -> Self {
        Self::new(Reply::failure(status, explanation))
    }

    pub(crate) fn rejected(rejection: Rejection) -> Self {
        Self::new(Reply::rejected(rejection))
    }

    /// The server's own failure. The caller is told the `problem`, but not its `cause`.
    pub(crate) fn internal(problem: &'static str, cause: String) -> Self {
        let explanation = format!("{problem}; the server's log has the cause");
        Self { for_log: Some((problem, cause)), ..Self::failure(Status::Internal, explanation) }
    }

    /// The same, with what `other` would have logged.
    pub(crate) fn with_log_of(self, other: Self) -> Self {
        Self { for_log: other.for_log, ..self }
    }

    pub(crate) fn store_refused(error: &StoreError) -> Self {
        Self::internal("the server's store refused what the request needs", error.to_string())
    }

    pub(crate) fn panicked(problem: &'static str, panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref().copied()).unwrap_or_default();
        Self { has_panicked: true, ..Self::internal(problem, text.to_owned()) }
    }

    /// What a layer's error means. Only a rejection is meant for the caller.
    pub(crate) fn of_layer(error: BoxError) -> Result<Self, Rejection> {
        match error.downcast::<Rejection>() {
            Ok(rejection) => Err(*rejection),
            Err(error) => Ok(Self::internal("a layer failed", error.to_string())),
        }
    }

    /// The rejection that this is, if its code is `overloaded`.
    pub(crate) fn overload(&self) -> Option<Rejection> {
        self.reply.rejection().filter(|it| it.code() == RejectionCode::Overloaded)
    }

    pub(crate) fn typed<M: Method>(result: Result<M::Response, M::Error>) -> Self {
        let (status, json, retryable) = match &result {
            Ok(response) => (Status::Ok, to_json(response), false),
            Err(error) => (Status::Error, to_json(error), M::retryable(error)),
        };
        match json {
            Ok(json) => Self { retryable, ..Self::new(Reply::new(status, json)) },
            Err(error) => Self::internal(
                "the result has no JSON form, as with NaN, infinity, or a map with compound keys",
                error.to_string(),
            ),
        }
    }

    /// The result that this was made from, if it is one of `M`.
    pub(crate) fn result<M: Method>(&self) -> Option<Result<M::Response, M::Error>> {
        match self.reply.status {
            Status::Ok => serde_json::from_str(&self.reply.body).ok().map(Ok),
            Status::Error => serde_json::from_str(&self.reply.body).ok().map(Err),
            _ => None,
        }
    }

    pub(crate) fn deferred() -> Self {
        Self { is_deferred: true, ..Self::new(Reply::new(Status::Ok, "null")) }
    }

    pub(crate) fn raw(result: Result<String, String>) -> Self {
        Self::new(
            result.map_or_else(|it| Reply::new(Status::Error, it), |it| Reply::new(Status::Ok, it)),
        )
    }

    /// For metrics and spans, where a rejection goes by its code.
    pub(crate) fn ending(&self) -> Ending {
        let code = self.reply.rejection().map(|rejection| rejection.code().name());
        let error = self.has_panicked.then_some("panic");
        Ending { status: code.unwrap_or(self.reply.status.name()), error }
    }
}
