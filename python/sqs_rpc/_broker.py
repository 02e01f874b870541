"""SQS in this process, for tests."""

import json
from typing import Any

from typing_extensions import Self

from . import _native
from ._options import Seconds, as_json, for_native
from ._runtime import process


class Broker:
    """All of SQS, in memory, on a loopback port. It serves from the moment that it is made.

    With `manual_clock`, its time moves only by `advance`. A `seed` makes its faults repeatable.
    Without `cooldowns`, a deleted queue's name can be used again at once.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        manual_clock: bool = False,
        seed: int | None = None,
        auto_create: bool = False,
        cooldowns: bool = True,
    ) -> None:
        settings = {
            "port": port,
            "manual_clock": manual_clock,
            "seed": seed,
            "auto_create": auto_create,
            "cooldowns": cooldowns,
        }
        self._native = _native.Broker.start(process().runtime, for_native(settings)).wait()

    @property
    def url(self) -> str:
        """The `endpoint_url` for a client, a server or boto3."""
        return self._native.url

    @property
    def request_count(self) -> int:
        """How many SQS requests it has had, which is what AWS would bill."""
        return self._native.request_count()

    def request(self, action: str, /, **parameters: Any) -> Any:
        """Performs any SQS action, with boto3's parameters. It can raise `BrokerError`."""
        return json.loads(self._native.request(action, json.dumps(parameters)).wait())

    def advance(self, time: Seconds) -> None:
        """Moves its clock forward at once. Delays, visibility timeouts and retention go by that."""
        self._native.advance(as_json(time))

    def set_faults(self, *, like_aws: bool = False, **faults: float | bool | str) -> None:
        """Replaces its faults, such as `throttling=0.2` or `latency="5ms..50ms"`."""
        self._native.set_faults(like_aws, json.dumps(faults))

    def close(self) -> None:
        """Stops serving."""
        self._native.close().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
