//! The second stage: whether a request may run, by its reply address, its copies and its deadline,
//! and when, by its method's limits.

mod address;
mod duplicates;
mod limits;

use tokio_util::sync::CancellationToken;

pub use self::address::ReplyAddress;
pub(crate) use self::address::{ReplyPolicy, ReplyRule};
pub(crate) use self::duplicates::Duplicates;
use self::duplicates::{FirstCopy, Seen};
pub use self::limits::Limits;
pub(crate) use self::limits::{Rooms, Turn};
use crate::delivery::{Delivery, Event, Outcome, Run, Slot};

pub(crate) struct Admission {
    pub(crate) reply_rule: ReplyRule,
    pub(crate) duplicates: Duplicates,
    /// Apart, or a year of hops would push out the requests that were answered.
    pub(crate) hops: Duplicates,
    pub(crate) rooms: Rooms,
}

impl Admission {
    /// Gives the right to run the request, or else what has happened to it. A copy of a request
    /// that is running waits here for that to end.
    pub(crate) async fn admit(
        &self,
        delivery: &Delivery,
        run: &Run,
        slot: &mut Slot,
        stopping: &CancellationToken,
    ) -> Result<FirstCopy<'_>, Event> {
        let address = delivery.reply_address().map(|address| &**address);
        if !address.is_none_or(|address| self.reply_rule.accepts(address)) {
            return Err(Event::AddressRefused);
        }
        let (id, sent_at) = (delivery.id(), delivery.message.sent_at);
        loop {
            let seen = match delivery.hop() {
                // Copies must merge, since each would breed more on its way.
                Some(hop) => self.hops.look_up(Some(&hop.later.stage()), id, sent_at),
                None => self.duplicates.look_up(address, id, sent_at),
            };
            let original = match seen {
                Seen::First(first) if delivery.is_expired() => {
                    first.end(Outcome::Expired);
                    return Err(Event::Expired);
                }
                Seen::First(first) => return Ok(first),
                Seen::Ended(outcome) => return Err(Event::CopyOf(outcome)),
                Seen::Running(original) => original,
            };
            self.rooms.try_enter(delivery, slot);
            let outcome = run.cancelled.run_until_cancelled(original).await.and_then(Result::ok);
            // A request that we hand back can return before SQS has told us that it has the copy.
            if outcome != Some(Outcome::HandedBack) || stopping.is_cancelled() {
                return Err(Event::CopyOf(outcome.unwrap_or(Outcome::Interrupted)));
            }
        }
    }
}

#[cfg(test)]
mod tests;
