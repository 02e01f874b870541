"""A server under measurement, and the load generator that is pointed at it."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import TypeVar

from install import TARGET
from peers import Launch

ENV = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


Samples = Iterator[tuple[str, str, float]]
"""One round of a workload: figure, subject and value."""

T = TypeVar("T")
TURNS = 3


class LoadError(Exception):
    """The server failed under the load, or gave a wrong answer."""


@dataclass(frozen=True)
class Figures:
    count: int
    per_second: float
    p50_us: float
    p99_us: float
    idle_requests: int
    peak_bytes: int
    """Of the load generator."""
    cpu_us: float
    """The server's CPU time for each message or call."""


@dataclass(frozen=True)
class Server:
    pid: int
    address: str

    def cpu_seconds(self) -> float:
        """User and system time, of all threads."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def http(self, path: str, form: str | None = None) -> str:
        with closing(HTTPConnection(self.address, timeout=30)) as connection:
            connection.request("POST" if form else "GET", path, form)
            response = connection.getresponse()
            if response.status != 200:
                raise LoadError(f"{path}: {response.status}")
            return response.read().decode()

    def counter(self, name: str) -> float:
        """One of sqs-broker's counters, summed over its labels."""
        values = re.findall(rf"^sqs_broker_{name}\S* (\S+)$", self.http("/metrics"), re.MULTILINE)
        return sum(map(float, values))

    def load(self, work: str, **options: object) -> Figures:
        named = {"--" + key.replace("_", "-"): it for key, it in options.items()}
        flags = [flag if it is True else f"{flag}={it}" for flag, it in named.items()]
        command = [str(TARGET / "release" / "load"), work, self.address, *flags]
        before = self.cpu_seconds()
        try:
            done = subprocess.run(command, env=ENV, capture_output=True, text=True, timeout=120)
        except subprocess.TimeoutExpired as error:
            raise LoadError("no result within two minutes") from error
        if done.returncode != 0:
            raise LoadError(done.stderr.strip())
        figures = json.loads(done.stdout)
        return Figures(
            **figures, cpu_us=(self.cpu_seconds() - before) * 1e6 / max(1, figures["count"])
        )


def in_turns(subjects: dict[str, T], measure: Callable[[T], dict[str, float]]) -> Samples:
    """Measures subjects that all run already, in short turns, so that each meets the same noise."""
    for turn in range(TURNS):
        order = list(subjects) if turn % 2 == 0 else reversed(subjects)
        figures = {name: measure(subjects[name]) for name in order}
        for name in subjects:
            yield from ((figure, name, value) for figure, value in figures[name].items())


@contextmanager
def running(launcher: Callable[[int], Launch], *flags: str, config: str = "") -> Iterator[Server]:
    """A fresh server in an empty folder on the disk of `target`. `config` is for sqs-broker."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = launcher(port)
    with tempfile.TemporaryDirectory(dir=TARGET) as folder:
        if config:
            Path(folder, "config.toml").write_text(config)
            flags += ("--config=config.toml",)
        process = subprocess.Popen(
            [*launch.command, *flags],
            env=ENV | launch.env,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            _wait_for(port, process)
            yield Server(process.pid, f"127.0.0.1:{port}")
        finally:
            process.kill()
            process.wait()


def _wait_for(port: int, process: subprocess.Popen[bytes]) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        if process.poll() is not None:
            break
        time.sleep(0.05)
    raise LoadError(f"{process.args!r} did not start")
