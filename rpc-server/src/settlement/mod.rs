//! The last stage: sends the reply, and only then says whether the request is deleted or released.

mod decide;
mod log;
mod outbox;
mod packing;
mod replies;

use std::pin::pin;
use std::sync::Arc;

use sqs_rpc_core::internal::{Link, StoreLink, is_fifo};

pub(crate) use self::decide::Event;
use self::decide::{Decision, Rules, Situation, decide};
use self::log::Log;
pub(crate) use self::replies::{Replies, StreamEnd};
use crate::delivery::Delivery;
use crate::intake::Hold;
use crate::outcome::{Disposal, Outcome};
use crate::provision::RequestQueue;
use crate::records::Claim;
use crate::settings::Settings;

pub(crate) struct Settlement {
    rules: Rules,
    pub(crate) replies: Replies,
    log: Arc<Log>,
}

/// What long work adds to the end of a request.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) stream: Option<StreamEnd>,
    pub(crate) job: Option<Claim>,
}

impl Settlement {
    pub(crate) fn new(
        link: Arc<Link>,
        store: Option<Arc<StoreLink>>,
        queue: &RequestQueue,
        settings: &Settings,
    ) -> Self {
        let rules = Rules {
            max_attempts: settings.max_attempts,
            max_receives: queue.max_receives,
            is_fifo: is_fifo(&queue.url),
            queue: queue.url.clone(),
            dead_letters: queue.dead_letters.clone().filter(|_| settings.dead_letter_failures),
        };
        let log = Arc::<Log>::default();
        Self { rules, replies: Replies::new(link, store, settings, log.clone()), log }
    }

    /// Acts on what has happened to a request, until all that is left is to end its lease.
    pub(crate) async fn conclude(
        &self,
        mut event: Event,
        delivery: &Delivery,
        lease: &mut impl Hold,
        mut extras: Option<&mut Extras>,
    ) -> (Outcome, Disposal) {
        loop {
            let situation = Situation {
                reply_address: delivery.reply_address(),
                time_left: delivery.time_left(),
                receive_count: delivery.message.receive_count,
                is_job: extras.as_ref().is_some_and(|it| it.job.is_some()),
            };
            let decision = decide(&event, situation, &self.rules);
            self.log.report(delivery, &event, &decision);
            if let Decision::End(outcome, disposal) = decision {
                return (outcome, disposal);
            }
            let mut sending = pin!(self.carry_out(decision, delivery, extras.as_deref_mut()));
            event = match lease.hold(sending.as_mut()).await {
                Some(sent) => sent,
                // The work is done, so its reply is worth sending even without the lease.
                None => sending.await,
            };
        }
    }

    async fn carry_out(
        &self,
        decision: Decision<'_>,
        delivery: &Delivery,
        extras: Option<&mut Extras>,
    ) -> Event {
        match (decision, extras) {
            (Decision::Reply(address, reply), extras) => {
                let stream = extras.and_then(|it| it.stream.as_ref());
                Event::Replied(self.replies.send(delivery, address, reply, stream).await)
            }
            (Decision::Copy(target, queue), _) => {
                Event::Copied(target, self.replies.copy(delivery, target, queue).await)
            }
            (Decision::Record(reply), Some(Extras { job: Some(claim), .. })) => {
                Event::Recorded(Box::pin(claim.finish(reply)).await)
            }
            (Decision::Record(_) | Decision::End(..), _) => {
                unreachable!("only a job is recorded, and an end needs nothing done")
            }
        }
    }
}
