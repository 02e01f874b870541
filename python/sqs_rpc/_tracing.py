"""Continues OpenTelemetry's traces across the queue, if the application has set it up."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from . import _native

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    _tracer, _headers = trace.get_tracer("sqs_rpc"), TraceContextTextMapPropagator()
    _is_installed = True
except ImportError:
    _is_installed = False

_NO_SPAN = nullcontext()


def _is_on() -> bool:
    return _is_installed and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def _attributes(method: str, queue: str) -> dict[str, str]:
    return {
        "rpc.system.name": "sqs_rpc",
        "rpc.method": method,
        "messaging.system": "aws_sqs",
        "messaging.destination.name": queue.rpartition("/")[2],
    }


def calling(method: str, queue: str, options: Any) -> AbstractContextManager[object]:
    """A span, whose headers go into `options`."""
    return _calling(method, queue, options) if _is_on() else _NO_SPAN


@contextmanager
def _calling(method: str, queue: str, options: Any) -> Iterator[None]:
    with _tracer.start_as_current_span(
        method, kind=trace.SpanKind.CLIENT, attributes=_attributes(method, queue)
    ):
        _headers.inject(options)
        yield


def serving(context: _native.Context, queue: str) -> AbstractContextManager[object]:
    if not _is_on():
        return _NO_SPAN
    headers = {name: text for name in ("traceparent", "tracestate") if (text := context.text(name))}
    method, caller = context.text("method") or "", _headers.extract(headers, Context())
    return _tracer.start_as_current_span(
        method, caller, trace.SpanKind.SERVER, _attributes(method, queue)
    )


def failed(status: str) -> None:
    """Marks the span of the request that is being served."""
    if _is_on():
        span = trace.get_current_span()
        span.set_attribute("error.type", status)
        span.set_status(trace.StatusCode.ERROR)
