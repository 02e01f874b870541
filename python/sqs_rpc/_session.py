"""Follows the credentials of a boto3 session."""

import threading
import weakref
from typing import Any

from . import _native
from ._errors import SetupError
from ._runtime import log

# botocore renews credentials minutes before they expire, when it is asked for them.
_LOOK_SECONDS = 5.0


def keys_of(session: Any, user: object) -> _native.Keys | None:
    """Keys that stay fresh for as long as `user` exists."""
    if session is None:
        return None
    keys, is_unused = _native.Keys(*_current(session)), threading.Event()
    weakref.finalize(user, is_unused.set)

    def follow() -> None:
        while not is_unused.wait(_LOOK_SECONDS):
            try:
                keys.replace(*_current(session))
            except Exception:
                log.warning("the session could not renew its credentials", exc_info=True)

    threading.Thread(target=follow, name="sqs-rpc-credentials", daemon=True).start()
    return keys


def _current(session: Any) -> tuple[str, str, str | None]:
    if (credentials := session.get_credentials()) is None:
        raise SetupError("the boto3 session has no credentials", "refused", "did_not_run")
    frozen = credentials.get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token
