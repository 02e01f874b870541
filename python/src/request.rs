//! A request as Python describes it, put into the client's builders.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use sqs_rpc_client::{Call, Metadata, OneWay, Scope, Service, StartJob, StreamCall};
use tokio::time::Instant;

use crate::values::{Seconds, set, set_each};

/// Python has checked that each suits its kind of request.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    pub(crate) timeout: Option<Seconds>,
    metadata: Metadata,
    idempotency_key: Option<String>,
    group: Option<String>,
    unordered: bool,
    idempotent: bool,
    restartable: bool,
    traceparent: Option<String>,
    tracestate: Option<String>,
    delay: Option<Seconds>,
    /// Since 1970.
    at: Option<Seconds>,
    expires_in: Option<Seconds>,
    owner: Option<String>,
    start_within: Option<Seconds>,
    keep_for: Option<Seconds>,
}

pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) body: String,
    pub(crate) options: Options,
    pub(crate) scope: Option<Scope>,
    pub(crate) made_at: Instant,
}

/// What every kind of request takes.
macro_rules! common {
    ($request:ident, $builder:expr) => {{
        let (mut builder, options) = ($builder, &$request.options);
        set_each!(builder:
            metadata(name, value) in &options.metadata,
            idempotency_key(key) in options.idempotency_key.iter(),
            group(group) in options.group.iter(),
            traceparent(header) in options.traceparent.iter(),
            tracestate(header) in options.tracestate.iter(),
            within(scope) in $request.scope.iter().cloned()
        );
        if options.unordered { builder.unordered() } else { builder }
    }};
}

/// What calls and streams take. Their time counts from before the client had connected.
macro_rules! awaited {
    ($request:ident, $builder:expr) => {{
        let (mut builder, options) = (common!($request, $builder), &$request.options);
        set!(builder, options: timeout);
        builder = builder.deadline(options.timeout.map(|Seconds(span)| $request.made_at + span));
        if options.idempotent { builder.idempotent() } else { builder }
    }};
}

impl Request {
    pub(crate) fn call(self, service: &Service) -> Call<String, String> {
        awaited!(self, service.call_raw(&self.method, &*self.body))
    }

    pub(crate) fn stream(self, service: &Service) -> StreamCall<String, String, String> {
        let stream = awaited!(self, service.stream_raw(&self.method, &*self.body));
        if self.options.restartable { stream.restartable() } else { stream }
    }

    pub(crate) fn send(self, service: &Service) -> OneWay {
        let (mut send, options) =
            (common!(self, service.send_raw(&self.method, &*self.body)), &self.options);
        set!(send, options: timeout, delay, expires_in);
        self.time().into_iter().fold(send, OneWay::at)
    }

    pub(crate) fn start(self, service: &Service) -> StartJob {
        let (mut start, options) =
            (common!(self, service.start_raw(&self.method, &*self.body)), &self.options);
        set!(start, options: delay, start_within, keep_for);
        set_each!(start: owner(owner) in options.owner.iter());
        self.time().into_iter().fold(start, StartJob::at)
    }

    fn time(&self) -> Option<SystemTime> {
        self.options.at.map(|since| UNIX_EPOCH + Duration::from(since))
    }
}
