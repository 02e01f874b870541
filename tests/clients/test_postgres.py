"""Several nodes on PostgreSQL: the Rust suites again, and what only real processes can show.

SQS_BROKER_TEST_KILLS and SQS_BROKER_TEST_FAILOVERS ask for more than a few of each.
"""

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import nodes
import postgres
from harness import BUILT, Broker, running_broker
from nodes import RefusedError, Traffic
from postgres import PASSWORD
from processes import read_line, wait_until

pytestmark = pytest.mark.postgres


@pytest.fixture
def pair(server):
    with postgres.place() as standby:
        standby.follow(server)
        yield server, standby


def refusal(*arguments):
    done = subprocess.run(
        [BUILT / "sqs-broker", *arguments], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1
    assert PASSWORD not in done.stderr
    [line] = done.stderr.splitlines()
    return line


@pytest.fixture(params=["direct", "hosted"])
def suite_env(request, server):
    """Hosted is through a pooler, under a publication, and with the least rights."""
    if request.param == "direct":
        yield {"SQS_BROKER_TEST_SERVER": server.url().removesuffix("/app")}
        return
    server.restrict("template1")
    with postgres.pooler(server) as pooler:
        yield {
            "SQS_BROKER_TEST_SERVER": pooler.url(user="node").removesuffix("/app"),
            "SQS_BROKER_TEST_ADMIN": server.url(user="postgres").removesuffix("/app"),
        }


@pytest.mark.parametrize(
    ("test", "selection", "least"),
    [
        ("contract", [], 390),
        ("model", [], 2),
        ("durability", ["--ignored"], 3),
        ("scenarios", ["over_http", "--skip", "ten_thousand"], 30),
    ],
)
def test_a_rust_suite_on_two_nodes(suite_env, tmp_path, test, selection, least):
    env, no_broker = suite_env | {"PROPTEST_CASES": "40"}, Broker("http://127.0.0.1:1", tmp_path)
    if "SQS_BROKER_TEST_ADMIN" in env:
        # These take minutes, and repeat statements that smaller tests send through the pooler too.
        selection = [*selection, "--skip", "in_flight_limit", "--skip", "one_deep_group"]
    assert no_broker.run_rust_tests(test, *selection, env=env) >= least


def test_fifo_on_two_nodes_has_no_overlap_reordering_loss_or_deadlock(server):
    with nodes.running(server.url()) as two:
        traffic = Traffic(two, "q.fifo", visibility=60)
        with traffic.flowing():
            traffic.advance(3000)
    traffic.check_order()
    assert (traffic.overlaps, len(traffic.seen)) == (0, len(traffic.sent))
    assert "ERROR" not in (server.folder / "log").read_text()


def test_killed_nodes_lose_no_send_and_bring_back_no_delete(server):
    with nodes.running(server.url()) as two:
        standard, fifo = Traffic(two, "q", visibility=2), Traffic(two, "q.fifo", visibility=2)
        with standard.flowing(), fifo.flowing():
            for _ in range(int(os.environ.get("SQS_BROKER_TEST_KILLS", "5"))):
                standard.advance(50)
                node = random.choice(two)
                node.kill()
                node.spawn()
                node.await_start()
    fifo.check_order()


def test_a_failover_loses_nothing_and_a_call_goes_on_through_it(pair, tmp_path):
    primary, standby = pair
    with nodes.running(primary.url(standby)) as two:
        first, second = (Broker(f"http://127.0.0.1:{it.port}", tmp_path) for it in two)
        standard, fifo = Traffic(two, "q", visibility=2), Traffic(two, "q.fifo", visibility=2)
        echo = [BUILT / "sqs-rpc", "echo", "demo", "--poll-wait=1s"]
        call = [BUILT / "sqs-rpc", "call", "demo", "sleep", '{"ms":2000}', "--timeout=90s"]
        with (
            first.spawn(echo, stdout=subprocess.PIPE) as serving,
            standard.flowing(),
            fifo.flowing(),
        ):
            assert read_line(serving) == "serving demo"
            for _ in range(int(os.environ.get("SQS_BROKER_TEST_FAILOVERS", "2"))):
                metric = "sqs_broker_synchronous_standby 1"
                wait_until(lambda it=metric: it in two[0].http("/metrics")[1], "the standby shows")
                with second.spawn(call, stdout=subprocess.PIPE) as calling:
                    wait_until(lambda: two[0].depth("demo"), "the call is under way")
                    primary.crash()
                    standby.sql(
                        "ALTER SYSTEM RESET synchronous_standby_names; "
                        "SELECT pg_reload_conf(), pg_promote()"
                    )
                    assert calling.communicate(timeout=100)[0] == '{"ms":2000}\n'
                primary, standby = standby, primary
                standby.follow(primary)
                standard.advance(200)
                wait_until(lambda: two[0].depth("demo") == 0, "the call has gone")
    fifo.check_order()


@pytest.mark.parametrize("how", ["crash", "freeze"])
def test_while_the_database_is_away_requests_get_503_within_seconds(server, how):
    with nodes.running(server.url(), 1) as [node]:
        node.call("CreateQueue", "q")
        node.call("SendMessage", "q", MessageBody="kept")
        server.crash() if how == "crash" else server.signal(signal.SIGSTOP)
        began = time.monotonic()
        with pytest.raises(RefusedError, match="503"):
            node.call("SendMessage", "q", MessageBody="refused")
        assert time.monotonic() - began < 8
        node.until_health(503)
        assert "sqs_broker_errors_total" in node.http("/metrics")[1]
        server.start() if how == "crash" else server.signal(signal.SIGCONT)
        node.until_health(200)
        assert node.call("ReceiveMessage", "q")["Messages"][0]["Body"] == "kept"


def test_a_commit_that_the_standby_lacks_is_never_acknowledged(pair):
    primary, standby = pair
    with nodes.running(primary.url(), 1) as [node], ThreadPoolExecutor() as threads:
        node.call("CreateQueue", "q")
        standby.crash()
        sending = threads.submit(node.call, "SendMessage", "q", MessageBody="m")
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: primary.sql(f"SELECT pg_cancel_backend(pid) {waiting}"), "it waits")
        with pytest.raises(RefusedError, match="503"):
            sending.result()
        node.until_health(503)
        time.sleep(5)
        assert primary.sql(f"SELECT count(*) {waiting}") == "1", "waiting commits pile up"
        standby.start()
        node.until_health(200)


def test_an_idle_node_notices_that_the_standby_is_away(pair):
    primary, standby = pair
    with nodes.running(primary.url(), 1) as [node]:
        standby.crash()
        node.until_health(503)
        standby.start()
        node.until_health(200)


def test_a_poll_wakes_even_if_its_notice_is_lost(server):
    with nodes.running(server.url()) as [one, other], ThreadPoolExecutor() as threads:
        prefix = server.sql("SELECT prefix FROM sqs_broker.code")
        server.sql(
            f"CREATE OR REPLACE FUNCTION sqs_broker.{prefix}notify(channel text, payloads text[]) "
            "RETURNS void LANGUAGE sql AS ''"
        )
        one.call("CreateQueue", "q")
        poll = threads.submit(one.call, "ReceiveMessage", "q", WaitTimeSeconds=20)
        wait_until(lambda: server.sql("SELECT awaited_by FROM sqs_broker.state"), "it is parked")
        other.call("SendMessage", "q", MessageBody="m")
        assert poll.result(5)["Messages"][0]["Body"] == "m"


def test_the_rows_of_purged_and_deleted_queues_go(server):
    with nodes.running(server.url(), 1) as [node]:
        for queue, action in (("a", "PurgeQueue"), ("b", "DeleteQueue")):
            node.call("CreateQueue", queue)
            node.call("SendMessage", queue, MessageBody="m", MessageGroupId="tenant")
            node.call(action, queue)
        node.call("SendMessage", "a", MessageBody="kept")
        counts = ", ".join(
            f"(SELECT count(*) FROM sqs_broker.{it})" for it in ("message", "tenant", "garbage")
        )
        wait_until(lambda: server.sql(f"SELECT {counts}") == "1|0|0", "only one message is left")
        assert 'messages{queue="a",state="visible"} 1' in node.http("/metrics")[1]
        view = node.http("/console/view", "view", '{"queue":{"name":"a","from":0}}')[1]
        assert '"body":"kept"' in view


def test_a_new_fifo_delay_takes_many_transactions_with_no_request_waiting(server):
    with nodes.running(server.url(), 1) as [node]:
        attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
        node.call("CreateQueue", "q.fifo", Attributes=attributes)
        for first in range(0, 6000, 10):
            bodies = map(str, range(first, first + 10))
            entries = [{"Id": it, "MessageBody": it, "MessageGroupId": it} for it in bodies]
            node.call("SendMessageBatch", "q.fifo", Entries=entries)
        node.call("SetQueueAttributes", "q.fifo", Attributes={"DelaySeconds": "900"})
        hidden = "count(*), count(DISTINCT xmin::text) FROM sqs_broker.message WHERE line = 2"
        wait_until(lambda: server.sql(f"SELECT {hidden}") == "6000|3", "all are delayed")


def test_a_mistake_stops_start_up_with_one_line(server):
    server.sql("CREATE ROLE guest LOGIN")
    url = "--database-url"
    assert "password authentication failed" in refusal(url, server.url(password=PASSWORD + "x"))
    assert "does not exist" in refusal(url, server.url() + "x")
    assert "expected postgres://" in refusal(url, server.url().replace("postgres:", "mysql:"))
    assert "permission denied" in refusal(url, server.url(user="guest"))
    assert "have CREATE on" in refusal(url, server.url(user="guest"))
    assert "database-listen-url: " in refusal(url, server.url(), "--database-listen-url=x")
    assert "does not support TLS" in refusal(url, server.url() + "?sslmode=require")
    assert "%40" in refusal(url, f"postgres://127.0.0.1/app?user=me@127.0.0.1&password={PASSWORD}")
    for forgetful in (
        [server.url()],
        [f"host=db password={PASSWORD}"],
        ["migrate", "--from=data", server.url()],
    ):
        done = subprocess.run(
            [BUILT / "sqs-broker", *forgetful], capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, PASSWORD in done.stderr) == (2, False)
    assert "not both" in refusal(url, server.url(), "--data-dir=data")
    with nodes.running(server.url(), 4):
        assert "permission denied" in refusal(url, server.url(user="guest"))
    server.sql("UPDATE sqs_broker.version SET number = 99")
    assert "upgrade the broker" in refusal(url, server.url())
    assert server.sql("SELECT number FROM sqs_broker.version") == "99"


def test_tls_is_verified_as_far_as_the_url_asks(server):
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    for name in ("ca", "other"):
        server.own(
            *request, "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"
        )
    server.own(
        *(*request, "-subj", "/CN=db", "-CA", "ca.pem", "-CAkey", "ca.key"),
        *("-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
        *("-keyout", "data/server.key", "-out", "data/server.crt"),
    )
    server.configure("ssl = on")
    server.crash()
    server.start()
    named = server.url().replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1&"
    ca, other = (f"sslrootcert={server.folder}/{it}.pem" for it in ("ca", "other"))
    encrypted = (
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
        "WHERE usename = 'app'"
    )
    for url in (
        server.url(),
        f"{server.url()}?sslmode=verify-ca&{ca}",
        f"{named}sslmode=verify-full&{ca}",
    ):
        with nodes.running(url, 1):
            assert server.sql(encrypted) == "t"
    assert "not valid for name" in refusal(
        "--database-url", f"{server.url()}?sslmode=verify-full&{ca}"
    )
    assert "UnknownIssuer" in refusal("--database-url", f"{named}sslmode=verify-full&{other}")


def test_migrate_can_be_interrupted_and_run_again(server, tmp_path):
    folder = tmp_path / "data"
    migrate = ["migrate", "--from", folder, "--to", server.url()]
    assert "has no broker.sqlite" in refusal(*migrate)
    with running_broker(tmp_path, "--data-dir", folder) as broker:
        sqs = broker.client()
        sqs.create_queue(QueueName="q")
        for first in range(0, 2500, 10):
            entries = [{"Id": str(n), "MessageBody": str(n)} for n in range(first, first + 10)]
            sqs.send_message_batch(QueueUrl="q", Entries=entries)
        assert "another broker has it open" in refusal(*migrate)

    with nodes.running(server.url(), 1) as [node]:
        node.call("CreateQueue", "q")
        assert "another queue named q" in refusal(*migrate)
        node.call("DeleteQueue", "q")
        # This holds the copy up after its first rows.
        lock = server.command(
            "psql", "-c", "BEGIN; LOCK sqs_broker.memo; SELECT pg_sleep(3)", "app"
        )
        with subprocess.Popen(lock), subprocess.Popen([BUILT / "sqs-broker", *migrate]) as first:
            blocked = (
                "SELECT 1 FROM pg_stat_activity "
                "WHERE wait_event_type = 'Lock' AND query ~ 'restore'"
            )
            wait_until(lambda: server.sql(blocked), "the copy is under way")
            first.kill()
        for said in ("copied", "an earlier run has copied"):
            output = subprocess.check_output([BUILT / "sqs-broker", *migrate], text=True)
            assert output == f"{said} 1 queues with 2500 messages\n"
        assert node.depth("q") == 2500
        assert node.call("ReceiveMessage", "q")["Messages"][0]["Body"] == "0"
