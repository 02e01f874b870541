//! Hands what arrives on the control queue to the run that it names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::{Attribute, Control};
use sqs_rpc_core::runtime::Recipients;

use crate::delivery::{Cancellation, Run};

/// Runs by their unguessable names. Each holds a slot or a place in a room, which bounds them.
#[derive(Default)]
pub(super) struct RunTable(pub(super) Mutex<BTreeMap<Arc<str>, Arc<Run>>>);

impl Recipients for RunTable {
    fn route(&self, _: &Arc<str>, message: &ReceivedMessage) {
        let run =
            Attribute::VirtualQueue.get(message).and_then(|it| self.0.lock().get(it).cloned());
        let (Some(run), Some(control)) = (run, Control::read(&message.body)) else { return };
        run.unanswered_notices.store(0, Ordering::Relaxed);
        match control {
            Control::Cancel => run.stop(Cancellation::Unwanted),
            Control::Superseded => run.stop(Cancellation::Superseded),
            Control::Restart => run.stop(Cancellation::Restart),
            Control::Credit(credit) => run.items.grant(credit),
        }
    }
}
