"""Runs one handler: from the request's text to the text of its end."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, closing, suppress
from typing import Any, Literal

from . import _native, _tracing
from ._context import Context, Once
from ._errors import MethodError, ReceivedError, Rejection, rejection_json
from ._exit import is_too_late
from ._method import Method, StreamingMethod, method_of
from ._runtime import log
from ._waiting import result_of


class Route:
    def __init__(
        self,
        method: Method[Any, Any] | str,
        handler: Callable[..., Any],
        *,
        is_once: bool = False,
        concurrency: int | None,
        waiting: int | None,
    ) -> None:
        written = inspect.unwrap(handler)
        is_async_generator = inspect.isasyncgenfunction(written)
        yields = is_async_generator or inspect.isgeneratorfunction(written)
        self.method = method_of(method)
        if yields and is_once:
            raise TypeError("the handler of route_once cannot yield")
        if not isinstance(method, str) and yields != isinstance(method, StreamingMethod):
            raise TypeError(
                f"{method.name}: a handler yields if, and only if, its method is a StreamingMethod"
            )
        if waiting is not None and concurrency is None:
            raise TypeError("waiting needs a concurrency")
        self._kind: Literal["plain", "stream", "once"] = (
            "stream" if yields else "once" if is_once else "plain"
        )
        self._handler, self._limits = handler, {"concurrency": concurrency, "waiting": waiting}
        self._takes_context = _takes_context(handler, 2 if is_once else 1)
        is_async = any(map(inspect.iscoroutinefunction, (handler, written, type(written).__call__)))
        self.holds_thread = not (is_async or is_async_generator)

    def settings(self, *, with_schemas: bool) -> dict[str, Any]:
        method = self.method
        schemas = None
        if with_schemas:
            schemas = {
                "request": method._request.schema(is_read=True),
                "response": method._response.schema(is_read=False),
                "error": method._error.schema(is_read=False),
            }
        route = {"name": method.name, "kind": self._kind}
        return {**route, "idempotent": method._idempotent, "schemas": schemas, **self._limits}

    async def run(self, work: _native.Work, body: str, context: Context) -> None:
        """If it is cancelled, the work is left for its caller to end."""
        try:
            if arguments := self._begin(work, body, context):
                result = self._handler(*arguments)
                self._answer(
                    work,
                    await (self._yield_async(work, result) if self._kind == "stream" else result),
                )
        except (Exception, SystemExit) as error:
            self._fail(work, error)

    def run_on_thread(
        self, work: _native.Work, body: str, context: Context, loop: asyncio.AbstractEventLoop
    ) -> None:
        try:
            if arguments := self._begin(work, body, context):
                result = self._handler(*arguments)
                if self._kind == "stream":
                    result = self._yield(work, result)
                elif inspect.iscoroutine(result):  # Such as from a lambda.
                    result = asyncio.run_coroutine_threadsafe(_without_exit(result), loop).result()
                self._answer(work, result)
        except BaseException as error:
            self._fail(work, error)

    def _begin(self, work: _native.Work, body: str, context: Context) -> list[object] | None:
        """The handler's arguments, or None if the work has ended without it."""
        try:
            arguments = [self.method._request.read(body)]
        except ValueError as problem:
            _end(
                work, "bad_request", f"the body is not a request for {self.method.name}: {problem}"
            )
            return None
        if not work.begin():
            _end(work, "internal", "it was given up before it began")
            return None
        if self._kind == "once":
            arguments.append(Once(work, self.method._response))
        return [*arguments, context] if self._takes_context else arguments

    def _item(self, item: object) -> str:
        assert isinstance(self.method, StreamingMethod)
        return self.method._item.write(item)

    async def _yield_async(self, work: _native.Work, items: AsyncGenerator[object, None]) -> None:
        async with aclosing(items):
            async for item in items:
                sent = work.send(self._item(item))
                # A generator that never waits would otherwise keep the loop to itself.
                if not await (
                    asyncio.sleep(0, sent) if isinstance(sent, bool) else result_of(sent)
                ):
                    raise _NobodyReads

    def _yield(self, work: _native.Work, items: Generator[object, None, object]) -> object:
        with closing(items):
            while True:
                try:
                    item = next(items)
                except StopIteration as end:
                    return end.value
                sent = work.send(self._item(item))
                if not (sent if isinstance(sent, bool) else sent.wait()):
                    raise _NobodyReads

    def _answer(self, work: _native.Work, response: object) -> None:
        # The response of `route_once` is read from the database.
        work.end(
            "response", "null" if self._kind == "once" else self.method._response.write(response)
        )

    def _fail(self, work: _native.Work, error: BaseException) -> None:
        try:
            match error:
                case _NobodyReads():
                    return work.end("internal", "nobody reads its items")
                case Rejection():
                    return _end(work, "rejected", rejection_json(error))
                case MethodError() if not isinstance(error, ReceivedError):
                    is_retryable = self.method._retryable and self.method._retryable(error.error)
                    return _end(
                        work,
                        "retryable" if is_retryable else "error",
                        self.method._error.write(error.error),
                    )
        except Exception as further:
            error = further
        if is_too_late():  # The server has gone, and the request will come again.
            return None
        log.error("the handler of %s failed", self.method.name, exc_info=error)
        _end(work, "internal", type(error).__name__)


class _NobodyReads(Exception):
    """A stream's reader has left, or its job was cancelled."""


async def _without_exit(handling: Awaitable[object]) -> object:
    """A task that raised `SystemExit` would end the loop."""
    try:
        return await handling
    except SystemExit as error:
        raise RuntimeError("the handler tried to exit") from error


def _end(work: _native.Work, kind: str, text: str) -> None:
    _tracing.failed(kind)
    work.end(kind, text)


def _takes_context(handler: Callable[..., Any], others: int) -> bool:
    signature = inspect.signature(handler)
    further = [*signature.parameters.values()][others:]
    # Not in place of a default such as `limit=10`.
    is_other = (
        further
        and further[0].default is not further[0].empty
        and "context" not in f"{further[0].name} {further[0].annotation}".lower()
    )
    for count in [others] if is_other else [others + 1, others]:
        with suppress(TypeError):
            signature.bind(*range(count))
            return count > others
    wanted = "(request, once)" if others == 2 else "(request)"
    raise TypeError(f"a handler takes {wanted}, and then perhaps a context, but not {signature}")
