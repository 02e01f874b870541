//! Takes one delivery of a request from intake through the other three stages.

mod execution;
mod parts;
mod supervisor;

use std::sync::Arc;

use sqs_rpc_core::internal::envelope;
use sqs_rpc_core::internal::payload::Payload;
use tracing::Instrument;

use self::execution::Execution;
pub(crate) use self::parts::Pipeline;
use crate::admission::Verdict;
use crate::delivery::Delivery;
use crate::intake::Arrival;
use crate::outcome::{Disposal, Outcome};
use crate::run::Run;
use crate::settlement::{Event, Extras};
use crate::slot::Slot;

impl Pipeline {
    /// Not an `async fn`, which would hold its arguments twice.
    pub(crate) fn serve(self: Arc<Self>, arrival: Arrival) -> impl Future<Output = ()> {
        let Arrival { delivery, lease, mut slot, run } = arrival;
        slot.count(self.share_of(&delivery));
        async move {
            let (outcome, disposal) = self.pass(&delivery, &run, &mut slot).await;
            lease.settle(outcome, disposal, self.spent_payload(&delivery, &run, outcome));
            drop((delivery, slot));
        }
    }

    /// Does all but delete or release the request. `slot` may be traded for a place in a room.
    pub(crate) async fn pass(
        &self,
        delivery: &Delivery,
        run: &Arc<Run>,
        slot: &mut Slot,
    ) -> (Outcome, Disposal) {
        let (span, meters) = self.meters.begin(delivery);
        let stages = async {
            let (mut extras, mut first) = (Extras::default(), None);
            let event = match self.admission.check(delivery) {
                Verdict::Run(claim) => {
                    let first = first.insert(claim);
                    let execution =
                        Execution { pipeline: self, delivery, run, meters, span: &span, first };
                    execution.supervised(slot, &mut extras).await
                }
                Verdict::CopyOfRunning(original) => {
                    self.rooms.try_enter(delivery, slot);
                    Event::CopyOf(tokio::select! {
                        biased;
                        outcome = original => outcome.unwrap_or(Outcome::Interrupted),
                        _ = run.stopped() => Outcome::Interrupted,
                    })
                }
                Verdict::CopyOfEnded(outcome) => Event::CopyOf(outcome),
                Verdict::AddressRefused => Event::AddressRefused,
                Verdict::Expired => Event::Expired,
            };
            let (outcome, disposal) = self.settlement.conclude(event, delivery, &mut extras).await;
            if let Some(first) = first {
                first.end(outcome);
            }
            meters.end(&span, outcome);
            (outcome, disposal)
        };
        stages.instrument(span.clone()).await
    }

    /// The payload that can go once the request has. Dropping it leaves it in the store.
    ///
    /// One that anyone could have named goes only if the request got past the layers.
    pub(crate) fn spent_payload(
        &self,
        delivery: &Delivery,
        run: &Run,
        outcome: Outcome,
    ) -> Option<Box<Payload>> {
        let records = self.surroundings.records.as_ref();
        let records = records
            .filter(|_| outcome.frees_payload() && envelope::is_pointer(&delivery.message))?;
        let payload =
            Payload::at(&records.store_apart, &records.queue, &delivery.message.body).ok()?;
        (payload.is_own() || run.has_started.get()).then(|| Box::new(payload))
    }
}
