//! The one way of every request through a server.

use std::sync::Arc;

use tracing::Instrument;

use crate::admission::Admission;
use crate::delivery::{Delivery, Disposal, Outcome, Run, Slot};
use crate::execution::{Executor, Halt, Steps};
use crate::observe::Meters;
use crate::settlement::Settlement;

/// The stages after intake, which all the deliveries of one server pass through.
pub(crate) struct Pipeline {
    pub(crate) admission: Admission,
    pub(crate) executor: Executor,
    pub(crate) settlement: Settlement,
    pub(crate) meters: Meters,
}

impl Pipeline {
    /// Does all but delete or release the request. `slot` may be traded for a place in a room.
    pub(crate) async fn serve(
        &self,
        delivery: &Delivery,
        run: &Arc<Run>,
        slot: &mut Slot,
    ) -> (Outcome, Disposal) {
        let Self { admission, executor, settlement, .. } = self;
        let meters = &self.meters.begin(delivery);
        let (rooms, replies) = (&admission.rooms, &settlement.replies);
        let steps = Steps { executor, rooms, replies, delivery, run, meters };
        let stages = async {
            let (mut first_copy, mut job) = (None, None);
            let (event, stream_end) = match admission
                .admit(delivery, run, slot, &executor.server.stopping)
                .await
            {
                Err(event) => (event, None),
                Ok(admitted) => {
                    first_copy = Some(admitted);
                    let work = steps.supervise(|| async {
                        steps.check_due().await?;
                        let mut looks = 0;
                        // It starts over whenever another run or the store has been in the way.
                        loop {
                            let tried = async {
                                let turn = steps.wait_for_turn(slot).await?;
                                job = steps.claim_job().await?;
                                let fetched = steps.fetch_payload().await?;
                                steps.run_handler(fetched.as_ref().unwrap_or(delivery), turn).await
                            };
                            let obstacle = match tried.await {
                                Ok(answer) => return Ok(answer),
                                Err(Halt::End(event)) => return Err(event),
                                Err(Halt::Wait(obstacle)) => obstacle,
                            };
                            job = None;
                            Box::pin(steps.wait_out(obstacle, slot, &mut looks)).await?;
                        }
                    });
                    work.await
                }
            };
            slot.leave_to_reply();
            let failures = first_copy.as_ref().map_or(0, |first| first.count_failures(&event));
            let record = job.map(|job| |reply| job.record(reply, delivery));
            let (outcome, disposal) =
                settlement.settle(event, delivery, failures, stream_end, record).await;
            first_copy.into_iter().for_each(|first| first.end(outcome));
            meters.end(outcome);
            (outcome, disposal)
        };
        stages.instrument(meters.span.clone()).await
    }
}
