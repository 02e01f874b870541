"""A request queue, as its callers see it. A bare name in place of a method means any JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, overload

from typing_extensions import Unpack

from . import _native
from ._connection import Connection
from ._errors import Failure
from ._method import Item, Method, Request, Response, StreamingMethod, method_of
from ._options import (
    CallOptions,
    Seconds,
    SendOptions,
    StartOptions,
    StreamOptions,
    as_json,
    check,
    for_native,
)
from ._stream import AsyncStream, Stream
from ._tracing import calling
from ._waiting import result_of

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled", "lost"]
Streamed = TypeVar("Streamed", Stream[Any, Any], AsyncStream[Any, Any])


@dataclass(frozen=True)
class JobStatus(Generic[Item]):
    """A job at one moment. `progress` is the last item that its handler has yielded, if any."""

    state: JobState
    progress: Item | None = field(repr=False)


def _status(
    method: Method[Any, Any], found: tuple[str | None, JobState, str | None]
) -> JobStatus[Any]:
    name, state, progress = found
    if name not in (None, method.name):
        raise Failure(f"the job is of the method {name!r}", "invalid_request", "may_have_run")
    if progress is None or not isinstance(method, StreamingMethod):
        return JobStatus(state, None)
    return JobStatus(state, method._received(method._item, progress, "item"))


class _Service:
    def __init__(self, connection: Connection, queue: str) -> None:
        self._connection, self._queue = connection, queue

    def _asked(self, method: Method[Any, Any], request: object, options: Any) -> _native._Asked:
        try:
            body = method._request.write(request)
        except ValueError as problem:
            raise Failure(
                f"that is no request for {method.name}: {problem}", "invalid_request", "did_not_run"
            ) from None
        if method._group and options.get("group") is None:
            options["group"] = method._group(request)
        if method._idempotent:
            options["idempotent"] = True
        if options.get("delay") is not None and options.get("at") is not None:
            raise TypeError("give delay or at, not both")
        within = options.pop("within", None)
        return (
            self._queue,
            method.name,
            body,
            for_native(options) if options else None,
            within and within._native,
        )

    def _stream(
        self,
        kind: type[Streamed],
        method: StreamingMethod[Any, Any, Any] | str,
        request: object,
        options: Any,
    ) -> Streamed:
        check(options, StreamOptions)
        typed, on_restart = method_of(method), options.pop("on_restart", None)
        if not isinstance(typed, StreamingMethod):
            raise TypeError(f"{typed.name} is no StreamingMethod, so use call")
        options["restartable"] = on_restart is not None
        with calling(typed.name, self._queue, options):
            opening = self._connection.native().stream(self._asked(typed, request, options))
        stream = kind(typed, opening, on_restart, self._connection)
        self._connection.streams.add(stream)
        return stream


class Service(_Service):
    """From `Client.service`. Each request raises `Failure` if it fails."""

    def call(
        self,
        method: Method[Request, Response] | str,
        request: Request,
        **options: Unpack[CallOptions],
    ) -> Response:
        """Gives the response, or raises the `MethodError`."""
        check(options, CallOptions)
        typed: Method[Request, Response] = method_of(method)
        with calling(typed.name, self._queue, options):
            return typed._result(
                self._connection.native().call(self._asked(typed, request, options)).wait()
            )

    def stream(
        self,
        method: StreamingMethod[Request, Response, Item] | str,
        request: Request,
        **options: Unpack[StreamOptions],
    ) -> Stream[Item, Response]:
        """Calls a method that yields items. The timeout covers the whole stream."""
        return self._stream(Stream, method, request, options)

    def send(
        self, method: Method[Request, Any] | str, request: Request, **options: Unpack[SendOptions]
    ) -> str:
        """Sends a one-way request. Gives its correlation id once SQS has it."""
        check(options, SendOptions)
        typed = method_of(method)
        with calling(typed.name, self._queue, options):
            return self._connection.native().send(self._asked(typed, request, options)).wait()

    def start(
        self, method: Method[Request, Any] | str, request: Request, **options: Unpack[StartOptions]
    ) -> str:
        """Starts a job. Its id is enough to read or cancel it, so treat it as a secret."""
        check(options, StartOptions)
        typed = method_of(method)
        with calling(typed.name, self._queue, options):
            return self._connection.native().start(self._asked(typed, request, options)).wait()

    def attach(
        self, method: Method[Any, Response] | str, job: str, *, timeout: Seconds | None = None
    ) -> Response:
        """Waits for a job's result, by default however long it runs. The job goes on anyway."""
        typed: Method[Any, Response] = method_of(method)
        return typed._result(
            self._connection.native().attach(self._queue, job, typed.name, as_json(timeout)).wait()
        )

    @overload
    def job_status(self, method: StreamingMethod[Any, Any, Item], job: str) -> JobStatus[Item]: ...
    @overload
    def job_status(self, method: Method[Any, Any] | str, job: str) -> JobStatus[Any]: ...
    def job_status(self, method: Method[Any, Any] | str, job: str) -> JobStatus[Any]:
        """How far a job has come."""
        return _status(
            method_of(method), self._connection.native().job(self._queue, job, False).wait()
        )

    def cancel_job(self, job: str) -> JobState:
        """Keeps a job from starting, or has its handler cancelled, unless it ends first."""
        return self._connection.native().job(self._queue, job, True).wait()[1]


class AsyncService(_Service):
    """From `AsyncClient.service`. It is a `Service` whose requests are awaited."""

    async def call(
        self,
        method: Method[Request, Response] | str,
        request: Request,
        **options: Unpack[CallOptions],
    ) -> Response:
        """As `Service.call`."""
        check(options, CallOptions)
        typed: Method[Request, Response] = method_of(method)
        with calling(typed.name, self._queue, options):
            return typed._result(
                await result_of(
                    self._connection.native().call(self._asked(typed, request, options))
                )
            )

    def stream(
        self,
        method: StreamingMethod[Request, Response, Item] | str,
        request: Request,
        **options: Unpack[StreamOptions],
    ) -> AsyncStream[Item, Response]:
        """As `Service.stream`, for `async for`."""
        return self._stream(AsyncStream, method, request, options)

    async def send(
        self, method: Method[Request, Any] | str, request: Request, **options: Unpack[SendOptions]
    ) -> str:
        """As `Service.send`."""
        check(options, SendOptions)
        typed = method_of(method)
        with calling(typed.name, self._queue, options):
            return await result_of(
                self._connection.native().send(self._asked(typed, request, options))
            )

    async def start(
        self, method: Method[Request, Any] | str, request: Request, **options: Unpack[StartOptions]
    ) -> str:
        """As `Service.start`."""
        check(options, StartOptions)
        typed = method_of(method)
        with calling(typed.name, self._queue, options):
            return await result_of(
                self._connection.native().start(self._asked(typed, request, options))
            )

    async def attach(
        self, method: Method[Any, Response] | str, job: str, *, timeout: Seconds | None = None
    ) -> Response:
        """As `Service.attach`."""
        typed: Method[Any, Response] = method_of(method)
        return typed._result(
            await result_of(
                self._connection.native().attach(self._queue, job, typed.name, as_json(timeout))
            )
        )

    @overload
    async def job_status(
        self, method: StreamingMethod[Any, Any, Item], job: str
    ) -> JobStatus[Item]: ...
    @overload
    async def job_status(self, method: Method[Any, Any] | str, job: str) -> JobStatus[Any]: ...
    async def job_status(self, method: Method[Any, Any] | str, job: str) -> JobStatus[Any]:
        """As `Service.job_status`."""
        return _status(
            method_of(method),
            await result_of(self._connection.native().job(self._queue, job, False)),
        )

    async def cancel_job(self, job: str) -> JobState:
        """As `Service.cancel_job`."""
        return (await result_of(self._connection.native().job(self._queue, job, True)))[1]
