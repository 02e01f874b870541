"""Keeps daemon threads out of pydantic while the interpreter is torn down.

Before Python 3.14, that ends a thread wherever it waits for the GIL. If the thread is in a
validator or a serializer, under a Rust frame of pydantic's, the process aborts.
"""

import os
import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from ._errors import Failure

P = ParamSpec("P")
T = TypeVar("T")

# No lock, which a fork or a signal's handler could find taken.
_under_way: set[object] = set()
_exiting_thread: int | None = None

os.register_at_fork(after_in_child=_under_way.clear)


def is_too_late() -> bool:
    return _exiting_thread is not None and _exiting_thread != threading.get_ident()


def before_exit(function: Callable[P, T]) -> Callable[P, T]:
    """The exit waits for calls of `function`, and later ones fail."""

    @wraps(function)
    def guarded(*arguments: P.args, **named: P.kwargs) -> T:
        call = object()
        try:
            _under_way.add(call)
            if is_too_late():
                raise Failure("the interpreter is exiting", "closed", "may_have_run")
            return function(*arguments, **named)
        finally:
            _under_way.discard(call)

    return guarded


def begin_exit(patience: float) -> None:
    global _exiting_thread
    _exiting_thread, end = threading.get_ident(), time.monotonic() + patience
    while _under_way and time.monotonic() < end:
        time.sleep(0.001)
