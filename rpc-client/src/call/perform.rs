//! The one way of every request through a client.

use std::sync::Arc;

use sqs_rpc_core::protocol::Reply;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::compose;
use super::kind::Kind;
use super::meters::{Meters, call_span, note_end};
use super::request::{Backend, Request};
use super::steps::{Stage, Steps};
use crate::error::{Execution, Failure};
use crate::replies::{Pending, decode};

/// A response or a method's error, with the correlation id that brought it.
type Answered = Result<(Arc<str>, Reply), Failure>;

/// Carries a request out, traced and measured. `conclude` makes the result from the correlation id
/// and the reply; `failure_in` tells a failure from a method's own error.
///
/// Not an `async fn`, which would hold the request twice.
pub(crate) fn perform<T, E: From<Failure>>(
    mut request: Request,
    kind: Kind,
    conclude: impl FnOnce(&str, &Reply) -> Result<T, E>,
    failure_in: fn(&E) -> Option<&Failure>,
) -> impl Future<Output = Result<T, E>> {
    request.inherit_headers();
    async move {
        let (request, kind, meters) = (&request, &kind, request.destination.meters.as_ref());
        let (started, span) =
            (Instant::now(), &call_span(&request.method, meters, request.scope.as_deref()));
        let (deadline, _active) = (request.end(kind, started), meters.map(Meters::begin));
        let answered = match (request.due(deadline).await, &request.backend) {
            (Err(failure), _) => Err(failure),
            (Ok(due), Backend::Client(client)) => {
                let due = due.as_deref();
                let steps = Steps { request, kind, client, span, started, deadline, due };
                make_attempts(&steps).instrument(span.clone()).await
            }
            (Ok(due), Backend::Fake(fake)) => {
                Box::pin(async {
                    compose::check_request(request, &request.metadata)?;
                    fake.answer(request.outgoing(due.as_deref())?, kind, deadline).await
                })
                .await
            }
        };
        let result = answered.map_err(E::from).and_then(|(id, reply)| conclude(&id, &reply));
        let took = started.elapsed();
        let ending = note_end(span, result.as_ref().map(drop).map_err(failure_in), took);
        meters.inspect(|meters| meters.end(&request.method, ending, took));
        result
    }
}

/// Sends a request and waits for its reply, as often as the client's policy allows.
async fn make_attempts(steps: &Steps<'_>) -> Answered {
    let &Steps { request, kind, client, deadline, .. } = steps;
    let _under_way = steps.admit()?;
    let place = request.fifo_group().map(|group| client.groups.join(group));
    let mut retries = client.retries.as_ref().map(|it| Box::new(steps.retries_by(it)));
    let (mut may_have_run, mut was_stranded) = (false, false);
    loop {
        let (id, pending) = (steps.new_id(), Pending::new(kind.awaits_reply()));
        let (mut registration, mut stage) = (None, Stage::Turn);
        retries.iter_mut().for_each(|retries| retries.begin_attempt());
        let turn = steps.turn(place.as_ref(), &pending);
        let send = async {
            // A turn is kept until the request is in the outbox for good, so that it is not overtaken.
            let _turn = turn.await?;
            (registration, stage) = (Some(steps.register(&id, &pending)?), Stage::Interceptors);
            let metadata = steps.intercept().await?;
            stage = Stage::Sending;
            let reply_to = steps.reply_address(&id, &pending).await;
            let (queue, message) = compose::message(steps, &id, reply_to, &metadata)?;
            steps.send(queue, message, &metadata, &pending).await
        };
        let mut ending = tokio::select! {
            biased;
            Some(failure) = steps.until_handler_cancelled() => pending.fail(failure),
            Err(failure) = send => pending.fail(failure),
            ending = pending.ending() => ending,
            () = sleep_until(deadline) => pending.fail(steps.timed_out(stage)),
            // Asking again needs no policy: it stands in for the redelivery that a crash would bring.
            Some(()) = steps.until_stranded() => {
                was_stranded = true;
                continue;
            }
        };
        ending = steps.fetch_payload(ending, &pending).await;
        ending = ending.and_then(|reply| decode::check(&reply).map(|()| reply));
        drop((registration, pending));
        // The policy must know of a stream's lost run. An earlier attempt it has judged already.
        let ending = ending.map_err(|failure| failure.after_run(was_stranded));
        let pause = retries.as_mut().and_then(|it| it.end_attempt(ending.as_ref().err(), deadline));
        let failure = match ending {
            Ok(reply) => return Ok((id, reply)),
            Err(failure) => failure.after_run(may_have_run),
        };
        (may_have_run, was_stranded) = (failure.execution != Execution::DidNotRun, false);
        Box::pin(steps.pause_before_retry(pause, place.as_ref(), failure)).await?;
    }
}
