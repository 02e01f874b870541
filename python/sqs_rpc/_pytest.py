"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from ._broker import Broker
from ._connection import disconnect_all


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "sqs_broker(**settings): the arguments of the fixture's Broker"
    )


@pytest.fixture
def sqs_broker(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Broker]:
    """An empty broker, to which the environment leads clients, servers and boto3."""
    marker = request.node.get_closest_marker("sqs_broker")
    with Broker(**(marker.kwargs if marker else {})) as broker:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {
            "AWS_ENDPOINT_URL_SQS": broker.url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }.items():
            monkeypatch.setenv(name, value)
        # A client that a module has made outlives each test, and must find this one's broker.
        disconnect_all()
        yield broker
        disconnect_all()
