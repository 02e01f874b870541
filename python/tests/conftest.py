"""`python/run` runs these on the installed wheel."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

import sqs_rpc
from processes import background

Start = Callable[..., subprocess.Popen[str]]


@pytest.fixture(autouse=True)
def _only_the_broker(monkeypatch: pytest.MonkeyPatch, sqs_broker: sqs_rpc.Broker) -> None:
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def server(tmp_path: Path) -> sqs_rpc.Server:
    return sqs_rpc.Server("work", create_queue=True, store=tmp_path / "store")


@pytest.fixture
def service(tmp_path: Path) -> Iterator[sqs_rpc.Service]:
    with sqs_rpc.Client(store=tmp_path / "store", close_timeout=0) as client:
        yield client.service("work")


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    """Starts a command, which is stopped when the test ends."""
    with ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(
            background(command, **{"cwd": tmp_path, "stdout": subprocess.PIPE, **options})
        )


@pytest.fixture
def program(start: Start) -> Start:
    """The same for some lines of Python."""
    imports = "import asyncio, os, sys, threading, time, sqs_rpc\n"
    return lambda code, **options: start(
        sys.executable, "-u", "-c", imports + textwrap.dedent(code), **options
    )
