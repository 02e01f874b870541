"""Typed request-response calls over Amazon SQS.

A `Method` names a request's type and its response's. A `Server` reads a queue and runs a handler
for each method. A `Client` or an `AsyncClient` calls them. A `Broker` is SQS for tests.
"""

from ._broker import Broker
from ._client import AsyncClient, Client
from ._context import Completion, Context, Once, Sender
from ._errors import BrokerError, Failure, MethodError, Rejection, SetupError
from ._method import Method, StreamingMethod
from ._server import Server
from ._service import AsyncService, JobStatus, Service
from ._serving import CallNext
from ._stream import AsyncStream, Stream

__all__ = [
    "AsyncClient",
    "AsyncService",
    "AsyncStream",
    "Broker",
    "BrokerError",
    "CallNext",
    "Client",
    "Completion",
    "Context",
    "Failure",
    "JobStatus",
    "Method",
    "MethodError",
    "Once",
    "Rejection",
    "Sender",
    "Server",
    "Service",
    "SetupError",
    "Stream",
    "StreamingMethod",
]
