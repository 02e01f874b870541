//! Hands what arrives on the control queue to the run that it names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::internal::control::Control;
use sqs_rpc_core::internal::envelope::Attribute;
use sqs_rpc_core::internal::own_queue::Recipients;

use crate::run::{Cancellation, Run};

/// Runs by their unguessable names. Each holds a slot or a place in a room, which bounds them.
#[derive(Default)]
pub(super) struct Switchboard(Mutex<BTreeMap<Arc<str>, Plugged>>);

struct Plugged {
    run: Arc<Run>,
    unanswered: Arc<AtomicU32>,
}

/// One name, which is given up on drop.
pub(super) struct Socket<'a> {
    switchboard: &'a Switchboard,
    pub(super) name: Arc<str>,
    /// How many notices SQS has accepted since the caller was last heard.
    pub(super) unanswered: Arc<AtomicU32>,
}

impl Switchboard {
    pub(super) fn socket(&self, name: Arc<str>) -> Socket<'_> {
        Socket { switchboard: self, name, unanswered: Arc::default() }
    }
}

impl Socket<'_> {
    /// From now on, what comes for this name goes to `run`.
    pub(super) fn plug(&self, run: &Arc<Run>) {
        let plugged = Plugged { run: run.clone(), unanswered: self.unanswered.clone() };
        self.switchboard.0.lock().insert(self.name.clone(), plugged);
    }

    pub(super) fn unplug(&self) {
        self.switchboard.0.lock().remove(&self.name);
    }
}

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        self.unplug();
    }
}

impl Recipients for Switchboard {
    fn route(&self, _: &Arc<str>, message: &ReceivedMessage) {
        let (name, control) = (Attribute::VirtualQueue.get(message), Control::read(&message.body));
        let table = self.0.lock();
        let Some((Plugged { run, unanswered }, control)) =
            name.and_then(|it| table.get(it)).zip(control)
        else {
            return;
        };
        unanswered.store(0, Ordering::Relaxed);
        match control {
            Control::Cancel => run.stop(Cancellation::Unwanted),
            Control::Superseded => run.stop(Cancellation::Superseded),
            Control::Restart => run.stop(Cancellation::Restart),
            Control::Credit(credit) => run.items.grant(credit),
        }
    }
}
