"""A database that the broker does not have to itself: poolers, few connections, locks, deploys."""

import signal
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import nodes
import postgres
from nodes import RefusedError, Traffic
from processes import wait_until

pytestmark = pytest.mark.postgres


@contextmanager
def locked(server, table):
    psql = server.command("psql", "-XAtq", "app")
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as held:
        print(f"BEGIN; LOCK sqs_broker.{table}; SELECT 1;", file=held.stdin, flush=True)
        held.stdout.readline()
        yield


def wake_times(server, url, *flags):
    """How long after its send each of ten messages reaches a poll on the other node."""
    times = []
    with nodes.running(url, 2, *flags) as [one, other], ThreadPoolExecutor() as threads:
        for number in range(10):
            one.call("CreateQueue", f"q{number}")
            poll = threads.submit(one.call, "ReceiveMessage", f"q{number}", WaitTimeSeconds=20)
            parked = (
                "SELECT awaited_by FROM sqs_broker.state JOIN sqs_broker.queue ON id = queue "
                f"WHERE queue.name = 'q{number}'"
            )
            wait_until(lambda it=parked: server.sql(it), "it is parked")
            other.call("SendMessage", f"q{number}", MessageBody="m")
            sent = time.monotonic()
            assert poll.result()["Messages"]
            times.append(time.monotonic() - sent)
    return times


def test_behind_a_pooler_a_send_wakes_a_poll_within_a_second(server, capfd):
    with postgres.pooler(server) as pooler:
        assert max(wake_times(server, pooler.url())) < 1
    assert "database-listen-url" in capfd.readouterr().err


def test_an_address_to_listen_on_that_never_answers_holds_no_poll_up(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flag = f"--database-listen-url=postgres://app@127.0.0.1:{silent.getsockname()[1]}/app"
        assert max(wake_times(server, server.url(), flag)) < 1


def test_with_an_address_to_listen_on_it_wakes_at_once(server, capfd):
    with postgres.pooler(server) as pooler:
        times = wake_times(server, pooler.url(), f"--database-listen-url={server.url()}")
    assert statistics.median(times) < 0.05
    assert "database-listen-url" not in capfd.readouterr().err


@pytest.mark.parametrize("kind", ["tcp", "unix"])
@pytest.mark.parametrize(
    ("action", "parameters", "table"),
    [
        ("ReceiveMessage", {"MaxNumberOfMessages": 10}, "message"),
        ("SetQueueAttributes", {"Attributes": {"DelaySeconds": "1"}}, "state"),
    ],
)
def test_a_frozen_node_holds_the_others_up_for_three_seconds_at_most(
    server, kind, action, parameters, table
):
    url = server.url() if kind == "tcp" else server.socket_url()
    with nodes.running(url) as [frozen, other], ThreadPoolExecutor() as threads:
        frozen.call("CreateQueue", "q")
        # More than the socket's buffers hold.
        for _ in range(10):
            frozen.call("SendMessage", "q", MessageBody="x" * 1_000_000)
        with locked(server, table):
            threads.submit(frozen.call, action, "q", **parameters)
            waiting = (
                "SELECT 1 FROM pg_stat_activity "
                "WHERE wait_event_type = 'Lock' AND query ~ 'step|lock_definition'"
            )
            wait_until(lambda: server.sql(waiting), "its request is in the database")
            frozen.process.send_signal(signal.SIGSTOP)
        began = time.monotonic()
        other.call("SendMessage", "q", MessageBody="m")
        assert time.monotonic() - began < 3
        frozen.process.kill()


@pytest.mark.parametrize("count", [1, 2])
def test_with_three_connections_requests_wait_and_succeed(server, count):
    server.sql("ALTER ROLE app CONNECTION LIMIT 3")

    def work(number):
        node, queue = some[number % count], f"q{number}"
        node.call("CreateQueue", queue)
        for _ in range(20):
            node.call("SendMessage", queue, MessageBody="m")
            [message] = node.call("ReceiveMessage", queue)["Messages"]
            node.call("DeleteMessage", queue, ReceiptHandle=message["ReceiptHandle"])
        return node.depth(queue)

    with nodes.running(server.url(), count) as some, ThreadPoolExecutor(20) as threads:
        assert list(threads.map(work, range(20))) == [0] * 20
    assert "too many connections" in (server.folder / "log").read_text()


@pytest.mark.parametrize("table", ["message", "state", "queue"])
def test_health_says_503_while_a_table_is_locked(server, table):
    with nodes.running(server.url(), 1) as [node]:
        node.call("CreateQueue", "q")
        with locked(server, table):
            node.until_health(503)
            began = time.monotonic()
            with pytest.raises(RefusedError, match="503"):
                node.call("SendMessage", "q", MessageBody="m")
            assert time.monotonic() - began < 1
        node.until_health(200)
        node.call("SendMessage", "q", MessageBody="m")
        assert node.depth("q") == 1


def test_fifo_keeps_its_order_through_a_pooler_whose_database_restarts(server):
    server.restrict("app")
    server.sql("REVOKE TEMPORARY ON DATABASE app FROM PUBLIC")
    with postgres.pooler(server) as pooler, nodes.running(pooler.url(user="node")) as two:
        traffic = Traffic(two, "q.fifo", visibility=2)
        with traffic.flowing():
            traffic.advance(300)
            server.crash()
            server.start()
            traffic.advance(300)
    traffic.check_order()


def test_another_releases_functions_stay_until_they_are_long_unused(server):
    with nodes.running(server.url(), 1):
        pass
    for prefix, days in (("recent_", 29), ("unused_", 31)):
        server.sql(
            f"SET ROLE app; SET search_path = sqs_broker; CREATE TYPE {prefix}t AS (n int); "
            f"CREATE VIEW {prefix}v AS SELECT 1; "
            f"CREATE FUNCTION {prefix}f({prefix}t) RETURNS int RETURN 1; "
            f"INSERT INTO code VALUES ('{prefix}', now() - interval '{days} days')"
        )
    with nodes.running(server.url(), 1) as [node]:
        node.call("CreateQueue", "q")
    left = server.sql(
        "SELECT proname FROM (SELECT proname FROM pg_proc UNION SELECT relname FROM pg_class) it "
        "WHERE proname ~ '^(recent|unused)_' ORDER BY proname"
    )
    assert left.split() == ["recent_f", "recent_t", "recent_v"]
