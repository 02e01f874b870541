"""How a request can fail. Each exception keeps its `args`, so that it can be pickled."""

import json
import math
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

FailureKind = Literal[
    "invalid_request",
    "request_too_large",
    "queue_missing",
    "refused",
    "timed_out",
    "reply_queue_lost",
    "closed",
    "bad_request",
    "unknown_method",
    "response_too_large",
    "internal",
    "bad_reply",
    "rejected",
    "cancelled",
    "store",
    "unknown_job",
    "job_lost",
    "restarted",
]
Execution = Literal["did_not_run", "may_have_run", "ran"]
RejectionCode = Literal[
    "unauthenticated", "permission_denied", "invalid_argument", "overloaded", "conflict"
]


class MethodError(Exception):
    """The method's own error. A handler raises it, and its caller gets it with the same `error`."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.error = error


class ReceivedError(MethodError):
    """Another service's. A handler that lets it escape has failed, and passes nothing on."""


class Rejection(Exception):
    """Raise it to refuse a request. The caller finds it in its `Failure`."""

    def __init__(self, code: RejectionCode, message: str, retry_after: float | None = None) -> None:
        if code not in get_args(RejectionCode):
            raise ValueError(f"the code must be one of {', '.join(get_args(RejectionCode))}")
        super().__init__(code, message, retry_after)
        self.code, self.message, self.retry_after = code, message, retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def rejection_json(rejection: Rejection) -> str:
    pause = None if rejection.retry_after is None else math.ceil(rejection.retry_after * 1000)
    return json.dumps(
        {"code": rejection.code, "message": rejection.message, "retry_after_ms": pause}
    )


class Failure(Exception):
    """A request ended with neither a response nor the method's own error."""

    # The native module makes these, and must run no Python code. At exit the interpreter ends a
    # daemon thread wherever that waits for the GIL, which a Rust frame does not survive.
    if TYPE_CHECKING:

        def __init__(
            self,
            message: str,
            kind: FailureKind,
            execution: Execution,
            rejection: tuple[RejectionCode, str, float | None] | None = None,
            /,
        ) -> None: ...

    @property
    def kind(self) -> FailureKind:
        """What went wrong."""
        return cast(FailureKind, self.args[1])

    @property
    def execution(self) -> Execution:
        """Whether the handler ran, and so whether a retry is safe."""
        return cast(Execution, self.args[2])

    @property
    def rejection(self) -> Rejection | None:
        """The server's reason, if the kind is `rejected`."""
        return next((Rejection(*it) for it in self.args[3:] if it), None)

    def __str__(self) -> str:
        return str(self.args[0])


class SetupError(Failure):
    """A client or a server could not reach, find or make its queue or its store."""


class BrokerError(Exception):
    """What SQS would refuse a `Broker.request` with."""

    @property
    def code(self) -> str:
        """Such as `AWS.SimpleQueueService.NonExistentQueue`."""
        return str(self.args[0])

    def __str__(self) -> str:
        return ": ".join(self.args)
