"""The native client behind a `Client` or an `AsyncClient`, one for each process that uses it."""

import os
import weakref
from contextlib import suppress
from typing import Any

from . import _native
from ._options import ClientOptions, check, for_native
from ._runtime import Process, process
from ._session import keys_of

_DEFAULT_TIMEOUT = 30
# How long a close waits for other calls, when the program has been told to stop.
_HURRIED_SECONDS = 0.5


class Connection:
    def __init__(self, options: ClientOptions) -> None:
        check(options, ClientOptions)
        timeout = _DEFAULT_TIMEOUT if options.get("timeout") is None else options["timeout"]
        self._settings = for_native({**options, "timeout": timeout})
        self.streams: weakref.WeakSet[Any] = weakref.WeakSet()
        self._session = options.get("session")
        self._only_for = os.getpid() if options.get("existing_reply_queue") else None
        self._clients: dict[Process, _native.Client] = {}
        _connections.add(self)

    def native(self) -> _native.Client:
        here = process()
        return self._clients.get(here) or self._open(here)

    def close(self, cause: BaseException | None = None) -> "_native.Task[object]":
        # One that is half read would never end.
        for stream in list(self.streams):
            stream.close()
        is_hurried = cause is not None and not isinstance(cause, Exception)
        return self.native().close(_HURRIED_SECONDS if is_hurried else None)

    def _open(self, here: Process) -> _native.Client:
        if self._only_for not in (None, here.id):
            raise RuntimeError(
                "forked processes cannot share an existing_reply_queue; give each its own"
            )
        new = _native.Client(here.runtime, self._settings, keys_of(self._session, self))
        # Another thread may have been first.
        client = self._clients.setdefault(here, new)
        here.open_clients.add(client)
        weakref.finalize(self, _close_dropped, here, client).atexit = False
        return client


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def disconnect_all() -> None:
    """Has every client connect anew when it is next used."""
    here = process()
    for connection in list(_connections):
        if client := connection._clients.pop(here, None):
            here.open_clients.discard(client)
            client.close(0)


def _close_dropped(owner: Process, client: _native.Client) -> None:
    """Deletes the reply queue of a client that was never closed, in the background."""
    owner.open_clients.discard(client)
    with suppress(RuntimeError):  # It is the parent's.
        client.close(None)
