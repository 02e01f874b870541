"""The items of a call, in order and each once, and then its response."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, Generic

from typing_extensions import Self

from . import _native
from ._errors import Failure
from ._method import Item, Response, StreamingMethod
from ._waiting import result_of


class _Stream(Generic[Item, Response]):
    def __init__(
        self,
        method: StreamingMethod[Any, Response, Item],
        opening: _native.Task[_native.Stream],
        on_restart: Callable[[], object] | None,
        connection: object,
    ) -> None:
        # The client lives for as long as its streams do.
        self._method, self._on_restart, self._connection = method, on_restart, connection
        self._source: _native.Task[_native.Stream] | _native.Stream | None = opening
        self._events: deque[tuple[str, str | None, Failure | None]] = deque()
        self._response: list[Response] = []

    @property
    def response(self) -> Response:
        """What the handler has returned, once all items are read."""
        if not self._response:
            raise RuntimeError("the stream has not been read to its end")
        return self._response[0]

    def close(self) -> None:
        """Cancels the handler, unless it has ended. So does dropping the stream."""
        source, self._source = self._source, None
        self._events.clear()
        if isinstance(source, _native.Task):
            source.cancel()

    __del__ = close

    def _task(self) -> _native.Task[Any] | None:
        """What to wait for, and then to `_add`, before an event can be read."""
        if self._source is None:
            # To stop quietly would pass a part of the items off as all.
            raise Failure("the stream was closed before its end", "cancelled", "may_have_run")
        if self._events:
            return None
        return self._source if isinstance(self._source, _native.Task) else self._source.next()

    def _add(self, arrived: _native.Stream | list[Any]) -> None:
        if isinstance(arrived, list):
            self._events.extend(arrived)
        elif self._source is not None:
            self._source = arrived

    def _read(self) -> list[Item]:
        """Reads one event, and gives it if it is an item."""
        kind, text, failure = self._events.popleft()
        if failure:
            raise failure
        if kind == "item":
            return [self._method._received(self._method._item, text or "", "item")]
        if kind != "restarted":
            self._response = [self._method._result((kind == "response", text or ""))]
            self.close()
        elif self._on_restart:
            self._on_restart()
        return []


class Stream(_Stream[Item, Response]):
    """An iterator, which raises `MethodError` or `Failure` where the stream does not end well."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        try:
            while not self._response:
                if task := self._task():
                    self._add(task.wait())
                elif item := self._read():
                    return item[0]
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Stream[Item, Response]):
    """The same for `async for`. Cancelling a read closes it."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        try:
            while not self._response:
                if task := self._task():
                    self._add(await result_of(task))
                elif item := self._read():
                    return item[0]
        except BaseException:
            self.close()
            raise
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
