//! Carries a request out: traced, measured, and attempted as often as the client's policy allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use sqs_rpc_core::internal::envelope::{IDEMPOTENCY_KEY, Reply};
use sqs_rpc_core::internal::telemetry::{Ending, OK, SYSTEM, span_name};
use sqs_rpc_core::internal::{Entropy, trace};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::attempt::Sending;
use crate::decode;
use crate::destination::Meters;
use crate::error::{Execution, Failure, FailureKind};
use crate::group_turns::Place;
use crate::inflow::Inflow;
use crate::request::{Carrier, FakeHandler, Request};
use crate::retry::Retries;

/// A response or a method's error, with the correlation id that brought it.
type Answered = Result<(Arc<str>, Reply), Failure>;

/// `conclude` makes the result from the correlation id and the reply; `failure_in` tells a failure
/// from a method's own error.
#[expect(clippy::manual_async_fn, reason = "an async fn would hold the request twice")]
pub(crate) fn perform<T, E: From<Failure>>(
    request: Request,
    conclude: impl FnOnce(&str, Reply) -> Result<T, E>,
    failure_in: fn(&E) -> Option<&Failure>,
) -> impl Future<Output = Result<T, E>> {
    async move {
        let (started, span) = (Instant::now(), span(&request));
        let deadline = request.end(started);
        let meters = request.destination.meters.as_ref();
        let _active = meters.map(Meters::begin);
        let answered = match &request.carrier {
            Carrier::Client(client) => {
                let sending = Sending { request: &request, client, span: &span, started, deadline };
                send(&sending).instrument(span.clone()).await
            }
            Carrier::Fake(handlers) => Box::pin(fake(&request, handlers, deadline)).await,
        };
        let result = answered.map_err(E::from).and_then(|(id, reply)| conclude(&id, reply));

        let (outcome, code) = match result.as_ref().map_err(failure_in) {
            Ok(_) => (OK, None),
            Err(None) => ("error", None),
            Err(Some(failure)) => (failure.kind().label(), failure.rejection().map(|it| it.code())),
        };
        let (ending, took) = (Ending::new(code.map_or(outcome, |it| it.name())), started.elapsed());
        ending.mark(&span);
        if let Some(meters) = meters {
            meters.end(&request.method, ending, took);
        }
        match outcome {
            // With a literal label the key is a constant.
            OK => metrics::counter!("sqs_rpc_client_calls_total", "outcome" => "ok"),
            _ => metrics::counter!("sqs_rpc_client_calls_total", "outcome" => outcome),
        }
        .increment(1);
        metrics::histogram!("sqs_rpc_client_call_seconds").record(took);
        result
    }
}

fn span(request: &Request) -> Span {
    let span = tracing::info_span!(
        "rpc.call",
        otel.name = span_name(&request.method),
        otel.kind = "client",
        rpc.system.name = SYSTEM,
        rpc.method = &*request.method,
        messaging.system = "aws_sqs",
        messaging.destination.name = request.destination.meters.as_ref().map(|it| &*it.queue),
        correlation_id = Empty,
        rpc.status_code = Empty,
        "error.type" = Empty,
        otel.status_code = Empty,
    );
    // A task that a handler has spawned is outside its span.
    if let Some(scope) = &request.scope
        && let Some(traceparent) = &scope.traceparent
        && Span::current().is_none()
    {
        trace::adopt(&span, traceparent, scope.tracestate.as_deref().unwrap_or_default());
    }
    span
}

async fn send(sending: &Sending<'_>) -> Answered {
    let &Sending { request, client, .. } = sending;
    let _under_way = client.calls.token();
    if client.calls.is_closed() {
        return Err(Failure::closed());
    }
    if client.is_send_only && request.awaits_reply() {
        return Err(Failure::invalid("a send_only client has no reply queue, so it cannot call"));
    }
    match &client.retries {
        Some(retries) => Box::pin(retry(sending, retries)).await,
        None => attempt(sending).await,
    }
}

async fn attempt(sending: &Sending<'_>) -> Answered {
    match &sending.request.inflow {
        Some(inflow) => Box::pin(ask_for_stream(sending, inflow)).await,
        None => ask(sending).await,
    }
}

/// Asking again needs no policy, since it stands in for the redelivery that a crash would bring.
async fn ask_for_stream(sending: &Sending<'_>, inflow: &Inflow) -> Answered {
    let mut may_have_run = false;
    loop {
        tokio::select! {
            biased;
            answered = ask(sending) => return answered.map_err(|it| after_run(it, may_have_run)),
            () = inflow.until_stranded() => may_have_run = true,
        }
    }
}

/// An earlier attempt's run counts for a later one's failure.
fn after_run(mut failure: Failure, may_have_run: bool) -> Failure {
    if may_have_run && failure.execution == Execution::DidNotRun {
        failure.execution = Execution::MayHaveRun;
    }
    failure
}

async fn ask(sending: &Sending<'_>) -> Answered {
    let id = sending.client.link.entropy().id();
    sending.span.record("correlation_id", &*id);
    let reply = sending.attempt(&id).await?;
    decode::check(&reply)?;
    Ok((id, reply))
}

async fn retry(sending: &Sending<'_>, retries: &Retries) -> Answered {
    let &Sending { request, client, deadline, .. } = sending;
    let name = (request.destination.address.clone(), request.method.clone());
    let attempt = || async {
        let mut under_way = request.awaits_reply().then(|| retries.methods.begin(&name));
        let answered = attempt(sending).await;
        under_way.iter_mut().for_each(|it| it.was_answered = answered.is_ok());
        answered
    };
    let place = sending.fifo_group().map(|group| retries.groups.join(group));
    let is_followed = || place.as_ref().is_some_and(Place::is_followed);
    let mut latest = attempt().await;
    let has_key = request.metadata.contains_key(IDEMPOTENCY_KEY);
    let mut attempts = retries.after_first(has_key, request.is_idempotent);
    let mut may_have_run = false;
    while let Err(failure) = latest {
        let time_left = deadline.duration_since(Instant::now());
        let exists = || retries.methods.exists(&name);
        let pause = attempts.pause_after(&failure, time_left, exists, client.link.entropy());
        may_have_run |= failure.execution != Execution::DidNotRun;
        let failure = after_run(failure, may_have_run);
        let Some(pause) = pause.filter(|_| !is_followed()) else { return Err(failure) };
        if timeout(pause, client.closed.cancelled()).await.is_ok() || is_followed() {
            return Err(failure);
        }
        tracing::debug!(%failure, "trying again");
        if let Some(meters) = &request.destination.meters {
            meters.retry();
        }
        latest = attempt().await;
    }
    latest
}

async fn fake(
    request: &Request,
    handlers: &BTreeMap<Box<str>, FakeHandler>,
    deadline: Instant,
) -> Answered {
    if deadline <= Instant::now() {
        return Err(Failure::unsent(FailureKind::TimedOut, "timed out with no time to send"));
    }
    let fail = |kind, message| Failure::new(kind, Execution::MayHaveRun, message);
    let handler = handlers.get(&*request.method).ok_or_else(|| {
        fail(FailureKind::UnknownMethod, format!("the fake has no method {:?}", request.method))
    })?;
    let reply = timeout_at(deadline, handler(request.outgoing()?)).await;
    let reply =
        reply.map_err(|_| fail(FailureKind::TimedOut, "the fake timed out".to_owned()))??;
    Ok((Entropy::new(None).id(), reply))
}
