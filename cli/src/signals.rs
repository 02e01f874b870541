//! Requests from outside to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

/// SIGINT and SIGTERM, caught from the moment that this is made.
pub(crate) struct Signals(#[cfg(unix)] (Signal, Signal), #[cfg(windows)] (CtrlC, CtrlBreak));

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        let signals = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        #[cfg(windows)]
        let signals = (ctrl_c()?, ctrl_break()?);
        Ok(Self(signals))
    }

    pub(crate) async fn next(&mut self) {
        let (interrupt, terminate) = &mut self.0;
        tokio::select! {
            biased;
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
