//! Turns a reply into the result of a call.

use serde::de::DeserializeOwned;
use sqs_rpc_core::protocol::{Reply, Status};

use crate::error::{CallError, Execution, Failure, FailureKind};

pub(crate) type Decode<T, E> = fn(&Reply) -> Result<T, CallError<E>>;

pub(crate) fn json<T: DeserializeOwned, E: DeserializeOwned>(
    reply: &Reply,
) -> Result<T, CallError<E>> {
    check(reply)?;
    match reply.status {
        Status::Ok => Ok(parse(reply, "response")?),
        _ => Err(CallError::Method(parse(reply, "error")?)),
    }
}

pub(crate) fn text(reply: &Reply) -> Result<String, CallError<String>> {
    check(reply)?;
    match reply.status {
        Status::Ok => Ok(reply.body.to_string()),
        _ => Err(CallError::Method(reply.body.to_string())),
    }
}

pub(crate) fn item<I: DeserializeOwned>(json: &str) -> Result<I, Failure> {
    serde_json::from_str(json).map_err(|error| {
        let message = format!("the stream has what is not the method's item: {error}");
        Failure::bad_reply(&Reply::new(Status::Ok, json), message)
            .with_execution(Execution::MayHaveRun)
    })
}

fn parse<T: DeserializeOwned>(reply: &Reply, role: &str) -> Result<T, Failure> {
    serde_json::from_str(&reply.body).map_err(|error| {
        Failure::bad_reply(reply, format!("the reply is not the method's {role}: {error}"))
    })
}

/// Fails unless `reply` holds a response or a method's error.
pub(crate) fn check(reply: &Reply) -> Result<(), Failure> {
    if let Some(rejection) = reply.rejection() {
        return Err(rejection.into());
    }
    let kind = match reply.status {
        Status::Ok | Status::Error => return Ok(()),
        Status::TooLarge => FailureKind::ResponseTooLarge,
        Status::BadRequest => FailureKind::BadRequest,
        Status::UnknownMethod => FailureKind::UnknownMethod,
        Status::Internal | Status::Rejected | Status::Started | Status::Items => {
            FailureKind::Internal
        }
    };
    let message = format!("the server answered {}: {}", reply.status.name(), reply.explanation());
    // Even a server that refuses a request cannot know what an earlier delivery did elsewhere.
    let failure = Failure::unsure(kind, message);
    Err(if reply.status == Status::TooLarge {
        failure.with_execution(Execution::Ran)
    } else {
        failure
    })
}
