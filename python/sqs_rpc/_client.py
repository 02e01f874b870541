"""Clients, for threads and for asyncio."""

from typing_extensions import Self, Unpack

from ._connection import Connection
from ._options import ClientOptions
from ._service import AsyncService, Service
from ._waiting import result_of


class _Client:
    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        self._connection = Connection(options)

    @property
    def sqs_requests(self) -> int:
        """How many SQS requests it has made in this process."""
        return self._connection.native().sqs_requests()


class Client(_Client):
    """Makes calls, and receives their replies on one queue of its own.

    Make one for a program. It connects when it is first used, threads can share it, and in a forked
    child it makes another queue.
    """

    def service(self, queue: str) -> Service:
        """The service behind a request queue, given by name or URL."""
        return Service(self._connection, queue)

    def close(self) -> None:
        """Closes its streams, waits for its calls, and deletes the reply queue."""
        self._connection.close().wait()

    def __enter__(self) -> Self:
        self._connection.native().connect().wait()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._connection.close(error).wait()


class AsyncClient(_Client):
    """A `Client` whose requests are awaited. Cancelling the task drops its call."""

    def service(self, queue: str) -> AsyncService:
        """The service behind a request queue, given by name or URL."""
        return AsyncService(self._connection, queue)

    async def close(self) -> None:
        """Closes its streams, waits for its calls, and deletes the reply queue."""
        await result_of(self._connection.close())

    async def __aenter__(self) -> Self:
        await result_of(self._connection.native().connect())
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await result_of(self._connection.close(error))
