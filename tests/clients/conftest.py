"""Fixtures for brokers and clients. A client is installed when a test first asks for it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

import install
import postgres
from harness import Broker, running_broker
from processes import Command


@pytest.fixture(autouse=True)
def _no_aws_settings(monkeypatch: pytest.MonkeyPatch) -> None:
    """Keeps the user's AWS settings from the boto3 that runs in this process."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def start_broker(tmp_path: Path) -> Iterator[Callable[..., Broker]]:
    """Starts a broker with the given flags, to be stopped when the test ends."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(running_broker(tmp_path, *flags))


@pytest.fixture
def broker(start_broker: Callable[..., Broker]) -> Broker:
    """An empty broker with the default settings."""
    return start_broker()


@pytest.fixture
def server() -> Iterator[postgres.Postgres]:
    with postgres.running("fsync = off", "max_connections = 300") as server:
        yield server


@pytest.fixture(scope="session")
def boto3_sdk() -> Command:
    return [install.venv("suite"), install.HERE / "python" / "scenarios.py", "json"]


@pytest.fixture(scope="session")
def query_sdk() -> Command:
    return [install.venv("query"), install.HERE / "python" / "scenarios.py", "query"]


@pytest.fixture(scope="session")
def javascript_sdk() -> Command:
    node = install.program("node", "the JavaScript clients")
    return [node, install.npm("javascript") / "scenarios.js"]


@pytest.fixture(scope="session")
def java_sdk() -> Command:
    return install.java("sdk", "Scenarios")


@pytest.fixture(
    params=[
        pytest.param(name, marks=getattr(pytest.mark, name))
        for name in ("boto3", "query", "javascript", "java")
    ]
)
def sdk(request: pytest.FixtureRequest) -> Command:
    """For each SDK in turn, the command that runs the scenario named after it."""
    command: Command = request.getfixturevalue(f"{request.param}_sdk")
    return command


@pytest.fixture(scope="session")
def awscli() -> Command:
    return [install.conda("awscli") / "bin" / "aws"]
