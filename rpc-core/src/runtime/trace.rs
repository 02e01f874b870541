//! Carries a trace across the queue, as a W3C `traceparent` and `tracestate`.
//!
//! Without the `opentelemetry` feature spans have no such identity, and nothing happens here.

pub use bridge::{adopt, headers};

#[cfg(not(feature = "opentelemetry"))]
mod bridge {
    use tracing::Span;

    /// The `traceparent` and `tracestate` of `span`.
    pub fn headers(_span: &Span) -> Option<(String, String)> {
        None
    }

    /// Makes `span` a child of the span that `traceparent` names.
    pub fn adopt(_span: &Span, _traceparent: &str, _tracestate: &str) {}
}

#[cfg(feature = "opentelemetry")]
mod bridge {
    use opentelemetry::Context;
    use opentelemetry::trace::{
        SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState,
    };
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    /// The `traceparent` and `tracestate` of `span`, if it is part of a trace.
    pub fn headers(span: &Span) -> Option<(String, String)> {
        format(span.context().span().span_context())
    }

    /// Makes `span` a child of the span that `traceparent` names, if that is well formed.
    pub fn adopt(span: &Span, traceparent: &str, tracestate: &str) {
        if let Some(parent) = parse(traceparent, tracestate) {
            // This fails when nothing exports the span, and then there is no trace to join.
            let _ = span.set_parent(Context::new().with_remote_span_context(parent));
        }
    }

    fn format(span: &SpanContext) -> Option<(String, String)> {
        let flags = span.trace_flags() & TraceFlags::SAMPLED;
        let parent = || format!("00-{}-{}-{flags:02x}", span.trace_id(), span.span_id());
        span.is_valid().then(|| (parent(), span.trace_state().header()))
    }

    /// The usual parser is in `opentelemetry_sdk`, which a library should leave to its application.
    fn parse(traceparent: &str, tracestate: &str) -> Option<SpanContext> {
        let mut fields = traceparent.split('-');
        let mut field = |length| fields.next().filter(|field| field.len() == length);
        field(2).filter(|&version| version != "ff")?;
        let trace = TraceId::from_hex(field(32)?).ok()?;
        let span = SpanId::from_hex(field(16)?).ok()?;
        let flags = TraceFlags::new(u8::from_str_radix(field(2)?, 16).ok()?);
        // The standard allows 32 members, with spaces around them. A bad state does not end a trace.
        let members = tracestate.split(',').filter_map(|member| member.trim().split_once('='));
        let state = TraceState::from_key_value(members.take(32)).unwrap_or_default();
        Some(SpanContext::new(trace, span, flags, true, state)).filter(SpanContext::is_valid)
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn a_traceparent_survives_the_round_trip() {
            let header = "00-0af7651916cd43dd8448eb211c80319c-00ad6b7169203331-01";
            let round_trip = |state| format(&parse(header, state).unwrap()).unwrap();
            assert_eq!(round_trip("a=1 ,, b=2"), (header.to_owned(), "a=1,b=2".to_owned()));
            assert_eq!(round_trip("NOT OK=1"), (header.to_owned(), String::new()));
            assert_eq!(parse("00-0af7-00ad-01", ""), None);
        }
    }
}
