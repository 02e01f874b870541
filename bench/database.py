"""The PostgreSQL backend beside pgmq on one server. Its workloads are as those of `workloads`."""

import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

import peers
import postgres
from postgres import Postgres
from process import Samples, Server, in_turns, running

SECONDS = 3
SETTINGS = ("shared_buffers = 1GB", "max_wal_size = 8GB")
FIFO: dict[str, object] = {"queue": "q.fifo", "groups": 2**40}

PGMQ_CYCLE = """
SELECT count(*) FROM pgmq.send_batch('q', array_fill(to_jsonb(repeat('x', 98)), ARRAY[{batch}]));
SELECT coalesce(array_agg(msg_id), '{{}}') AS ids, sum(length(message::text))
FROM pgmq.read('q', 30, {batch}) \\gset
SELECT count(*) FROM pgmq.delete('q', :ids::bigint[]);
"""


@contextmanager
def _node(server: Postgres | None = None) -> Iterator[tuple[Postgres, Server]]:
    if server is None:
        with postgres.running(*SETTINGS) as fresh, _node(fresh) as both:
            yield both
    else:
        with running(peers.ours, f"--database-url={server.url()}") as node:
            yield server, node


def _pgmq(server: Postgres, batch: int, connections: int) -> float:
    """Messages a second, each sent, read and deleted."""
    server.sql("TRUNCATE pgmq.q_q")
    script = server.folder / "cycle.sql"
    script.write_text(PGMQ_CYCLE.format(batch=batch))
    options = ["-n", "-Mprepared", f"-c{connections}", f"-T{SECONDS}", f"-f{script}", "app"]
    report = subprocess.check_output(server.command("pgbench", *options), text=True)
    return float(report.split("tps = ")[1].split()[0]) * batch


def beside_pgmq(_: list[str]) -> Samples:
    with _node() as (server, node):
        sql = Path(str(distribution("pgmq").locate_file("pgmq/sql/pgmq.sql"))).read_text()
        server.sql(f"{sql}; SELECT pgmq.create('q')")
        node.load("cycle", seconds=1)
        for batch, manner in ((1, "singly"), (10, "in tens")):
            figure = f"Messages a second on PostgreSQL, {manner}"
            # Measured afresh, since the highest of five noisy rates is also the luckiest.
            _rate, best = max((_pgmq(server, batch, count), count) for count in (2, 4, 8, 16, 32))
            yield figure, "pgmq", _pgmq(server, batch, best)
            for subject, options in (("standard", {}), ("FIFO", FIFO)):
                cycle = node.load("cycle", connections=64, batch=batch, seconds=SECONDS, **options)
                yield figure, subject, cycle.per_second


def database_wake(_peers: list[str]) -> Samples:
    with _node() as (server, node), _node(server) as (_, other):
        wake = node.load("wake", sender=other.address, seconds=SECONDS)
        yield "Wake-up through another node, p50 µs", "PostgreSQL", wake.p50_us
        assert server.process is not None
        with ThreadPoolExecutor() as threads:
            parked = threads.submit(
                node.load, "wake", parked=1000, queues=1000, seconds=1, idle_seconds=50
            )
            time.sleep(8)
            before = _cpu_seconds(server.process.pid)
            time.sleep(40)
            share = (_cpu_seconds(server.process.pid) - before) / 40
            parked.result()
        yield "The database's CPU under 1,000 parked polls, % of a core", "PostgreSQL", share * 100


def _cpu_seconds(parent: int) -> float:
    children = subprocess.check_output(["pgrep", "-P", str(parent)]).split()
    return sum(Server(int(pid), "").cpu_seconds() for pid in children)


def database_depth(_: list[str]) -> Samples:
    with _node() as (server, node):
        figure = "Messages a second, 64 connections"
        node.load("cycle", connections=64, seconds=1)
        yield figure, "empty", node.load("cycle", connections=64, seconds=SECONDS).per_second
        node.load("send", messages=2_000_000)
        server.sql("CHECKPOINT")
        deep = node.load("cycle", connections=64, seconds=SECONDS, backlog=True)
        yield figure, "2,000,000 waiting", deep.per_second
        yield "The node's memory, MB", "2,000,000 waiting", node.resident_bytes() / 1e6


def database_groups(_: list[str]) -> Samples:
    kinds = {"in one group": {"queue": "one.fifo", "groups": 1}, "in a group each": FIFO}
    with _node() as (server, node):
        for options in kinds.values():
            node.load("send", messages=200_000, **options)
        server.sql("CHECKPOINT")
        for kind, options in kinds.items():
            cycle = node.load(
                "cycle", connections=1, seconds=SECONDS, backlog=True, time_receives=True, **options
            )
            yield "A FIFO receive of ten from 200,000, p50 µs", kind, cycle.p50_us


def old_snapshot(_: list[str]) -> Samples:
    """Five minutes of load on both kinds of queue in turn, with one snapshot open throughout."""
    with _node() as (server, node):

        def rates(subject: str, seconds: int) -> Samples:
            for kind, options in (("standard", {}), ("FIFO", FIFO | {"groups": 1000})):
                cycle = node.load("cycle", connections=64, seconds=seconds, backlog=True, **options)
                yield f"Messages a second, {kind}", subject, cycle.per_second

        yield from rates("before", 10)
        hold = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(400)"
        with subprocess.Popen(server.command("psql", "-c", hold, "app")) as holder:
            for _round in range(5):
                list(rates("", 28))
            yield from rates("with a snapshot five minutes old", 10)
            holder.kill()


def once(_: list[str]) -> Samples:
    with postgres.running(*SETTINGS) as database:
        assert database.process is not None
        tables = Path(__file__).parents[1] / "tests" / "src" / "bank.sql"
        database.sql(f"SET ROLE app; {tables.read_text()}")
        server = Server(database.process.pid, database.url())

        def measure(route: dict[str, object]) -> dict[str, float]:
            kinds: dict[str, dict[str, object]] = {"no key": {}, "a key": {"keyed": True}}
            return {
                f"Transfers a second, with {kind}": server.load(
                    "transfers", seconds=SECONDS, **route, **options
                ).per_second
                for kind, options in kinds.items()
            }

        routes: dict[str, dict[str, object]] = {"a plain route": {}, "route_once": {"once": True}}
        yield from in_turns(routes, measure)
