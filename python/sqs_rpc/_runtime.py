"""The process's one native runtime: its start, its logs, forks, and its end."""

import atexit
import logging
import os
import sys
import threading
from contextlib import suppress

from . import _native
from ._errors import Failure
from ._exit import begin_exit

log = logging.getLogger("sqs_rpc")
# How long the exit waits at each step, such as for clients to delete their reply queues.
_EXIT_SECONDS = 2


class Process:
    """A forked child has none of its parent's threads, so it makes all of this anew."""

    def __init__(self) -> None:
        self.id = os.getpid()
        self.runtime = _native.Runtime()
        self.open_clients: set[_native.Client] = set()
        self._logs = _native.Logs(log.isEnabledFor(logging.DEBUG))
        self._logging = threading.Thread(
            target=self._forward_logs, name="sqs-rpc-logs", daemon=True
        )
        self._logging.start()
        # Its children end with `os._exit`, and so run no `atexit`.
        if (processes := sys.modules.get("multiprocessing")) and processes.parent_process():
            sys.modules["multiprocessing.util"].Finalize(None, self.stop, exitpriority=0)

    def _forward_logs(self) -> None:
        while (taken := self._logs.take())[0]:
            for level, name, message in taken[0]:
                logging.getLogger(name).log(level, "%s", message)
            if taken[1]:
                log.warning("%d log lines were dropped, as they came too quickly", taken[1])

    def stop(self) -> None:
        for closing in [client.close(_EXIT_SECONDS) for client in self.open_clients.copy()]:
            with suppress(Failure):  # Another client will sweep its queue.
                closing.wait()
        self.runtime.stop()
        self._logs.close()
        self._logging.join(_EXIT_SECONDS)


_process: Process | None = None
_starting = threading.Lock()


def _running() -> Process | None:
    return _process if _process and _process.id == os.getpid() else None


def process() -> Process:
    global _process
    if running := _running():
        return running
    with _starting:
        _process = _running() or Process()
        return _process


def _before_fork() -> None:
    if running := _running():
        running.runtime.pause()
    _native.Logs.hold(True)


def _in_parent() -> None:
    _native.Logs.hold(False)
    if running := _running():
        running.runtime.resume()


def _in_child() -> None:
    global _starting
    _starting = threading.Lock()
    _native.Logs.hold(False)


@atexit.register
def _at_exit() -> None:
    if running := _running():
        running.stop()
    begin_exit(_EXIT_SECONDS)


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
