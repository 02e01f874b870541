"""Calls a second beside a pair that is written by hand with aiobotocore, and memory over time."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from aiobotocore.config import AioConfig
from aiobotocore.session import get_session

import sqs_rpc
from processes import background, read_line

IN_FLIGHT = 256
# For each queue of the pair that is written by hand, as many as our server has slots.
POLLERS = 64


@dataclass
class Note:
    number: int
    text: str


Call = Callable[[Note], Awaitable[Note]]
Pair = Callable[[], AbstractAsyncContextManager[Call]]


@asynccontextmanager
async def ours() -> AsyncIterator[Call]:
    method, server = sqs_rpc.Method("echo", Note, Note), sqs_rpc.Server("ours", create_queue=True)

    @server.route(method)
    async def echo(note: Note) -> Note:
        return note

    async with server, sqs_rpc.AsyncClient() as client:
        service = client.service("ours")
        yield lambda note: service.call(method, note)


@asynccontextmanager
async def by_hand() -> AsyncIterator[Call]:
    """One reply queue, and one SQS request for each step of a call."""
    waiting: dict[str, asyncio.Future[str]] = {}
    config = AioConfig(max_pool_connections=IN_FLIGHT + 2 * POLLERS, proxies={})
    async with get_session().create_client("sqs", config=config) as sqs:
        requests, replies = [
            (await sqs.create_queue(QueueName=uuid.uuid4().hex))["QueueUrl"] for _ in range(2)
        ]

        async def send(queue: str, body: str, call_id: str) -> None:
            named = {"CorrelationId": call_id, "ResponseQueueUrl": replies}
            attributes = {
                name: {"DataType": "String", "StringValue": it} for name, it in named.items()
            }
            await sqs.send_message(QueueUrl=queue, MessageBody=body, MessageAttributes=attributes)

        async def poll(queue: str, handle: Callable[[str, str], Awaitable[None]]) -> None:
            while True:
                found = await sqs.receive_message(
                    QueueUrl=queue, WaitTimeSeconds=20, MessageAttributeNames=["All"]
                )
                for it in found.get("Messages", []):
                    await handle(
                        it["Body"], it["MessageAttributes"]["CorrelationId"]["StringValue"]
                    )
                    await sqs.delete_message(QueueUrl=queue, ReceiptHandle=it["ReceiptHandle"])

        async def serve(body: str, call_id: str) -> None:
            await send(replies, json.dumps(asdict(Note(**json.loads(body)))), call_id)

        async def deliver(body: str, call_id: str) -> None:
            waiting.pop(call_id).set_result(body)

        async def call(note: Note) -> Note:
            reply = waiting[call_id := uuid.uuid4().hex] = asyncio.Future()
            await send(requests, json.dumps(asdict(note)), call_id)
            return Note(**json.loads(await reply))

        polls = [
            asyncio.create_task(poll(*it))
            for it in [(requests, serve), (replies, deliver)] * POLLERS
        ]
        yield call
        for task in polls:
            task.cancel()
        await asyncio.wait(polls)


async def load(call: Call, seconds: float) -> int:
    end, count = time.monotonic() + seconds, 0

    async def keep_calling(note: Note) -> None:
        nonlocal count
        while time.monotonic() < end:
            if await call(note) != note:
                raise RuntimeError("a call got another's reply")
            count += 1

    await asyncio.gather(*(keep_calling(Note(number, "x" * 80)) for number in range(IN_FLIGHT)))
    return count


def sqs_requests() -> int:
    page = build_opener(ProxyHandler({})).open(os.environ["AWS_ENDPOINT_URL"] + "/metrics").read()
    return sum(
        int(line.split()[1])
        for line in page.splitlines()
        if line.startswith(b"sqs_broker_requests_total")
    )


async def measure(pair: Pair) -> tuple[float, float]:
    async with pair() as call:
        await load(call, 1)
        began, before = time.monotonic(), sqs_requests()
        count = await load(call, 5)
        return count / (time.monotonic() - began), (sqs_requests() - before) / count


async def soak(minutes: int) -> None:
    async with ours() as call:
        for minute in range(1, minutes + 1):
            count = await load(call, 60)
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
            print(f"minute {minute}: {count:,} calls, {megabytes:.1f} MB", flush=True)


def show(figure: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [own / other for other, own in pairs]
    other, own = map(statistics.median, zip(*pairs, strict=True))
    spread = f"{statistics.median(ratios):.3g} times ({min(ratios):.3g} to {max(ratios):.3g})"
    print(f"{figure}: {other:.4g} by hand, {own:.4g} with sqs_rpc, {spread}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python/run bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--minutes", type=int, default=10)
    args = parser.parse_args()
    command: list[Any] = [Path(sys.executable).with_name("sqs-broker"), "--port=0"]
    with background(command, env={}, stdout=subprocess.PIPE) as broker:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_ENDPOINT_URL=read_line(broker).removeprefix("listening on "),
            AWS_ACCESS_KEY_ID="test",
            AWS_SECRET_ACCESS_KEY="test",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_CONFIG_FILE=os.devnull,
        )
        # First, since a leak could hide in memory that the other pair has freed.
        asyncio.run(soak(args.minutes))
        rounds = [[asyncio.run(measure(it)) for it in (by_hand, ours)] for _ in range(args.rounds)]
        for place, figure in enumerate(["Calls a second", "SQS requests per call"]):
            show(figure, [(other[place], own[place]) for other, own in rounds])


if __name__ == "__main__":
    main()
