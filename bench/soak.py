"""Twenty minutes of steady traffic on a FIFO queue, to see that nothing keeps growing."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import peers
import postgres
from limits import Sqs
from process import Samples, running

BATCHES_A_SECOND = 30
MINUTES = (5, 10, 15, 20)


def _soak(label: str, flag: str, stored_bytes: Callable[[], int]) -> list[tuple[str, str, float]]:
    samples, sent = [], 0
    with running(peers.ours, flag) as server, closing(Sqs(server)) as sqs:
        server.http(
            "/",
            "Action=CreateQueue&QueueName=q.fifo&Attribute.1.Name=FifoQueue&Attribute.1.Value=true",
        )
        began = time.monotonic()
        for minutes in MINUTES:
            while sent < minutes * 60 * BATCHES_A_SECOND:
                time.sleep(max(0, began + sent / BATCHES_A_SECOND - time.monotonic()))
                _cycle(sqs, sent)
                sent += 1
            after = f"{minutes} minutes"
            samples.append((f"{label}, MB", after, stored_bytes() / 1e6))
            samples.append(
                (f"{label}: the node's memory, MB", after, server.resident_bytes() / 1e6)
            )
    return samples


def _cycle(sqs: Sqs, batch: int) -> None:
    """Ten messages, each in a new group."""
    entries = [
        {"Id": it, "MessageBody": "x" * 100, "MessageGroupId": it, "MessageDeduplicationId": it}
        for it in map(str, range(batch * 10, batch * 10 + 10))
    ]
    sqs.call("SendMessageBatch", "q.fifo", Entries=entries)
    messages = sqs.call("ReceiveMessage", "q.fifo", MaxNumberOfMessages=10)["Messages"]
    handles = [{"Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"]} for it in messages]
    assert len(sqs.call("DeleteMessageBatch", "q.fifo", Entries=handles)["Successful"]) == 10


def soak(_: list[str]) -> Samples:
    with (
        postgres.running() as database,
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor() as threads,
    ):
        runs = [
            threads.submit(
                _soak,
                "The database",
                f"--database-url={database.url()}",
                lambda: int(database.sql("SELECT pg_database_size('app')")),
            ),
            threads.submit(
                _soak,
                "The data folder",
                f"--data-dir={folder}",
                lambda: sum(it.stat().st_size for it in Path(folder).iterdir()),
            ),
        ]
        for run in runs:
            yield from run.result()
