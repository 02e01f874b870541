//! Whether SQS refuses the server's copies of delayed requests.

use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_core::TransportError;
use tokio::time::Instant;

use crate::delivery::Disposal;

/// For the request that was kept to come back, and be tried again.
const MARGIN: Duration = Duration::from_secs(30);

/// The last refusal, and until when it counts. Only a request can show whether it still holds, and the
/// next may go to another server.
#[derive(Debug, Default)]
pub(crate) struct RefusedHop(Mutex<Option<(TransportError, Instant)>>);

impl RefusedHop {
    pub(crate) fn note(&self, sent: &Result<(), TransportError>, disposal: Disposal) {
        match (sent, disposal) {
            (Ok(()), _) => *self.0.lock() = None,
            (Err(error), Disposal::Release(hiding)) if is_the_servers(error) => {
                let (mut last, until) = (self.0.lock(), Instant::now() + hiding + MARGIN);
                *last = Some((error.clone(), last.take().map_or(until, |(_, at)| at.max(until))));
            }
            _ => {}
        }
    }

    pub(crate) fn get(&self) -> Option<TransportError> {
        let last = self.0.lock().clone();
        last.filter(|(_, until)| Instant::now() < *until).map(|(error, _)| error)
    }
}

/// A sender must not make a server unhealthy with a message that cannot be copied.
fn is_the_servers(error: &TransportError) -> bool {
    let blames_message = |code: &str| {
        matches!(code, "InvalidParameterValue" | "InvalidMessageContents")
            || code.ends_with("RequestTooLong")
    };
    !error.is_transient() && !error.code().is_some_and(blames_message)
}
