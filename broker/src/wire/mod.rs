//! The two protocols of SQS, over the one set of actions. Nothing here knows of sockets.

mod envelope;
mod flattened;
mod json;
mod query;

use std::fmt::Display;

use bytes::Bytes;
use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use uuid::Uuid;

use crate::actions::Call;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");

/// The fault that closes a connection instead of answering.
#[derive(Debug, thiserror::Error)]
#[error("the response was dropped on purpose")]
pub(crate) struct ResponseLost;

/// Answers one SQS request in the protocol that it speaks.
pub(crate) async fn answer(
    head: &Parts,
    body: &[u8],
    call: &Call<'_>,
) -> Result<Response<Bytes>, ResponseLost> {
    let id = Uuid::new_v4();
    let result = if json::is_spoken(head) {
        json::answer(head, body, call).await
    } else {
        query::answer(head, body, call, id).await
    };
    match result {
        Ok(response) => Ok(with_id(response, id)),
        Err(error) if error.code == Code::ResponseLost => Err(ResponseLost),
        Err(error) => Ok(refuse(head, &error, call.engine)),
    }
}

/// An error, in the protocol that the request speaks.
pub(crate) fn refuse(head: &Parts, error: &Error, engine: &Engine) -> Response<Bytes> {
    engine.stats.count_error(error);
    let id = Uuid::new_v4();
    let mut response =
        if json::is_spoken(head) { json::refuse(error) } else { query::refuse(head, error, id) };
    *response.status_mut() = error.status();
    with_id(response, id)
}

pub(crate) fn response(content_type: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Sets a header whose value the broker made itself.
pub(crate) fn set_header(response: &mut Response<Bytes>, name: HeaderName, value: impl Display) {
    if let Ok(value) = value.to_string().try_into() {
        response.headers_mut().insert(name, value);
    }
}

/// A request's header, if it is there and is ASCII.
pub(crate) fn header<'a>(head: &'a Parts, name: &HeaderName) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn with_id(mut response: Response<Bytes>, id: Uuid) -> Response<Bytes> {
    set_header(&mut response, REQUEST_ID, id);
    response
}

fn blamed(error: &Error) -> &'static str {
    if error.is_senders_fault() { "Sender" } else { "Receiver" }
}
