//! The second stage: whether a request may run, by its reply address, its copies and its deadline,
//! and when, by its method's limits.

mod address;
mod duplicates;
mod limits;

use std::time::Duration;

use tokio::sync::oneshot;

pub use self::address::ReplyAddress;
pub(crate) use self::address::ReplyPolicy;
pub(crate) use self::duplicates::Claim;
use self::duplicates::{Duplicates, Seen};
pub use self::limits::Limits;
pub(crate) use self::limits::{Rooms, Turn};
use crate::delivery::Delivery;
use crate::outcome::Outcome;

pub(crate) struct Admission {
    /// The account that owns the request queue.
    account: String,
    policy: ReplyPolicy,
    duplicates: Duplicates,
}

pub(crate) enum Verdict<'a> {
    Run(Claim<'a>),
    AddressRefused,
    Expired,
    /// It is a copy of a request that is running, whose outcome will be told here.
    CopyOfRunning(oneshot::Receiver<Outcome>),
    /// It is a copy of a request that ended so.
    CopyOfEnded(Outcome),
}

impl Admission {
    pub(crate) fn new(account: String, policy: ReplyPolicy, remembered_requests: usize) -> Self {
        Self { account, policy, duplicates: Duplicates::new(remembered_requests) }
    }

    pub(crate) fn accepts(&self, address: &str) -> bool {
        ReplyAddress::parse(address, &self.account).is_some_and(|it| (self.policy)(&it))
    }

    pub(crate) fn check(&self, delivery: &Delivery) -> Verdict<'_> {
        let address = delivery.reply_address().map(|address| &**address);
        if !address.is_none_or(|address| self.accepts(address)) {
            return Verdict::AddressRefused;
        }
        match self.duplicates.look_up(address, delivery.id(), delivery.message.sent_at) {
            Seen::First(claim) if delivery.time_left() == Some(Duration::ZERO) => {
                claim.end(Outcome::Expired);
                Verdict::Expired
            }
            Seen::First(claim) => Verdict::Run(claim),
            Seen::Running(told) => Verdict::CopyOfRunning(told),
            Seen::Ended(outcome) => Verdict::CopyOfEnded(outcome),
        }
    }
}
