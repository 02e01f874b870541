//! Rust's errors as the package's exceptions. Making one takes no GIL.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use sqs_rpc_cli::is_misuse;
use sqs_rpc_client::{CallError, Execution, FailureKind};

mod python {
    pyo3::import_exception!(sqs_rpc._errors, BrokerError);
    pyo3::import_exception!(sqs_rpc._errors, Failure);
    pyo3::import_exception!(sqs_rpc._errors, SetupError);
}

pub(crate) fn failure(failure: sqs_rpc_client::Failure) -> PyErr {
    let execution = match failure.execution() {
        Execution::DidNotRun => "did_not_run",
        Execution::MayHaveRun => "may_have_run",
        Execution::Ran => "ran",
    };
    let rejection = failure.rejection().map(|it| {
        (
            it.code().name(),
            it.message().to_owned(),
            it.retry_after().map(|pause| pause.as_secs_f64()),
        )
    });
    python::Failure::new_err((
        failure.to_string(),
        <&str>::from(failure.kind()),
        execution,
        rejection,
    ))
}

pub(crate) fn unsent(kind: FailureKind, message: &str) -> PyErr {
    failure(sqs_rpc_client::Failure::new(kind, Execution::DidNotRun, message))
}

pub(crate) fn stopped() -> PyErr {
    let message = "the work was dropped, as it is when the interpreter exits";
    failure(sqs_rpc_client::Failure::new(FailureKind::Closed, Execution::MayHaveRun, message))
}

/// Whether it is a response and not the method's error, and its JSON.
pub(crate) fn reply(result: Result<String, CallError<String>>) -> PyResult<(bool, String)> {
    match result {
        Ok(response) => Ok((true, response)),
        Err(CallError::Method(error)) => Ok((false, error)),
        Err(CallError::Failed(it)) => Err(failure(it)),
    }
}

pub(crate) fn setup(error: impl Into<anyhow::Error>) -> PyErr {
    use sqs_rpc_client::SetupError::*;
    let error = error.into();
    let kind = match error.downcast_ref() {
        _ if is_misuse(&error) => return invalid(error),
        Some(QueueMissing(_)) => FailureKind::QueueMissing,
        Some(Sqs { cause, .. }) if cause.may_be_missing() => FailureKind::QueueMissing,
        Some(Sqs { cause, .. }) if cause.is_transient() => FailureKind::TimedOut,
        Some(Store(_)) => FailureKind::Store,
        _ => FailureKind::Refused,
    };
    python::SetupError::new_err((format!("{error:#}"), <&str>::from(kind), "did_not_run"))
}

pub(crate) fn invalid(problem: impl ToString) -> PyErr {
    PyValueError::new_err(problem.to_string())
}

pub(crate) fn refusal(error: sqs_broker::Error) -> PyErr {
    python::BrokerError::new_err((error.code().to_owned(), error.message().to_owned()))
}
