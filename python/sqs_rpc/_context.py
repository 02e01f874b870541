"""What a handler is given beside its request."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Generic, NamedTuple, TypeVar

from . import _native
from ._codec import Codec
from ._runtime import process

Response = TypeVar("Response")


class Sender(NamedTuple):
    """The IAM user or role that sent a request. Trust only the `principal`."""

    principal: str
    session: str | None


class Context:
    """The circumstances of one request."""

    def __init__(self, native: _native.Context) -> None:
        self._native = native
        self._caller: str | None = None

    @classmethod
    def for_test(
        cls,
        *,
        metadata: Mapping[str, str] | None = None,
        sender: str | None = None,
        attempt: int = 1,
    ) -> Context:
        """For calling a handler directly."""
        return cls(_native.Context(process().runtime, dict(metadata or {}), sender, attempt))

    @cached_property
    def state(self) -> SimpleNamespace:
        """Whatever middleware wants to tell the handler."""
        return SimpleNamespace()

    def set_caller(self, identity: str) -> None:
        """In middleware, says who the caller is, so that its idempotency keys are its own."""
        self._caller = identity

    @cached_property
    def metadata(self) -> Mapping[str, str]:
        """The caller's headers."""
        return MappingProxyType(self._native.metadata())

    @property
    def method(self) -> str:
        """The name of the method."""
        return self._native.text("method") or ""

    @property
    def correlation_id(self) -> str | None:
        """The same on each delivery. A caller's retry has a new one."""
        return self._native.text("correlation_id")

    @property
    def idempotency_key(self) -> str | None:
        """The caller's name for the operation, the same when the caller retries it."""
        return self._native.text("idempotency_key")

    @property
    def group(self) -> str | None:
        """The FIFO group, or on a standard queue the tenant."""
        return self._native.text("group")

    @property
    def sender(self) -> Sender | None:
        """Who SQS says sent the request. Treat `None` as a stranger."""
        found = self._native.sender()
        return Sender(*found) if found else None

    @property
    def attempt(self) -> int:
        """Which delivery of the request this is, from 1."""
        return self._native.attempt()

    @property
    def time_left(self) -> float | None:
        """The seconds until the caller stops waiting, if it ever does."""
        return self._native.time_left()

    @property
    def is_cancelled(self) -> bool:
        """Whether a plain handler should stop. Once it has seen true, its result is ignored."""
        return self._native.is_cancelled()

    @property
    def is_shutting_down(self) -> bool:
        """Whether the handler has only the grace period left."""
        return self._native.is_shutting_down()


class Completion(NamedTuple):
    """The last statement of a transaction, for psycopg: `connection.execute(*completion)`."""

    sql: str
    parameters: tuple[str]


class Once(Generic[Response]):
    """The operation that a handler of `route_once` is running."""

    def __init__(self, work: _native.Work, response: Codec[Response]) -> None:
        self._work, self._response = work, response

    def complete(self, response: Response) -> Completion:
        """What the transaction must run for `response` to be the result. Commit within ten seconds.

        The statement fails if the operation has a result, and so takes this run's effect with it.
        """
        return Completion(
            "SELECT sqs_rpc.complete(%s)", (self._work.complete(self._response.write(response)),)
        )
