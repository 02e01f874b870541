//! Answers a request in the protocol that it speaks.

use bytes::Bytes;
use hyper::Response;
use hyper::header::HeaderName;
use hyper::http::request::Parts;
use uuid::Uuid;

use super::parts::set_header;
use super::{json, query};
use crate::actions::Context;
use crate::error::{Code, Error, Result};
use crate::node::Node;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");

/// The fault that closes a connection instead of answering.
#[derive(Debug, thiserror::Error)]
#[error("the response was dropped on purpose")]
pub(crate) struct ResponseLost;

/// Answers one SQS request in the protocol that it speaks.
pub(crate) async fn answer(
    head: &Parts,
    body: &[u8],
    context: &Context<'_>,
) -> Result<Response<Bytes>, ResponseLost> {
    let id = Uuid::new_v4();
    let result = if json::is_spoken(head) {
        json::answer(head, body, context).await
    } else {
        query::answer(head, body, context, id).await
    };
    match result {
        Ok(response) => Ok(with_id(response, id)),
        Err(error) if error.code == Code::ResponseLost => Err(ResponseLost),
        Err(error) => Ok(refuse(head, &error, context.node)),
    }
}

/// An error, in the protocol that the request speaks.
pub(crate) fn refuse(head: &Parts, error: &Error, node: &Node) -> Response<Bytes> {
    node.stats.count_error(error);
    let id = Uuid::new_v4();
    let mut response = match error.code {
        Code::RequestTooLarge if error.message().is_empty() => Response::default(),
        _ if json::is_spoken(head) => json::refuse(error),
        _ => query::refuse(head, error, id),
    };
    *response.status_mut() = error.status();
    with_id(response, id)
}

fn with_id(mut response: Response<Bytes>, id: Uuid) -> Response<Bytes> {
    set_header(&mut response, REQUEST_ID, id);
    response
}
