"""The broker at its limits: memory as sizes drift, and other queues during bulk jobs."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from threading import Event
from typing import Any

import peers
import postgres
from process import LoadError, Samples, Server, running

LIMIT = 256 * 2**20
DEPTH = 1_000_000
ARN = "arn:aws:sqs:us-east-1:000000000000:"


class FullError(LoadError):
    """The broker is at a limit."""


class Sqs:
    """One connection, in the JSON protocol."""

    def __init__(self, server: Server) -> None:
        self._connection = HTTPConnection(server.address, timeout=120)

    def close(self) -> None:
        self._connection.close()

    def call(self, action: str, queue: str, **parameters: object) -> dict[str, Any]:
        body = json.dumps({"QueueUrl": queue, **parameters}).encode()
        self._connection.request("POST", "/", body, {"X-Amz-Target": f"AmazonSQS.{action}"})
        response = self._connection.getresponse()
        text = response.read().decode()
        if response.status != 200:
            raise (FullError if response.status == 503 else LoadError)(text)
        return dict(json.loads(text or "{}"))

    def visible(self, queue: str) -> int:
        name = "ApproximateNumberOfMessages"
        return int(
            self.call("GetQueueAttributes", queue, AttributeNames=[name])["Attributes"][name]
        )


def _fill_with_survivors(sqs: Sqs, size: int) -> None:
    batch = [{"Id": str(number), "MessageBody": "x" * size} for number in range(10)]
    try:
        for _ in range(DEPTH):
            sqs.call("SendMessageBatch", "many", Entries=batch)
            sqs.call("SendMessageBatch", "many", Entries=batch)
            sqs.call("SendMessage", "few", MessageBody="x" * size)
    except FullError:
        return
    raise LoadError("the memory limit had no effect")


def drift(_: list[str]) -> Samples:
    flags = ("--auto-create", "--no-cooldowns", f"--max-stored-bytes={LIMIT}")
    runs = {
        "4 to 64 KB": (4000, 8000, 16_000, 32_000, 64_000),
        "100 B to 64 KB": (100, 900, 64_000),
    }
    for label, sizes in runs.items():
        with running(peers.ours, *flags) as server, closing(Sqs(server)) as sqs:
            for size in sizes:
                _fill_with_survivors(sqs, size)
                sqs.call("PurgeQueue", "many")
            yield "Peak memory, times the limit", label, server.peak_bytes() / LIMIT
        with running(peers.ours, *flags) as server, closing(Sqs(server)) as sqs:
            _fill_with_survivors(sqs, sizes[0])
            resident, stored = server.resident_bytes(), server.counter("stored_bytes")
            sqs.call("PurgeQueue", "many")
            time.sleep(10)
            freed = resident * (1 - server.counter("stored_bytes") / stored)
            given_back = (resident - server.resident_bytes()) / freed
            yield "Share of a purge that is given back in 10 s", label, given_back


def _sends(sqs: Sqs) -> float:
    started = time.monotonic()
    sqs.call("SendMessage", "sends", MessageBody="x")
    time.sleep(0.005)
    return time.monotonic() - started - 0.005


def _timers(sqs: Sqs) -> float:
    sqs.call("SendMessage", "timers", MessageBody="x", DelaySeconds=1)
    due = time.monotonic() + 1
    sqs.call("ReceiveMessage", "timers", WaitTimeSeconds=20, VisibilityTimeout=3600)
    return time.monotonic() - due


def _worst_delay_ms(server: Server, job: Callable[[], object]) -> float:
    """Of sends and timers on other queues, during a job and the tidying that follows it."""
    over = Event()

    def probe(once: Callable[[Sqs], float]) -> float:
        with closing(Sqs(server)) as sqs:
            return max(once(sqs) for _ in iter(over.is_set, True))

    with ThreadPoolExecutor() as pool:
        probes = [pool.submit(probe, once) for once in (_sends, _timers)]
        try:
            time.sleep(0.5)
            job()
            time.sleep(10)
        finally:
            over.set()
        return max(it.result() for it in probes) * 1000


def _bulk_jobs(server: Server, sqs: Sqs) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each job, once its queue is ready for it."""

    def fill(queue: str, **options: object) -> None:
        for _ in range(4):
            server.load("send", queue=queue, messages=DEPTH // 4, **options)

    def change(queue: str, **attributes: str) -> None:
        sqs.call("SetQueueAttributes", queue, Attributes=attributes)

    def drain(queue: str, action: str, **parameters: object) -> None:
        sqs.call(action, queue, **parameters)
        for _ in range(600):
            if sqs.visible(queue) == 0:
                return
            time.sleep(1)
        raise LoadError(f"{queue} did not drain")

    fill("expired")
    expirable_at = time.monotonic() + 61
    fill("moved")
    fill("deleted")
    sqs.call("GetQueueUrl", "", QueueName="home")
    change(
        "home",
        RedrivePolicy=json.dumps({"deadLetterTargetArn": ARN + "moved", "maxReceiveCount": 1}),
    )
    arns = {"SourceArn": ARN + "moved", "DestinationArn": ARN + "home"}
    yield "a redrive", lambda: drain("moved", "StartMessageMoveTask", **arns)
    yield "a purge", lambda: sqs.call("PurgeQueue", "home")
    fill("q.fifo", groups=2**40)
    delay = {"DelaySeconds": "900"}
    yield "a new FIFO delay", lambda: drain("q.fifo", "SetQueueAttributes", Attributes=delay)
    yield "a delete", lambda: sqs.call("DeleteQueue", "deleted")
    time.sleep(max(0, expirable_at - time.monotonic()))
    retention = {"MessageRetentionPeriod": "60"}
    yield "expiry", lambda: drain("expired", "SetQueueAttributes", Attributes=retention)


def _bulk(label: str, *flags: str) -> Samples:
    flags += ("--auto-create", "--request-timeout=1h")
    with running(peers.ours, *flags) as server, closing(Sqs(server)) as sqs:
        for name, job in _bulk_jobs(server, sqs):
            yield f"Longest wait during {name}, ms", label, _worst_delay_ms(server, job)


def bulk(_: list[str]) -> Samples:
    yield from _bulk("in memory")
    yield from _bulk("with --data-dir", "--data-dir=data")


def database_bulk(_: list[str]) -> Samples:
    with postgres.running("shared_buffers = 1GB", "max_wal_size = 8GB") as database:
        yield from _bulk("on PostgreSQL", f"--database-url={database.url()}")
