//! The last stage: sends the reply, and only then says whether the request is deleted or released.

mod decide;
mod log;
mod outbox;
mod replies;

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::protocol::{Reply, is_fifo};
use sqs_rpc_core::{TransportError, TransportErrorKind};

use self::decide::{Decision, Rules, Situation, decide};
use self::log::Log;
pub(crate) use self::replies::{Replies, StreamEnd, Unsent};
use crate::delivery::{Answer, Delivery, Disposal, Event, Hop, Outcome, Target};
use crate::observe::RefusedHop;
use crate::queue::RequestQueue;
use crate::settings::Settings;

pub(crate) struct Settlement {
    rules: Rules,
    pub(crate) replies: Replies,
    pub(crate) refused_hop: Arc<RefusedHop>,
    log: Log,
}

impl Settlement {
    pub(crate) fn new(replies: Replies, queue: &RequestQueue, settings: &Settings) -> Self {
        let rules = Rules {
            max_attempts: settings.max_attempts,
            max_receives: queue.max_receives,
            is_fifo: is_fifo(&queue.url),
            queue: queue.url.clone(),
            dead_letters: queue.dead_letters.clone().filter(|_| settings.dead_letter_failures),
        };
        Self { rules, replies, refused_hop: Arc::default(), log: Log::default() }
    }

    /// Acts on what has happened to a request, until all that is left is to end its lease.
    ///
    /// The work is done, so its reply is worth sending even if the lease is lost meanwhile. A job
    /// comes with the way to `record` its result.
    pub(crate) async fn settle<F: Future<Output = Event>>(
        &self,
        mut event: Event,
        delivery: &Delivery,
        failures: u32,
        stream: Option<StreamEnd>,
        mut record: Option<impl FnOnce(Reply) -> F>,
    ) -> (Outcome, Disposal) {
        loop {
            let situation = Situation {
                reply_address: delivery.reply_address(),
                time_left: delivery.time_left(),
                due_in: delivery.hop().map_or(Duration::ZERO, Hop::due_in),
                receive_count: delivery.message.receive_count,
                failures,
                is_job: record.is_some(),
                can_be_sent_anew: self.replies.queue_for_fresh_copies().is_some(),
            };
            let decision = decide(&event, situation, &self.rules);
            self.log.report(delivery, &event, &decision);
            if let (Event::Copied(Target::NextHop, sent), &Decision::End(_, disposal)) =
                (&event, &decision)
            {
                self.refused_hop.note(sent, disposal);
            }
            event = match decision {
                Decision::End(outcome, disposal) => return (outcome, disposal),
                Decision::Reply(address, reply) => {
                    Event::Replied(self.send_reply(delivery, address, reply, stream.as_ref()).await)
                }
                Decision::Copy(target, queue) => {
                    Event::Copied(target, self.replies.copy(delivery, target, queue).await)
                }
                Decision::Record(reply) => record.take().expect("it is a job")(reply).await,
            };
        }
    }

    /// Sends `reply`, or a failure in its place if waiting would not help.
    async fn send_reply(
        &self,
        delivery: &Delivery,
        address: &Arc<str>,
        mut reply: Reply,
        stream: Option<&StreamEnd>,
    ) -> Result<(), TransportError> {
        loop {
            reply = match self.replies.send(delivery, address, reply, stream).await {
                Ok(()) => return Ok(()),
                Err(Unsent::Sqs(error)) => return Err(error),
                Err(Unsent::Store(error)) if error.is_transient() => {
                    let message = format!("the store failed: {error}");
                    return Err(TransportError::new(TransportErrorKind::Unavailable, message));
                }
                Err(Unsent::Store(error)) => Answer::store_refused(&error).reply,
                Err(Unsent::Unfit(failure)) => failure,
            };
            self.log.warn(delivery, "the handler's result cannot be sent", reply.explanation());
        }
    }
}
