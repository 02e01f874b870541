//! One attempt of a request: admitted, registered, intercepted, written, sent, and ended in time.

use std::pin::{Pin, pin};
use std::sync::Arc;

use sqs_rpc_core::internal::envelope::Reply;
use sqs_rpc_core::internal::limits::MAX_RETENTION;
use sqs_rpc_core::internal::{is_fifo, split_address};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};
use tracing::Span;

use crate::compose;
use crate::connection::Connection;
use crate::error::{Failure, FailureKind};
use crate::exchange::{Exchange, Outbound};
use crate::group_turns::Group;
use crate::intercept::Interceptor;
use crate::request::{ReplyTo, Request};
use crate::through_store::{ThroughStore, read_reply};
use crate::waiters::Waiter;

/// What the attempts of one request share.
pub(crate) struct Sending<'a> {
    pub(crate) request: &'a Request,
    pub(crate) client: &'a Connection,
    pub(crate) span: &'a Span,
    pub(crate) started: Instant,
    pub(crate) deadline: Instant,
}

impl Sending<'_> {
    /// Sends the request under the correlation id `id`, and gives what comes back.
    pub(crate) async fn attempt(&self, id: &Arc<str>) -> Result<Reply, Failure> {
        let &Self { request, client, started, deadline, .. } = self;
        if deadline <= started {
            return Err(self.timed_out("with no time to send"));
        }
        let mut time_up = pin!(sleep_until(deadline));

        let permit = client.call_permits.clone().acquire_owned();
        // A turn is kept until the request is in the outbox for good, so that it is not overtaken.
        let (turn, permit) = match self.fifo_group() {
            Some(group) => {
                let both = client.group_turns.wait_with(group, permit);
                let doing = "behind its group's earlier requests, or the client's other calls";
                // A forced yield would let a later request join the lines first.
                let waiting = Box::pin(unconstrained(self.wait(both, time_up.as_mut(), doing)));
                waiting.await.map(|(turn, permit)| (Some(turn), permit))?
            }
            None => (
                None,
                self.wait(permit, time_up.as_mut(), "behind the client's other calls").await?,
            ),
        };
        let exchange =
            Exchange::new(request.awaits_reply(), permit.map_err(|_| Failure::closed())?);
        if let Some(inflow) = &request.inflow {
            inflow.begin(&exchange, &client.waiters.controls);
        }
        let _registration = (client
            .waiters
            .register(id.clone(), Waiter::Call(exchange.clone(), request.inflow.clone())))
        .ok_or_else(|| Failure::invalid("a virtual queue is named like this call's id"))?;
        // Checked after registering, so that `close` either sees this call or is seen by it.
        if client.call_permits.is_closed() {
            return Err(Failure::closed());
        }

        let mut intercepted = None;
        if !self.interceptors().is_empty() {
            let intercept =
                Box::pin(async { request.outgoing()?.through(self.interceptors()).await });
            intercepted = Some(tokio::select! {
                biased;
                done = self.wait(intercept, time_up.as_mut(), "in an interceptor") => done??,
                closed = exchange.ending() => return closed,
            });
        }
        let expires_at = match request.lifetime {
            _ if request.awaits_reply() => Some(deadline),
            lifetime => lifetime.map(|lifetime| started + lifetime.min(MAX_RETENTION)),
        };
        let send_and_wait = async {
            let reply_to = tokio::select! {
                biased;
                address = self.reply_address(id, &exchange) => address,
                closed = exchange.ending() => return closed,
            };
            let metadata = intercepted.as_ref().unwrap_or(&request.metadata);
            let (queue, message) =
                compose::message(request, client, self.span, id, reply_to, metadata)?;
            let outbound =
                Outbound { exchange: exchange.clone(), message, expires_at, fitted: None };
            match &client.store {
                None => client.outbox.push(queue, outbound),
                Some(store) => {
                    let stored = ThroughStore { request, client, store, queue, deadline };
                    tokio::select! {
                        biased;
                        sent = Box::pin(stored.send(outbound, metadata)) => if let Err(failure) = sent {
                            exchange.end(Err(failure));
                        },
                        closed = exchange.ending() => return closed,
                    }
                }
            }
            drop((turn, intercepted));
            exchange.ending().await
        };
        let reply = tokio::select! {
            biased;
            Some(()) = self.handler_cancelled() => {
                exchange.end(Err(cancelled_with_its_handler()));
                exchange.ending().await
            }
            ending = send_and_wait => ending,
            () = time_up => {
                let mut failure = self.timed_out(if request.inflow.as_ref().is_some_and(|it| it.has_started()) {
                    "in the middle of the stream; the timeout covers all of it"
                } else if request.awaits_reply() {
                    "without a reply; check that a server is running and see its log, or allow more time"
                } else {
                    "trying to send"
                });
                failure.cause = client.replies.health.get().error().cloned();
                exchange.end(Err(failure));
                exchange.ending().await
            }
        }?;
        match client.store.as_ref().filter(|_| reply.is_pointer) {
            Some(store) => {
                let queue = exchange.reply_queue().unwrap_or_default();
                Box::pin(read_reply(store, &queue, reply, deadline)).await
            }
            None => Ok(reply),
        }
    }

    /// Waits for a step that comes before the send.
    async fn wait<T>(
        &self,
        step: impl Future<Output = T>,
        time_up: Pin<&mut Sleep>,
        doing: &str,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            done = step => Ok(done),
            Some(()) = self.handler_cancelled() => Err(cancelled_with_its_handler()),
            () = time_up => Err(self.timed_out(doing)),
        }
    }

    /// Gives `None` at once unless this is a nested call of a handler that can be cancelled.
    async fn handler_cancelled(&self) -> Option<()> {
        let scope = self.request.scope.as_ref().filter(|_| self.request.awaits_reply())?;
        Box::pin(scope.cancelled.as_ref()?.cancelled()).await;
        Some(())
    }

    /// Whoever gave us a mailbox's address is not owed our tokens.
    fn interceptors(&self) -> &[Interceptor] {
        if self.request.destination.is_service() { &self.client.interceptors } else { &[] }
    }

    pub(crate) fn fifo_group(&self) -> Option<Group> {
        let (address, group) = (&self.request.destination.address, self.request.group.as_ref()?);
        is_fifo(split_address(address).0).then(|| (address.clone(), group.clone()))
    }

    fn timed_out(&self, doing: &str) -> Failure {
        let message = format!("timed out after {:?} {doing}", self.deadline - self.started);
        Failure::unsent(FailureKind::TimedOut, message)
    }

    /// This waits if the client's reply queue is being replaced.
    async fn reply_address(&self, id: &str, exchange: &Exchange) -> Option<Arc<str>> {
        let own_queue =
            self.client.replies.address.wait_and(|queue| exchange.note_reply_queue(queue));
        match &self.request.reply_to {
            ReplyTo::Nobody => None,
            ReplyTo::Address(address) => Some(address.clone()),
            ReplyTo::Client => Some(own_queue.await),
            ReplyTo::ClientVirtual => Some(format!("{}#{id}", own_queue.await).into()),
        }
    }
}

fn cancelled_with_its_handler() -> Failure {
    Failure::unsent(FailureKind::Cancelled, "the handler that made the call was cancelled")
}
