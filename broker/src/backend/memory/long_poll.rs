//! A receive that waits for its first message.

use std::pin::pin;
use std::sync::Arc;

use super::live_queue::LiveQueue;
use super::transfers::Transfers;
use crate::backend::Wait;
use crate::clock::Clock;
use crate::error::Result;
use crate::model::message::Delivery;
use crate::model::receive::{ReceiveError, ReceiveRequest};

/// Messages are taken only in the step that returns them, so dropping this loses none.
pub(super) async fn receive(
    queue: &Arc<LiveQueue>,
    request: &ReceiveRequest,
    wait: Wait<'_>,
    transfers: &Transfers,
    clock: &Clock,
) -> Result<Result<Vec<Delivery>, ReceiveError>> {
    let mut waited = pin!(clock.wait(wait.time));
    let mut closed = pin!(async {
        match wait.closing {
            Some(closing) => closing.cancelled().await,
            None => std::future::pending().await,
        }
    });
    loop {
        let worth_a_try = queue.worth_a_try();
        let taken = transfers.receive(queue, request).await?;
        let can_wait = match &taken {
            Ok(deliveries) => deliveries.is_empty(),
            Err(error) => *error == ReceiveError::TooManyInFlight,
        };
        if !can_wait || wait.time.is_zero() {
            return Ok(taken);
        }
        queue.note_parked_poll();
        tokio::select! {
            biased;
            () = worth_a_try => wait.buffers.check_not_full().inspect_err(|_| queue.wake_next_poll())?,
            () = &mut waited => return transfers.receive(queue, request).await,
            () = &mut closed => return Ok(Ok(Vec::new())),
        }
    }
}
