"""Runs the broker, and programs that can find nothing but that broker."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from install import CACHE, TARGET
from processes import Command, background, cargo_env, read_line

BUILT = TARGET / "debug"


@dataclass(frozen=True)
class Broker:
    """A running broker, and the dummy keys its clients use. `dataclasses.replace` changes them."""

    endpoint: str
    home: Path
    access_key: str = "test"
    secret_key: str = "test"
    region: str = "us-east-1"

    def env(self) -> dict[str, str]:
        """A client's whole environment: none of the user's keys, profiles or proxies."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "LC_ALL": "C.UTF-8",
            "PYTHONPYCACHEPREFIX": str(CACHE / "pycache"),
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            # A retry would hide a fault of the broker.
            "AWS_MAX_ATTEMPTS": "1",
            "CHECKPOINT_DISABLE": "1",
        }

    def run(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        check: bool = True,
        timeout: float = 60,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a client to its end, which with `check` must be a success."""
        with self.spawn(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            stdout, stderr = child.communicate(timeout=timeout)
        if check and child.returncode != 0:
            raise AssertionError(f"exit status {child.returncode}\n{stdout}\n{stderr}")
        return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)

    @contextmanager
    def spawn(
        self, command: Command, *, env: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator[subprocess.Popen[str]]:
        """Runs a client for the length of the block. `options` go to `subprocess.Popen`."""
        environment = {**self.env(), **(env or {})}
        with background(command, env=environment, cwd=self.home, **options) as process:
            yield process

    def run_rust_tests(self, binary: str, *selection: str, env: Mapping[str, str]) -> int:
        """Runs some tests of one of the workspace's test binaries, and says how many passed."""
        cargo: Command = ["cargo", "test", "--manifest-path", TARGET.parent / "Cargo.toml"]
        command = [*cargo, "--workspace", "--test", binary, "--", *selection]
        output = self.run(command, env={**cargo_env(), **env}, timeout=900).stdout
        return int(output.split("test result: ok. ")[1].split()[0])

    def client(self) -> Any:
        """A boto3 client, with which a test prepares queues and checks what others did."""
        session = boto3.Session(self.access_key, self.secret_key, region_name=self.region)
        config = Config(proxies={}, retries={"total_max_attempts": 1})
        return session.client("sqs", endpoint_url=self.endpoint, config=config)


@contextmanager
def running_broker(home: Path, *flags: str | Path) -> Iterator[Broker]:
    """The broker's binary on a free loopback port. Its clients work in `home`."""
    with background(
        [BUILT / "sqs-broker", "--port", "0", *flags], env={}, stdout=subprocess.PIPE
    ) as process:
        line = read_line(process)
        assert line.startswith("listening on "), f"the broker did not start: {line!r}"
        yield Broker(line.removeprefix("listening on "), home)
