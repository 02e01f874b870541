"""The commands `sqs-broker` and `sqs-rpc`."""

import signal
import sys

from . import _native


def sqs_broker() -> int:
    return _native.broker_command(_arguments())


def sqs_rpc() -> int:
    return _native.rpc_command(_arguments())


def _arguments() -> list[str]:
    # Python's own handler could not run before the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return sys.argv
