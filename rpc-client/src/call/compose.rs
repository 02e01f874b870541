//! Writes a request's message, and refuses what SQS would.

use std::sync::Arc;

use sqs_rpc_core::protocol::{
    Attribute, IDEMPOTENCY_KEY, Later, MAX_MESSAGE_BYTES, MAX_METADATA_ENTRIES, TIMEOUT_BYTES,
    address_to, check_text, is_fifo, is_fifo_id, message_size, split_address,
};
use sqs_rpc_core::runtime::trace;
use sqs_rpc_core::{Metadata, OutgoingMessage, to_json};
use tracing::Span;

use super::kind::Kind;
use super::request::Request;
use super::steps::Steps;
use crate::error::{Failure, FailureKind};

/// The message, all but what changes with each try to send it, with the queue that it is for. If the client has a store, the
/// body may be too large, and must then be moved there before the message is [checked](check).
pub(super) fn message(
    &Steps { request, kind, client, span, due, .. }: &Steps<'_>,
    id: &Arc<str>,
    reply_to: Option<Arc<str>>,
    metadata: &Metadata,
) -> Result<(Arc<str>, OutgoingMessage), Failure> {
    check_request(request, metadata)?;
    let may_repeat = client.retries.is_some() || kind.inbox().is_some();
    let mut message = OutgoingMessage::new(request.body_to_send(may_repeat)?);
    message.group_id.clone_from(&request.group);
    Attribute::CorrelationId.set(&mut message, id.clone());
    if !request.method.is_empty() {
        Attribute::Method.set(&mut message, request.method.clone());
    }
    if let Some(address) = reply_to {
        Attribute::ResponseQueueUrl.set(&mut message, address);
    }
    if let Kind::Job(job) = kind {
        Attribute::JobId.set(&mut message, job.id_for(metadata));
    }
    if let Some((traceparent, inherited)) = trace_of(request, span) {
        Attribute::Traceparent.set(&mut message, traceparent);
        let tracestate = request.tracestate.as_ref().unwrap_or(&inherited);
        if !tracestate.is_empty() {
            Attribute::Tracestate.set(&mut message, &**tracestate);
        }
    }
    if !metadata.is_empty() {
        Attribute::Metadata.set(&mut message, to_json(metadata).expect("strings are JSON"));
    }
    let new_id = || client.sqs.entropy().id();
    let queue = address_to(&mut message, &request.destination.address, id, new_id);
    let has_store = client.store.is_some();
    if let Some(words) = accepted(kind, has_store) {
        Attribute::Accept.set(&mut message, words);
    }
    if let Some(due) = due {
        message.delay = Some(match due.takes_hops() {
            true => Later::wrap(&mut message, due.time, client.sqs.now(), kind.lifetime()),
            false => due.left(),
        });
    }
    if !has_store || fits(&message) {
        check(&message)?;
    }
    Ok((queue, message))
}

/// Refuses what a server would, or what would not do as its sender expects.
pub(super) fn check_request(request: &Request, metadata: &Metadata) -> Result<(), Failure> {
    if metadata.get(IDEMPOTENCY_KEY).is_some_and(String::is_empty) {
        return Err(Failure::invalid("the idempotency key is empty"));
    }
    if metadata.len() > MAX_METADATA_ENTRIES {
        let message = format!("a request can have at most {MAX_METADATA_ENTRIES} headers");
        return Err(Failure::invalid(message));
    }
    // A virtual queue keeps no order, whatever its host is.
    let is_ordered =
        matches!(split_address(&request.destination.address), (queue, None) if is_fifo(queue));
    if is_ordered && request.group.is_none() && !request.is_unordered {
        return Err(Failure::invalid(
            "a FIFO queue keeps order only within a group; give the request a group(), define \
             Method::group, or say unordered()",
        ));
    }
    Ok(())
}

/// The value of `Accept`.
fn accepted(kind: &Kind, has_store: bool) -> Option<&'static str> {
    let (plain, with_store) = match kind {
        Kind::Call => (Some("control,pack"), "control,pointer,pack"),
        Kind::Stream(_) => (Some("control,stream"), "control,stream,pointer"),
        // Its server would take it for a call, whose caller can try again if there is no room.
        Kind::OneWay { reply_to: Some(_), lifetime: Some(_) } => (Some("wait"), "pointer,wait"),
        Kind::OneWay { .. } | Kind::Job(_) => (None, "pointer"),
    };
    if has_store { Some(with_store) } else { plain }
}

/// The trace context and state: the caller's own, or its span's, or else its handler's.
fn trace_of(request: &Request, span: &Span) -> Option<(String, String)> {
    let given = request.traceparent.clone().map(|traceparent| (traceparent, String::new()));
    given.or_else(|| trace::headers(span)).or_else(|| {
        let scope = request.scope.as_ref()?;
        let tracestate = scope.tracestate.as_deref().unwrap_or_default();
        Some((scope.traceparent.as_deref()?.to_owned(), tracestate.to_owned()))
    })
}

pub(crate) fn fits(message: &OutgoingMessage) -> bool {
    message_size(message) + TIMEOUT_BYTES <= MAX_MESSAGE_BYTES
}

/// Refuses what SQS would refuse, with a better explanation and at no request.
pub(crate) fn check(message: &OutgoingMessage) -> Result<(), Failure> {
    if !fits(message) {
        let message = format!(
            "the request is {} bytes with its attributes, over SQS's limit of {MAX_MESSAGE_BYTES}; \
             for a larger body, give the client and its servers a store",
            message_size(message) + TIMEOUT_BYTES
        );
        return Err(Failure::unsent(FailureKind::RequestTooLarge, message));
    }
    check_text(&message.body).map_err(|problem| Failure::invalid(format!("the body {problem}")))?;
    for (name, value) in message.attributes.iter() {
        check_text(value)
            .map_err(|problem| Failure::invalid(format!("the attribute {name} {problem}")))?;
    }
    if message.group_id.as_deref().is_some_and(|group| !is_fifo_id(group)) {
        return Err(Failure::invalid("a group must be 1 to 128 ASCII characters, without spaces"));
    }
    Ok(())
}
