"""Broker nodes on a database, and traffic that keeps account of what they acknowledge."""

import itertools
import json
import random
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from typing import Any

from harness import BUILT
from processes import free_ports, read_line, wait_until


class RefusedError(Exception):
    """The node answered with this status."""


@dataclass
class Node:
    url: str
    port: int = field(default_factory=lambda: free_ports(1)[0])
    flags: tuple[str, ...] = ()
    process: subprocess.Popen[str] | None = None

    def spawn(self) -> None:
        command = [str(BUILT / "sqs-broker"), f"--port={self.port}", *self.flags]
        env = {"SQS_BROKER_DATABASE_URL": self.url}
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    def await_start(self) -> None:
        assert self.process is not None
        assert read_line(self.process).startswith("listening on ")

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.communicate()

    def http(self, path: str, action: str = "", body: str | None = None) -> tuple[int, str]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            headers = {"X-Amz-Target": f"AmazonSQS.{action}"} if action else {}
            connection.request("POST" if action else "GET", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def call(self, action: str, queue: str, **parameters: Any) -> Any:
        name = "QueueName" if action == "CreateQueue" else "QueueUrl"
        status, body = self.http("/", action, json.dumps({name: queue, **parameters}))
        if status != 200:
            raise RefusedError(status, body)
        return json.loads(body or "{}")

    def until_health(self, status: int) -> None:
        wait_until(lambda: self.http("/health")[0] == status, f"/health says {status}", 20)

    def depth(self, queue: str) -> int:
        counts = self.call("GetQueueAttributes", queue, AttributeNames=["All"])["Attributes"]
        return sum(int(it) for name, it in counts.items() if name.startswith("Approximate"))


@contextmanager
def running(url: str, count: int = 2, *flags: str) -> Iterator[list[Node]]:
    """They start at the same moment."""
    nodes = [Node(url, port, flags) for port in free_ports(count)]
    try:
        for node in nodes:
            node.spawn()
        for node in nodes:
            node.await_start()
        yield nodes
    finally:
        for node in nodes:
            node.kill()


@dataclass
class Traffic:
    """Four senders and six receivers. Each sender has five groups, and numbers their messages."""

    nodes: list[Node]
    queue: str
    visibility: int
    sent: set[str] = field(default_factory=set)
    deleted: dict[str, float] = field(default_factory=dict)
    """When each delete was acknowledged."""
    seen: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    busy_groups: set[str] = field(default_factory=set)
    overlaps: int = 0
    stop_sending: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def _try(self, action: str, **parameters: Any) -> Any:
        with suppress(RefusedError, OSError, HTTPException, ValueError):
            return random.choice(self.nodes).call(action, self.queue, **parameters)
        time.sleep(0.02)

    def _send(self, sender: int) -> None:
        for number in itertools.takewhile(
            lambda _: not self.stop_sending.is_set(), itertools.count()
        ):
            group = f"{sender}-{number % 5}"
            body = f"{group} {number}"
            ids = {"MessageGroupId": group, "MessageDeduplicationId": body.replace(" ", "-")}
            message = {"MessageBody": body, **(ids if self.queue.endswith(".fifo") else {})}
            # On a standard queue, a retry could make a copy that only seems to have come back.
            while not (sent := self._try("SendMessage", **message)) and len(message) > 1:
                if self.stop.is_set():
                    return
            if sent:
                self.sent.add(body)

    def _receive(self, _: int) -> None:
        while not self.stop.is_set():
            began = time.monotonic()
            got = self._try(
                "ReceiveMessage",
                MaxNumberOfMessages=10,
                WaitTimeSeconds=1,
                VisibilityTimeout=self.visibility,
            )
            messages = (got or {}).get("Messages", [])
            bodies = [it["Body"] for it in messages]
            groups = {body.split()[0] for body in bodies}
            with self.lock:
                self.broken += [
                    f"{it} came back" for it in bodies if self.deleted.get(it, began) < began
                ]
                self.overlaps += len(groups & self.busy_groups)
                self.seen += bodies
                self.busy_groups |= groups
            if messages:
                time.sleep(0.002)
                with self.lock:
                    self.busy_groups -= groups
                entries = [
                    {"Id": str(n), "ReceiptHandle": it["ReceiptHandle"]}
                    for n, it in enumerate(messages)
                ]
                for done in (self._try("DeleteMessageBatch", Entries=entries) or {}).get(
                    "Successful", []
                ):
                    self.deleted.setdefault(bodies[int(done["Id"])], time.monotonic())

    @contextmanager
    def flowing(self) -> Iterator[None]:
        attributes = {"FifoQueue": "true"} if self.queue.endswith(".fifo") else {}
        self.nodes[0].call("CreateQueue", self.queue, Attributes=attributes)
        with ThreadPoolExecutor(10) as threads:
            senders = [threads.submit(self._send, number) for number in range(4)]
            receivers = [threads.submit(self._receive, number) for number in range(6)]
            try:
                yield
                self.stop_sending.set()
                for sender in senders:
                    sender.result(60)
                wait_until(lambda: self.nodes[0].depth(self.queue) == 0, "the queue is empty", 120)
            finally:
                self.stop_sending.set()
                self.stop.set()
            for receiver in receivers:
                receiver.result()
        assert not self.broken
        assert not self.sent - set(self.seen), "an acknowledged send was lost"

    def advance(self, messages: int) -> None:
        """Waits until so many more have been deleted."""
        goal = len(self.deleted) + messages
        wait_until(lambda: len(self.deleted) >= goal, f"{self.queue} flows", 60)

    def check_order(self) -> None:
        """Each group's messages were first seen in the order of their sending."""
        latest: dict[str, int] = {}
        for group, number in map(str.split, dict.fromkeys(self.seen)):
            assert int(number) > latest.get(group, -1), f"{group} {number} was overtaken"
            latest[group] = int(number)
