//! The last stage: sends the reply, and only then says whether the request is deleted or released.

mod decide;
mod log;
mod outbox;
mod packing;
mod replies;

use std::sync::Arc;

use sqs_rpc_core::internal::envelope::{self, Reply, Status};
use sqs_rpc_core::internal::record::hash_metadata;
use sqs_rpc_core::internal::{Link, StoreLink, is_fifo};

pub(crate) use self::decide::Event;
use self::decide::{Decision, Rules, Situation, decide};
use self::log::Log;
pub(crate) use self::replies::{Replies, StreamEnd, Unsent};
use crate::delivery::Delivery;
use crate::outcome::{Disposal, Outcome};
use crate::provision::RequestQueue;
use crate::records::{Claim, Finished};
use crate::run::Cancellation;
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
    ///
    /// The work is done, so its reply is worth sending even if the lease is lost meanwhile.
    pub(crate) async fn conclude(
        &self,
        mut event: Event,
        delivery: &Delivery,
        extras: &mut Extras,
    ) -> (Outcome, Disposal) {
        loop {
            let situation = Situation {
                reply_address: delivery.reply_address(),
                time_left: delivery.time_left(),
                receive_count: delivery.message.receive_count,
                is_job: extras.job.is_some(),
            };
            let decision = decide(&event, situation, &self.rules);
            self.log.report(delivery, &event, &decision);
            event = match decision {
                Decision::End(outcome, disposal) => return (outcome, disposal),
                Decision::Reply(address, reply) => {
                    let stream = extras.stream.as_ref();
                    Event::Replied(
                        self.replies.send_or_explain(delivery, address, reply, stream).await,
                    )
                }
                Decision::Copy(target, queue) => {
                    Event::Copied(target, self.replies.copy(delivery, target, queue).await)
                }
                Decision::Record(reply) => record(extras.job.take(), reply, delivery).await,
            };
        }
    }
}

/// A job's request is deleted only once its record has ended.
async fn record(claim: Option<Claim>, reply: Reply, delivery: &Delivery) -> Event {
    let headers =
        (reply.status == Status::Rejected).then(|| envelope::metadata(&delivery.message).ok());
    let finished = match claim {
        Some(claim) => claim.finish(reply, headers.flatten().as_ref().map(hash_metadata)).await,
        None => Ok(Finished::Lost),
    };
    match finished {
        Ok(Finished::Ended) => Event::Recorded(Ok(())),
        Ok(Finished::LeftOpen) => {
            Event::Incomplete("it was rejected, but its job has another start".to_owned())
        }
        Ok(Finished::Lost) => Event::Cancelled(Cancellation::ClaimLost),
        Err(error) => Event::Recorded(Err(error)),
    }
}
