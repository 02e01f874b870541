"""SIGINT and SIGTERM, for the process that asked and none of its children."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_earlier: dict[int, Any] = {}


@contextmanager
def catching(on_signal: Callable[[], object]) -> Iterator[None]:
    """Unlike with asyncio's handlers, a signal to a forked child does not reach its parent."""
    for number in (signal.SIGINT, signal.SIGTERM):
        _earlier[number] = signal.signal(number, lambda *_: on_signal())
    try:
        yield
    finally:
        restore()


def restore() -> None:
    while _earlier:
        number, handler = _earlier.popitem()
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


os.register_at_fork(after_in_child=restore)
