"""Waits for native tasks in an event loop, which wakes once for however many have ended."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary, ref

from . import _native

T = TypeVar("T")


class _Waiters:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bell, self._tokens = _native.Bell(), itertools.count()
        self._callbacks: dict[int, Callable[[], object]] = {}
        loop.add_reader(self._bell.fileno(), self._wake)

    def add(self, task: _native.Task[object], callback: Callable[[], object]) -> None:
        token = next(self._tokens)
        self._callbacks[token] = callback
        task.ring(self._bell, token)

    def _wake(self) -> None:
        for token in self._bell.take():
            self._callbacks.pop(token)()


# Only its loop holds each, so that the two go together.
_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, ref[_Waiters]] = WeakKeyDictionary()


def when_ended(task: _native.Task[object], callback: Callable[[], object]) -> None:
    """Has the running loop call `callback`, which must not raise."""
    loop = asyncio.get_running_loop()
    known = _by_loop.get(loop)
    if not (waiters := known and known()):
        waiters = _Waiters(loop)
        _by_loop[loop] = ref(waiters)
    waiters.add(task, callback)


async def result_of(task: _native.Task[T]) -> T:
    """Cancelling the wait cancels the task."""
    ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wake() -> None:
        if not ended.done():
            ended.set_result(None)

    when_ended(task, wake)
    try:
        await ended
    except BaseException:
        task.cancel()
        raise
    return task.result()
