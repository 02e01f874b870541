//! The JSON protocol, which all current SDKs speak.

use bytes::Bytes;
use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderName};
use hyper::http::request::Parts;
use serde_json::json;

use super::parts::{header, response, set_header, unknown_operation};
use crate::actions::{self, Context, Input};
use crate::error::{Code, Error, Result};
use crate::model::action::ActionName;

const MEDIA_TYPE: &str = "application/x-amz-json-1.0";
const TARGET: HeaderName = HeaderName::from_static("x-amz-target");
const LEGACY_CODE: HeaderName = HeaderName::from_static("x-amzn-query-error");

pub(super) fn is_spoken(head: &Parts) -> bool {
    head.headers.contains_key(TARGET)
        || header(head, &CONTENT_TYPE).is_some_and(|media| media.starts_with(MEDIA_TYPE))
}

pub(super) async fn answer(
    head: &Parts,
    body: &[u8],
    context: &Context<'_>,
) -> Result<Response<Bytes>> {
    let target = header(head, &TARGET).ok_or_else(|| Code::InvalidAction.error(""))?;
    let media_type = header(head, &CONTENT_TYPE).and_then(|it| it.split(';').next());
    if media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(unknown_operation());
    }
    let action = target.strip_prefix("AmazonSQS.").ok_or_else(|| Error::invalid_action(target))?;
    let action = ActionName::parse(action)?;
    let text = match str::from_utf8(body).map_err(Error::malformed)?.trim_ascii_start() {
        "" => "{}",
        object if object.starts_with('{') => object,
        _ => return Err(Error::malformed("the body is not a JSON object")),
    };
    let json: Vec<u8> = actions::perform(action, Input::Json(text), context).await?;
    let has_no_result = json == b"null";
    Ok(response(MEDIA_TYPE, if has_no_result { Vec::new() } else { json }))
}

pub(super) fn refuse(error: &Error) -> Response<Bytes> {
    let code = error.code.wire();
    let is_capital = matches!(error.code, Code::AccessDenied | Code::MalformedInput);
    let mut body = json!({"__type": code.json_type});
    if !error.message().is_empty() {
        body[if is_capital { "Message" } else { "message" }] = error.message().into();
    }
    let mut response = response(MEDIA_TYPE, body.to_string());
    set_header(&mut response, LEGACY_CODE, format_args!("{};{}", code.legacy, error.blamed()));
    response
}
