//! The queue's time, read from the `Date` header of its responses.

use std::sync::Arc;
use std::time::SystemTime;

use aws_sdk_sqs::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_sqs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sqs::error::BoxError;
use parking_lot::Mutex;
use tokio::time::Instant;

/// The latest `Date`, and when it was seen.
#[derive(Clone, Debug, Default)]
pub(super) struct QueueClock(Arc<Mutex<Option<(SystemTime, Instant)>>>);

impl QueueClock {
    /// Errs early: a `Date` is rounded down, and written before the response travels.
    pub(super) fn now(&self) -> Option<SystemTime> {
        let (date, seen_at) = (*self.0.lock())?;
        date.checked_add(seen_at.elapsed())
    }
}

impl Intercept for QueueClock {
    fn name(&self) -> &'static str {
        "QueueClock"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let header = context.response().headers().get("date");
        if let Some(date) = header.and_then(|text| httpdate::parse_http_date(text).ok()) {
            *self.0.lock() = Some((date, Instant::now()));
        }
        Ok(())
    }
}
