"""The keyword arguments of clients, servers and requests. A time is seconds or a `timedelta`."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypedDict

from ._context import Context

Seconds = float | timedelta


class _Place(TypedDict, total=False):
    endpoint_url: str | None
    region: str | None
    session: Any
    store: str | os.PathLike[str] | None
    max_payload_bytes: int


class ClientOptions(_Place, total=False):
    timeout: Seconds
    close_timeout: Seconds
    max_attempts: int
    max_in_flight: int
    metadata: Mapping[str, str]
    propagate: Sequence[str]
    send_only: bool
    reply_queue_prefix: str
    reply_queue_attributes: Mapping[str, str]
    existing_reply_queue: str
    idle_retention: Seconds


class ServerOptions(_Place, total=False):
    create_queue: bool
    max_concurrency: int
    max_attempts: int
    visibility_timeout: Seconds
    poll_wait: Seconds
    grace_period: Seconds
    idempotency_expiry: Seconds
    cancellable: bool
    cancel_at_deadline: bool
    dead_letter_failures: bool
    describe: bool
    own_principal: str
    accept_replies_to_accounts: Sequence[str]
    control_queue_attributes: Mapping[str, str]


class _RequestOptions(TypedDict, total=False):
    metadata: Mapping[str, str]
    idempotency_key: str | None
    group: str | None
    unordered: bool
    within: Context | None


class CallOptions(_RequestOptions, total=False):
    timeout: Seconds | None


class StreamOptions(CallOptions, total=False):
    on_restart: Callable[[], object] | None


class _DelayOptions(_RequestOptions, total=False):
    delay: Seconds | None
    at: datetime | None


class SendOptions(_DelayOptions, total=False):
    timeout: Seconds | None
    expires_in: Seconds | None


class StartOptions(_DelayOptions, total=False):
    owner: str | None
    start_within: Seconds | None
    keep_for: Seconds | None


def check(options: Mapping[str, object], kind: type) -> None:
    if unknown := options.keys() - kind.__annotations__.keys():
        known = ", ".join(kind.__annotations__)
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; there are: {known}")


def for_native(options: Mapping[str, Any]) -> str:
    """JSON, in which what is `None` is left to its default."""
    given = {name: value for name, value in options.items() if value is not None}
    if "session" in given:
        given.setdefault("region", given.pop("session").region_name)
    return as_json(given)


def as_json(value: object) -> str:
    return json.dumps(value, default=_plain, allow_nan=False)


def _plain(value: object) -> object:
    match value:
        case timedelta():
            return value.total_seconds()
        case datetime() if value.utcoffset() is None:
            raise ValueError("the datetime has no time zone, so it could mean any of many times")
        case datetime():
            return max(value.timestamp(), 0)
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return dict(value)
    raise TypeError(f"no option takes a {type(value).__name__}")
