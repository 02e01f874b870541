//! One queue, as a pure state machine: no task, lock, socket or clock.
//!
//! The driver calls [`Queue::advance`] with the time, then one operation with the same time, and
//! comes back no later than [`Queue::next_wakeup`]. No call does more work than a [`WorkLimit`] allows.

mod backlog;
mod event;
mod footprint;
mod groups;
mod move_task;
mod receive;
mod recording;
mod repack;
mod send;
mod settle;
mod state;
mod tenants;
#[cfg(test)]
mod tests;
mod work_limit;

pub(super) use self::event::Event;
pub(super) use self::receive::ReceiveConditions;
pub(crate) use self::state::Queue;
pub(super) use self::work_limit::WorkLimit;
