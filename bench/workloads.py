"""What is measured. Each workload gives one round of (figure, subject, value)."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial as bound

import peers
from database import beside_pgmq, database_depth, database_groups, database_wake, old_snapshot, once
from limits import bulk, database_bulk, drift
from peers import OURS
from process import LoadError, Samples, Server, in_turns, running
from soak import soak

SECONDS = 3
"""The length of one timed load, unless subjects take turns of a second."""

WARM_UP_SECONDS = {"ElasticMQ": 30, "fauxqs": 3}
"""For the runtimes that compile as they go."""


def _cycle(batch: int, manner: str, server: Server) -> dict[str, float]:
    cycle = server.load("cycle", batch=batch, seconds=1)
    return {
        f"CPU per message {manner}, µs": cycle.cpu_us,
        f"Messages a second {manner}": cycle.per_second,
        f"Send, receive and delete {manner}, p50 µs": cycle.p50_us,
    }


def brokers(names: list[str]) -> Samples:
    with ExitStack() as stack:
        servers = {name: stack.enter_context(running(peers.BROKERS[name])) for name in names}
        for name, server in servers.items():
            yield "Memory at start, MB", name, server.resident_bytes() / 1e6
            for batch in (1, 10):
                server.load("cycle", batch=batch, seconds=WARM_UP_SECONDS.get(name, 1))
        yield from in_turns(servers, bound(_cycle, 10, "in tens"))
        yield from in_turns(servers, bound(_cycle, 1, "singly"))
        for parked, suffix in ((0, ""), (10_000, " beside 10,000 polls")):
            for name, server in servers.items():
                try:
                    wake = server.load("wake", parked=parked, seconds=SECONDS)
                    p50, p99 = wake.p50_us, wake.p99_us
                except LoadError as error:
                    if name == OURS:
                        raise
                    print(f"{name} failed at wake-ups{suffix}: {error}")
                    p50 = p99 = math.nan
                yield f"Wake-up{suffix}, p50 µs", name, p50
                yield f"Wake-up{suffix}, p99 µs", name, p99


def _cpu(figure: str, options: dict[str, object], server: Server) -> dict[str, float]:
    return {figure: server.load("cycle", seconds=1, backlog=True, **options).cpu_us}


def depth(_: list[str]) -> Samples:
    kinds: dict[str, dict[str, object]] = {
        "standard": {"queue": "q"},
        "FIFO in one group": {"queue": "q.fifo", "groups": 1},
        "FIFO in a group each": {"queue": "q.fifo", "groups": 2**40},
    }
    for kind, options in kinds.items():
        with running(peers.ours) as shallow, running(peers.ours) as deep:
            shallow.load("send", messages=1000, **options)
            deep.load("send", messages=1_000_000, **options)
            # One connection, since a FIFO group serves one receiver at a time.
            measure = bound(_cpu, f"CPU per message, {kind}, µs", options | {"connections": 1})
            yield from in_turns({"1,000 waiting": shallow, "1,000,000 waiting": deep}, measure)


def sizes(_: list[str]) -> Samples:
    for label, size, waiting in (
        ("100 B", 100, 10**6),
        ("64 KiB", 2**16, 6400),
        ("1 MiB", 2**20, 400),
    ):
        with running(peers.ours) as server:
            idle = server.resident_bytes()
            server.load(
                "send", size=size, batch=10 if size == 100 else 1, connections=4, messages=waiting
            )
            yield (
                "Memory per waiting message, bytes",
                label,
                (server.resident_bytes() - idle) / waiting,
            )
            cycle = server.load(
                "cycle", queue="empty", size=size, batch=1, connections=4, seconds=SECONDS
            )
            yield "CPU per message, µs", label, cycle.cpu_us


def floor(_: list[str]) -> Samples:
    for label, batch, size, connections in (
        ("singly", 1, 100, 32),
        ("in tens", 10, 100, 32),
        ("at 1 MiB", 1, 2**20, 4),
    ):
        options: dict[str, object] = {"batch": batch, "size": size, "connections": connections}
        measure = bound(_cpu, f"CPU per message {label}, µs", options)
        canned = (f"--batch={batch}", f"--size={size}")
        with running(peers.bare, *canned) as bare, running(peers.ours) as ours:
            yield from in_turns({"bare hyper": bare, OURS: ours}, measure)


def _calls_at_scale(subject: str, **options: object) -> Samples:
    """With the server and the callers in processes of their own, for their memory."""
    with running(peers.ours) as broker, ThreadPoolExecutor() as pool:
        options |= {"via": "sdk"}
        serving = pool.submit(broker.load, "calls", role="server", seconds=20, **options)
        time.sleep(1)
        calling = broker.load("calls", role="caller", seconds=2 * SECONDS, **options)
        yield "Calls a second", subject, calling.per_second
        yield "The callers' peak memory, MB", subject, calling.peak_bytes / 1e6
        yield "The server's peak memory, MB", subject, serving.result().peak_bytes / 1e6


def many_calls(_: list[str]) -> Samples:
    for count in (1000, 10_000):
        yield from _calls_at_scale(f"{count:,} in flight", concurrency=count, slots=count)


def many_clients(_: list[str]) -> Samples:
    for count in (10, 100):
        yield from _calls_at_scale(f"{count} clients", concurrency=1000, clients=count)


def large_calls(_: list[str]) -> Samples:
    for size in (90, 900):
        yield from _calls_at_scale(f"{size} KB", concurrency=1000, slots=1000, size=size * 1000)


def idle(_: list[str]) -> Samples:
    with running(peers.ours, "--auto-create") as server:
        for number in range(10_000):
            server.http("/", f"Action=SendMessage&QueueUrl=q{number}&MessageBody=waiting")
        before = server.cpu_seconds()
        time.sleep(10)
        yield "CPU in 10 idle seconds, ms", "10,000 queues", (server.cpu_seconds() - before) * 1000


def storage(_: list[str]) -> Samples:
    for label, flags in (("in memory", []), ("with --data-dir", ["--data-dir=data"])):
        with running(peers.ours, *flags) as server:
            sends = server.load("send", connections=64, seconds=SECONDS)
            yield "Sends a second, 64 senders in tens", label, sends.per_second
            if flags:
                yield "Syncs per message", label, server.counter("commits_total") / sends.count


def calls(_: list[str]) -> Samples:
    def measure(via: str) -> dict[str, float]:
        with running(peers.ours) as server:
            busy = server.load("calls", via=via, concurrency=512, slots=512, seconds=2)
            requests = server.counter("requests_total") / busy.count
        with running(peers.ours) as server:
            lone = server.load("calls", via=via, concurrency=1, seconds=1)
        return {
            "Calls a second, 512 in flight": busy.per_second,
            "SQS requests per call": requests,
            "A lone call, p50 µs": lone.p50_us,
            "A lone call, p99 µs": lone.p99_us,
        }

    yield from in_turns({"textbook": "textbook", "sqs-rpc": "sdk"}, measure)


def distant(_: list[str]) -> Samples:
    for concurrency in (16, 128, 1024):
        with running(peers.ours, config='faults.latency = "10ms"') as server:
            options = {"concurrency": concurrency, "slots": max(64, concurrency)}
            figures = server.load("calls", via="sdk", seconds=SECONDS, **options)
            yield "Calls a second, 10 ms from SQS", f"{concurrency:,} in flight", figures.per_second


def partial(_: list[str]) -> Samples:
    for slots, server_label in ((512, "512 slots"), (64, "the default 64 slots")):
        for chance, label in ((0, "full receives"), (1, "receives of 1 to 3")):
            config = f'faults.latency = "40ms"\nfaults.partial-receives = {chance}'
            with running(peers.ours, config=config) as server:
                figures = server.load(
                    "calls", via="sdk", concurrency=128, slots=slots, seconds=2 * SECONDS
                )
                yield f"Calls a second, {server_label}", label, figures.per_second
                requests = server.counter("requests_total") / figures.count
                yield f"SQS requests per call, {server_label}", label, requests


def like_aws(_: list[str]) -> Samples:
    kinds: dict[str, dict[str, object]] = {
        "512 slots": {"slots": 512},
        "default settings": {},
        "a handler of 20 ms": {"handler_ms": 20},
        "a FIFO queue": {"queue": "echo.fifo"},
    }
    for label, options in kinds.items():
        with running(peers.ours, "--like-aws") as server:
            calls = server.load("calls", via="sdk", concurrency=512, seconds=10, **options)
            requests = server.counter("requests_total") / calls.count
        yield "Calls a second under --like-aws, 512 in flight", label, calls.per_second
        yield "SQS requests per call under --like-aws", label, requests


def burst(_: list[str]) -> Samples:
    for slots, label in ((512, "512 slots"), (64, "the default 64 slots")):
        with running(peers.ours, "--like-aws") as server:
            calls = server.load(
                "calls", via="sdk", concurrency=500, slots=slots, seconds=0, idle_seconds=45
            )
            yield "500 calls from idle, ms until the last", label, 500_000 / calls.per_second
            yield "SQS requests in the next 45 idle seconds", label, calls.idle_requests


def in_process(_: list[str]) -> Samples:
    with running(peers.nats) as server:

        def measure(via: str) -> dict[str, float]:
            figures = server.load("calls", via=via, concurrency=256, seconds=1)
            return {"Calls a second, 256 in flight": figures.per_second}

        yield from in_turns(
            {"NATS over loopback": "nats", "sqs-rpc in process": "in-process"}, measure
        )


ALL: dict[str, Callable[[list[str]], Samples]] = {
    work.__name__.replace("_", "-"): work
    for work in (
        *(brokers, depth, sizes, idle, storage, calls, distant, partial, like_aws, burst),
        *(in_process, floor, many_calls, many_clients, large_calls, drift, bulk, database_bulk),
        *(beside_pgmq, database_wake, database_depth, database_groups, old_snapshot, soak, once),
    )
}

SLOW = {"idle", "burst", "drift", "database-bulk", "database-wake", "old-snapshot", "soak"}
"""These mostly wait, for a minute or more, so a run of everything has them once."""
