//! The steps of an attempt. One that has nothing to do returns at once.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use sqs_rpc_core::Metadata;
use sqs_rpc_core::protocol::IDEMPOTENCY_KEY;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Span;

use super::connection::Connection;
use super::delay::Due;
use super::groups::Place;
use super::kind::Kind;
use super::meters::Meters;
use super::request::Request;
use super::retry::{Attempts, Retries};
use crate::error::{Failure, FailureKind};
use crate::replies::{Pending, Registration, Waiter};

/// One request on its way.
pub(super) struct Steps<'a> {
    pub(super) request: &'a Request,
    pub(super) kind: &'a Kind,
    pub(super) client: &'a Connection,
    pub(super) span: &'a Span,
    pub(super) started: Instant,
    pub(super) deadline: Instant,
    pub(super) due: Option<&'a Due>,
}

/// How far an attempt has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Turn,
    Interceptors,
    Sending,
}

impl<'a> Steps<'a> {
    /// Has `close` wait until the result is dropped.
    pub(super) fn admit(&self) -> Result<TaskTrackerToken, Failure> {
        let under_way = self.client.calls.token();
        if self.client.calls.is_closed() {
            return Err(Failure::closed());
        } else if self.client.settings.send_only && self.kind.awaits_reply() {
            return Err(Failure::invalid(
                "a send_only client has no reply queue, so it cannot call",
            ));
        }
        Failure::unless_time_is_left(self.started, self.deadline).map(|()| under_way)
    }

    pub(super) fn new_id(&self) -> Arc<str> {
        let id = self.client.sqs.entropy().id();
        self.span.record("correlation_id", &*id);
        id
    }

    /// Waits behind the client's other calls, and behind the earlier requests of its group.
    pub(super) fn turn(
        &self,
        place: Option<&Place<'_>>,
        pending: &Pending,
    ) -> impl Future<Output = Result<Option<OwnedMutexGuard<()>>, Failure>> {
        let permit = self.client.call_permits.clone().acquire_owned();
        let waiting = match place {
            Some(place) => place.turn_with(permit).map(|(turn, it)| (Some(turn), it)).left_future(),
            None => permit.map(|it| (None, it)).right_future(),
        };
        waiting.map(|(turn, permit)| {
            pending.admit(permit.map_err(|_| Failure::closed())?);
            Ok(turn)
        })
    }

    pub(super) fn register(
        &self,
        id: &Arc<str>,
        pending: &Arc<Pending>,
    ) -> Result<Registration, Failure> {
        let (waiters, inbox) = (&self.client.waiters, self.kind.inbox());
        inbox.inspect(|inbox| inbox.begin(pending, &waiters.controls));
        match waiters.register(id.clone(), Waiter::Call(pending.clone(), inbox.cloned())) {
            None => Err(Failure::invalid("a virtual queue is named like this call's id")),
            // Checked after registering, so that `close` either sees this call or is seen by it.
            Some(_) if self.client.call_permits.is_closed() => Err(Failure::closed()),
            Some(registration) => Ok(registration),
        }
    }

    /// The headers as the interceptors leave them.
    pub(super) async fn intercept(&self) -> Result<Cow<'a, Metadata>, Failure> {
        let interceptors = &self.client.settings.interceptors;
        if interceptors.is_empty() || !self.request.destination.is_service() {
            return Ok(Cow::Borrowed(&self.request.metadata));
        }
        let mut outgoing = self.request.outgoing(self.due)?;
        for interceptor in interceptors {
            outgoing = interceptor(outgoing).await.map_err(|error| {
                Failure::unsent(FailureKind::Intercepted, format!("an interceptor failed: {error}"))
            })?;
        }
        // Or one that adds the client's token would lend that to the handler's caller.
        for name in self.client.settings.propagated.iter().filter(|_| self.request.scope.is_some())
        {
            outgoing.metadata.remove(name);
            outgoing
                .metadata
                .extend(self.request.metadata.get(name).map(|it| (name.clone(), it.clone())));
        }
        Ok(Cow::Owned(outgoing.metadata))
    }

    /// This waits if the client's reply queue is being replaced.
    pub(super) async fn reply_address(&self, id: &str, pending: &Pending) -> Option<Arc<str>> {
        let own = self.client.replies.address.wait_and(|queue| pending.note_reply_queue(queue));
        match self.kind {
            Kind::Job(_) => None,
            Kind::OneWay { reply_to, .. } => reply_to.clone(),
            _ if self.request.has_virtual_reply_address => {
                Some(format!("{}#{id}", own.await).into())
            }
            Kind::Call | Kind::Stream(_) => Some(own.await),
        }
    }

    /// Gives `None` at once unless this is a nested call of a handler that can be cancelled.
    pub(super) async fn until_handler_cancelled(&self) -> Option<Failure> {
        let scope = self.request.scope.as_ref().filter(|_| self.kind.awaits_reply())?;
        Box::pin(scope.cancelled.as_ref()?.cancelled()).await;
        Some(Failure::unsent(
            FailureKind::Cancelled,
            "the handler that made the call was cancelled",
        ))
    }

    /// Gives `None` at once unless this is a stream.
    pub(super) async fn until_stranded(&self) -> Option<()> {
        Box::pin(self.kind.inbox()?.until_stranded()).await;
        Some(())
    }

    pub(super) fn timed_out(&self, stage: Stage) -> Failure {
        let doing = match (stage, self.kind) {
            (Stage::Turn, _) if self.request.fifo_group().is_some() => {
                "behind its group's earlier requests, or the client's other calls"
            }
            (Stage::Turn, _) => "behind the client's other calls",
            (Stage::Interceptors, _) => "in an interceptor",
            (_, Kind::Stream(inbox)) if inbox.has_started() => {
                "in the middle of the stream; the timeout covers all of it"
            }
            (_, Kind::Call | Kind::Stream(_)) => {
                "without a reply; check that a server is running and has a free slot, see its log, \
                 or allow more time"
            }
            _ => "trying to send",
        };
        let message = format!("timed out after {:?} {doing}", self.deadline - self.started);
        let mut failure = Failure::unsent(FailureKind::TimedOut, message);
        failure.cause =
            self.client.replies.health.get().error().filter(|_| stage == Stage::Sending).cloned();
        failure
    }

    pub(super) fn retries_by(&self, retries: &'a Retries) -> Attempts<'a> {
        let Request { destination, method, metadata, is_idempotent, .. } = self.request;
        let name = self.kind.awaits_reply().then(|| (destination.address.clone(), method.clone()));
        retries.attempts(
            name,
            metadata.contains_key(IDEMPOTENCY_KEY),
            *is_idempotent,
            self.client.sqs.entropy(),
        )
    }

    /// Gives `failure` back if there is no retry after all.
    pub(super) async fn pause_before_retry(
        &self,
        pause: Option<Duration>,
        place: Option<&Place<'_>>,
        failure: Failure,
    ) -> Result<(), Failure> {
        let is_followed = || place.is_some_and(Place::is_followed);
        let Some(pause) = pause.filter(|_| !is_followed()) else { return Err(failure) };
        if timeout(pause, self.client.closed.cancelled()).await.is_ok() || is_followed() {
            return Err(failure);
        }
        tracing::debug!(%failure, "trying again");
        self.request.destination.meters.iter().for_each(Meters::retry);
        Ok(())
    }
}
