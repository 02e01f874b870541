//! Takes one delivery of a request from intake through the other three stages.

mod long;
mod parts;
mod passage;

use std::pin::pin;
use std::sync::Arc;

use sqs_rpc_core::internal::envelope;
use sqs_rpc_core::internal::payload::Payload;
use tracing::Instrument;

use self::long::Long;
pub(crate) use self::parts::Pipeline;
use self::passage::Passage;
use crate::admission::Verdict;
use crate::delivery::Delivery;
use crate::intake::{Arrival, Hold};
use crate::outcome::{Disposal, Outcome};
use crate::run::Cancellation;
use crate::settlement::{Event, Extras};
use crate::slot::Slot;

impl Pipeline {
    /// Not an `async fn`, which would hold its arguments twice.
    pub(crate) fn serve(self: Arc<Self>, arrival: Arrival) -> impl Future<Output = ()> {
        let Arrival { delivery, mut lease, mut slot } = arrival;
        slot.count(self.share_of(&delivery));
        async move {
            let (outcome, disposal) = self.pass(&delivery, &mut lease, &mut slot).await;
            lease.settle(outcome, disposal, self.spent_payload(&delivery, outcome));
            drop((delivery, slot));
        }
    }

    /// Does all but delete or release the request. `slot` may be traded for a place in a room.
    pub(crate) async fn pass(
        &self,
        delivery: &Delivery,
        lease: &mut impl Hold,
        slot: &mut Slot,
    ) -> (Outcome, Disposal) {
        let (span, meters) = self.meters.begin(delivery);
        let passage = Passage { pipeline: self, delivery, meters, span: &span, run: None };
        let (outcome, disposal) = admit(&passage, lease, slot).instrument(span.clone()).await;
        meters.end(&span, outcome);
        (outcome, disposal)
    }

    /// The payload that can go once the request has. Dropping it leaves it in the store.
    pub(crate) fn spent_payload(
        &self,
        delivery: &Delivery,
        outcome: Outcome,
    ) -> Option<Box<Payload>> {
        let store = self
            .store()
            .filter(|_| outcome.frees_payload() && envelope::is_pointer(&delivery.message))?;
        let mut payload = Payload::at(store, &delivery.message.body).ok()?;
        payload.keep();
        Some(Box::new(payload))
    }
}

async fn admit(
    passage: &Passage<'_>,
    lease: &mut impl Hold,
    slot: &mut Slot,
) -> (Outcome, Disposal) {
    let &Passage { pipeline, delivery, .. } = passage;
    let mut extras = None::<Box<Extras>>;
    let (event, claim) = match pipeline.admission.check(delivery) {
        Verdict::Run(claim) if pipeline.is_plain(delivery) => {
            let ran = lease.hold(pin!(passage.unless_cut_short(|| passage.run(&claim)))).await;
            (ran.unwrap_or(Event::Cancelled(Cancellation::LeaseLost)), Some(claim))
        }
        // Boxed, so that a plain request does not carry its state.
        Verdict::Run(claim) => (
            Box::pin(Long::pass(
                passage,
                &claim,
                lease,
                slot,
                extras.get_or_insert_default().as_mut(),
            ))
            .await,
            Some(claim),
        ),
        Verdict::CopyOfRunning(original) => {
            if let Some(rooms) = &pipeline.rooms {
                rooms.try_enter(delivery, slot);
            }
            let outcome = lease.hold(pin!(original)).await.and_then(Result::ok);
            (Event::CopyOf(outcome.unwrap_or(Outcome::Interrupted)), None)
        }
        Verdict::CopyOfEnded(outcome) => (Event::CopyOf(outcome), None),
        Verdict::AddressRefused => (Event::AddressRefused, None),
        Verdict::Expired => (Event::Expired, None),
    };
    let (outcome, disposal) =
        pipeline.settlement.conclude(event, delivery, lease, extras.as_deref_mut()).await;
    if let Some(claim) = claim {
        claim.end(outcome);
    }
    (outcome, disposal)
}
