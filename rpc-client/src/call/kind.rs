//! The four kinds of request.

use std::sync::Arc;
use std::time::Duration;

use super::new_job::NewJob;
use crate::replies::StreamInbox;

/// What its sender waits for.
pub(crate) enum Kind {
    Call,
    Stream(Arc<StreamInbox>),
    OneWay { reply_to: Option<Arc<str>>, lifetime: Option<Duration> },
    Job(Arc<NewJob>),
}

impl Kind {
    pub(super) fn awaits_reply(&self) -> bool {
        matches!(self, Self::Call | Self::Stream(_))
    }

    /// How long a one-way request is worth running, from when it is due.
    pub(super) fn lifetime(&self) -> Option<Duration> {
        if let Self::OneWay { lifetime, .. } = self { *lifetime } else { None }
    }

    pub(super) fn inbox(&self) -> Option<&Arc<StreamInbox>> {
        if let Self::Stream(inbox) = self { Some(inbox) } else { None }
    }
}
