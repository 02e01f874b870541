//! Turns a reply into the result of a call.

use serde::de::DeserializeOwned;
use sqs_rpc_core::internal::envelope::{Reply, Status};

use crate::Execution::{MayHaveRun, Ran};
use crate::{CallError, Failure, FailureKind};

pub(crate) fn json<T: DeserializeOwned, E: DeserializeOwned>(
    reply: &Reply,
) -> Result<T, CallError<E>> {
    match body(reply)? {
        Ok(response) => Ok(parse(response, "response")?),
        Err(error) => Err(CallError::Method(parse(error, "error")?)),
    }
}

pub(crate) fn text(reply: &Reply) -> Result<String, CallError<String>> {
    body(reply)?.map(str::to_owned).map_err(|error| CallError::Method(error.to_owned()))
}

fn parse<T: DeserializeOwned>(body: &str, role: &str) -> Result<T, Failure> {
    serde_json::from_str(body).map_err(|error| {
        let message = format!("the reply is not the method's {role}: {error}");
        Failure::new(FailureKind::BadReply, message).with_execution(Ran)
    })
}

/// The body of a response or of a method's error.
fn body(reply: &Reply) -> Result<Result<&str, &str>, Failure> {
    // Even a server that rejects a request cannot know what an earlier delivery did elsewhere.
    let (kind, execution) = match reply.status {
        Status::Ok => return Ok(Ok(&reply.body)),
        Status::Error => return Ok(Err(&reply.body)),
        Status::TooLarge => (FailureKind::ResponseTooLarge, Ran),
        Status::BadRequest => (FailureKind::BadRequest, MayHaveRun),
        Status::UnknownMethod => (FailureKind::UnknownMethod, MayHaveRun),
        Status::Internal => (FailureKind::Internal, MayHaveRun),
    };
    let message = format!("the server answered {}: {}", reply.status.name(), reply.explanation());
    Err(Failure::new(kind, message).with_execution(execution))
}
