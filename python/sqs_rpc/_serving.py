"""One run of a server, in the running event loop: it does what the native server's events say."""

from __future__ import annotations

import asyncio
import contextvars
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _native, _tracing
from ._context import Context
from ._errors import Rejection, rejection_json
from ._route import Route
from ._runtime import log, process
from ._threads import Threads
from ._waiting import result_of, when_ended

CallNext = Callable[[], Awaitable[str]]
"""Passes a request on, and gives its status, such as `ok`, `error`, `internal` or `rejected`."""
Middleware = Callable[[Context, CallNext], Awaitable[object]]

# How long a cancelled task keeps its request, as in Rust.
_CLEAN_UP_SECONDS = 5
# The server pings the loop four times a second, so a longer gap means that it was blocked.
_BLOCKED_SECONDS = 1
_WARN_EVERY_SECONDS = 60


@dataclass(slots=True)
class _Request:
    """One that has a task."""

    context: Context
    entry: _native.Entry | None = None
    # What the task must see ended. A thread ends its own.
    work: _native.Work | None = None
    # For `call_next`, while that waits.
    steps: asyncio.Queue[_native.Work | str] | None = None
    has_proceeded: bool = False
    is_cancelled: bool = False
    task: asyncio.Task[None] | None = None

    def let_go(self) -> None:
        """Ends whatever its task has not."""
        if self.work:
            self.work.end("internal", "its task was cancelled")
        if self.entry:
            self.entry.end("passed", "")


class Serving:
    def __init__(
        self, queue: str, routes: Mapping[str, Route], middleware: Sequence[Middleware]
    ) -> None:
        self.native = _native.Server(process().runtime)
        self._queue, self._routes, self._middleware = queue, dict(routes), list(middleware)
        self._loop = asyncio.get_running_loop()
        self._threads = Threads()
        # Each request starts from this, and sees no other's variables.
        self._variables = contextvars.copy_context()
        self._requests: dict[int, _Request] = {}
        self._is_stopping = self._has_stopped = False
        self._looked_at, self._warned_at = math.inf, -math.inf

    async def start(self, settings: str, keys: _native.Keys | None) -> None:
        try:
            url, self._running = await result_of(self.native.start(settings, keys))
        except BaseException:
            self.native.stop(True)  # It may have started just then.
            raise
        self._take_events()
        log.info("serving %s", url)

    async def stop(self) -> None:
        """Shuts down gracefully. Cancelling this is like a crash."""
        self._is_stopping = True
        self.native.stop(False)
        try:
            if not await result_of(self._running):
                log.warning(
                    "SQS did not confirm all of the last work; some requests will come again"
                )
        finally:
            self._has_stopped = True
            self._until_events.cancel()
            self._threads.close()
            for request in self._requests.values():
                self._cancel(request)

    def _take_events(self) -> None:
        # A callback and no task, so that it goes on when all of a loop's tasks are cancelled.
        if self._has_stopped:
            return
        self._until_events = self.native.until_events()
        when_ended(self._until_events, partial(self._variables.run, self._take_events))
        self._warn_if_blocked()
        for number, event in self.native.take_events():
            try:
                self._take(number, event)
            except Exception:  # The rest of the events must still be taken.
                log.exception("a request could not be started")

    def _warn_if_blocked(self) -> None:
        now = self._loop.time()
        gap, self._looked_at = now - self._looked_at, now
        if gap > _BLOCKED_SECONDS and now > self._warned_at + _WARN_EVERY_SECONDS:
            self._warned_at = now
            log.warning(
                "the event loop was blocked for %.1f s; blocking handlers should be plain defs",
                gap,
            )

    def _take(self, number: int, event: _native.Entry | _native.Work | str | None) -> None:
        request = self._requests.get(number)
        if isinstance(event, _native.Entry):
            entered = _Request(Context(event.context()), event)
            self._spawn(number, entered, self._pass_through(entered, event))
        elif event is None:
            if request:
                self._cancel(request)
        elif request and request.steps:
            request.steps.put_nowait(event)
        elif isinstance(event, _native.Work) and not self._middleware:
            self._run_alone(number, event)

    def _cancel(self, request: _Request) -> None:
        if not request.is_cancelled and request.task and request.task.cancel():
            request.is_cancelled = True
            if request.work:
                # To have looked makes the server ignore a result that may have been cut short.
                _ = request.context.is_cancelled
            self._loop.call_later(_CLEAN_UP_SECONDS, request.let_go)

    def _on_thread(self, work: Callable[[], None]) -> None:
        """With the variables of the caller."""
        self._threads.run(partial(contextvars.copy_context().run, work))

    def _run_alone(self, number: int, work: _native.Work) -> None:
        method, body, native = work.open()
        route, context = self._routes[method], Context(native)

        def on_thread() -> None:
            with _tracing.serving(native, self._queue):
                route.run_on_thread(work, body, context, self._loop)

        async def in_task() -> None:
            with _tracing.serving(native, self._queue):
                await route.run(work, body, context)

        if route.holds_thread:
            self._on_thread(on_thread)
        else:
            self._spawn(number, _Request(context, work=work), in_task())

    def _spawn(self, number: int, request: _Request, work: Coroutine[Any, Any, None]) -> None:
        self._requests[number] = request
        request.task = self._loop.create_task(work)
        request.task.add_done_callback(partial(self._forget, number))

    def _forget(self, number: int, task: asyncio.Task[None]) -> None:
        request = self._requests.pop(number)
        # The loop is being closed, and another server should have the request.
        if task.cancelled() and self._is_stopping:
            request.context._native.interrupt()
        request.let_go()

    async def _pass_through(self, request: _Request, entry: _native.Entry) -> None:
        call_next: CallNext = partial(self._proceed, request, entry)
        for middleware in reversed(self._middleware):
            call_next = partial(_around, middleware, request.context, call_next)
        with _tracing.serving(request.context._native, self._queue):
            try:
                await call_next()
                entry.end("passed", "")
            except Rejection as rejection:
                _tracing.failed("rejected")
                entry.end("rejected", rejection_json(rejection))
            except (Exception, SystemExit) as error:
                log.exception("middleware failed")
                _tracing.failed("internal")
                entry.end("internal", type(error).__name__)

    async def _proceed(self, request: _Request, entry: _native.Entry) -> str:
        """What lies inside the middleware. The handler runs in its task, or with its variables."""
        if request.has_proceeded:
            raise RuntimeError("call_next can be awaited only once")
        request.has_proceeded, request.steps = True, asyncio.Queue()
        entry.proceed(request.context._caller)
        try:
            while isinstance(step := await request.steps.get(), _native.Work):
                method, body, _ = step.open()
                route, arguments = self._routes[method], (step, body, request.context)
                if route.holds_thread:
                    self._on_thread(partial(route.run_on_thread, *arguments, self._loop))
                else:
                    request.work = step
                    await route.run(*arguments)
                    request.work = None
            return step
        finally:
            request.steps = None


async def _around(middleware: Middleware, context: Context, call_next: CallNext) -> str:
    """The status of the handler, whatever `middleware` returns."""
    status = "internal"

    async def inner() -> str:
        nonlocal status
        status = await call_next()
        return status

    await middleware(context, inner)
    return status
