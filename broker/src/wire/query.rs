//! The Query protocol, which older SDKs and hand-written clients speak.

use bytes::Bytes;
use hyper::Response;
use hyper::header::ACCEPT;
use hyper::http::request::Parts;
use uuid::Uuid;

use super::envelope;
use super::flattened::Parameters;
use super::parts::{header, response, unknown_operation};
use crate::actions::{self, Context, Input};
use crate::error::{Code, Error, Result};
use crate::model::action::ActionName;

const XML: &str = "text/xml";
const JSON: &str = "application/json";

pub(super) async fn answer(
    head: &Parts,
    body: &[u8],
    context: &Context<'_>,
    id: Uuid,
) -> Result<Response<Bytes>> {
    let parameters = Parameters::parse(&[head.uri.query().unwrap_or_default().as_bytes(), body])?;
    let Some(action) = parameters.action() else { return Ok(unknown_operation()) };
    let action = ActionName::parse(action)?;
    let mut request = parameters.into_request(action)?;

    let path = context.node.local_path(head.uri.path());
    if path != "/" {
        if matches!(action, ActionName::CreateQueue | ActionName::ListQueues) {
            return Err(Error::invalid_action(action.as_str()));
        }
        request.entry("QueueUrl").or_insert_with(|| path.into());
    }

    let result = actions::perform(action, Input::Tree(request.into()), context).await?;
    Ok(if accepts_json(head) {
        response(JSON, envelope::result_as_json(action, result, id))
    } else {
        response(XML, envelope::result_as_xml(action, result, id))
    })
}

pub(super) fn refuse(head: &Parts, error: &Error, id: Uuid) -> Response<Bytes> {
    let message = match error.code {
        Code::QueueDoesNotExist => "The specified queue does not exist for this wsdl version.",
        _ => error.message(),
    };
    if accepts_json(head) {
        response(JSON, envelope::error_as_json(error, message, id))
    } else {
        response(XML, envelope::error_as_xml(error, message, id))
    }
}

fn accepts_json(head: &Parts) -> bool {
    header(head, &ACCEPT).is_some_and(|accepted| accepted.starts_with(JSON))
}
