//! The parts of HTTP messages that both protocols, and the console, read and write.

use std::fmt::Display;

use bytes::Bytes;
use hyper::Response;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::http::request::Parts;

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

/// What SQS says to a request that speaks neither protocol.
pub(super) fn unknown_operation() -> Response<Bytes> {
    let mut response = response("text/xml", "<UnknownOperationException/>\n");
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}
