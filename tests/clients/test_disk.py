"""A disk that really fills. It needs the right to make a mount namespace, as root has."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from install import TARGET

pytestmark = pytest.mark.disk


class Broker:
    def __init__(self, address, disk):
        self.connection, self.disk = HTTPConnection(address, timeout=30), disk

    def call(self, action, **parameters):
        body = json.dumps({"QueueUrl": "jobs", **parameters}).encode()
        self.connection.request("POST", "/", body, {"X-Amz-Target": f"AmazonSQS.{action}"})
        response = self.connection.getresponse()
        return response.status, json.loads(response.read() or "{}")

    def send(self, size=20_000):
        return self.call("SendMessage", MessageBody="x" * size)

    def fill(self):
        for sent in range(10_000):
            status, answer = self.send()
            if status != 200:
                assert status == 503
                assert "disk is full" in answer["message"]
                return sent
        pytest.fail("no send was refused")

    def drain(self):
        for drained in range(10_000):
            status, answer = self.call("ReceiveMessage")
            assert status == 200
            if not answer:
                return drained
            handle = answer["Messages"][0]["ReceiptHandle"]
            assert self.call("DeleteMessage", ReceiptHandle=handle)[0] == 200
        pytest.fail("the queue has no end")

    def takes_sends_again(self):
        for _ in range(50):
            if self.send()[0] == 200:
                return True
            time.sleep(0.1)
        return False


@contextmanager
def process(*command) -> Iterator[tuple[int, str]]:
    """Gives its id and its first line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child.pid, child.stdout.readline()
        finally:
            child.kill()


@pytest.fixture
def disk(tmp_path):
    """12 MB that only one process has mounted, by the path that leads through that process."""
    mount = 'mount -t tmpfs -o size=12m disk "$0" && echo mounted && exec sleep 600'
    with process("unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path) as (
        pid,
        said,
    ):
        assert said == "mounted\n"
        yield pid, tmp_path


@contextmanager
def broker_on(disk) -> Iterator[Broker]:
    pid, folder = disk
    enter = ("nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials")
    flags = ("--port=0", "--auto-create", f"--data-dir={folder}/data")
    with process(*enter, TARGET / "debug" / "sqs-broker", *flags) as (_, said):
        yield Broker(
            said.strip().removeprefix("listening on http://"), Path(f"/proc/{pid}/root{folder}")
        )


def take_all_room(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        for _ in range(10_000):
            filler.write(bytes(4096))


def test_a_disk_that_the_broker_filled_can_be_drained_and_filled_again(disk):
    with broker_on(disk) as broker:
        sent = broker.fill()
        assert sent * 20_000 > 7e6
    with broker_on(disk) as broker:
        assert broker.drain() == sent
        assert broker.fill() > sent * 0.9


@pytest.mark.parametrize("restarts", [False, True])
def test_a_disk_that_another_filled_can_be_drained_and_then_takes_sends(disk, restarts):
    with broker_on(disk) as broker:
        assert all(broker.send()[0] == 200 for _ in range(100))
        take_all_room(broker.disk)
        sent = 100 + broker.fill()
        if not restarts:
            assert broker.drain() == sent
            assert broker.takes_sends_again()
            return
    with broker_on(disk) as broker:
        assert broker.drain() == sent
        assert broker.takes_sends_again()


def test_a_redrive_finishes_on_a_full_disk(disk):
    arn = "arn:aws:sqs:us-east-1:000000000000:"
    with broker_on(disk) as broker:
        policy = json.dumps({"deadLetterTargetArn": arn + "jobs", "maxReceiveCount": 1})
        broker.send()
        broker.call("CreateQueue", QueueName="home", Attributes={"RedrivePolicy": policy})
        sent = 1 + broker.fill()
        take_all_room(broker.disk)
        broker.call("StartMessageMoveTask", SourceArn=arn + "jobs", DestinationArn=arn + "home")
        for _ in range(1000):
            task = broker.call("ListMessageMoveTasks", SourceArn=arn + "jobs")[1]["Results"][0]
            if task["Status"] != "RUNNING":
                break
        assert task["ApproximateNumberOfMessagesMoved"] == sent
