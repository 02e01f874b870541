"""PostgreSQL as the store, and effects that happen once."""

import json
import random
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

import install
import postgres
from harness import BUILT
from postgres import PASSWORD
from processes import free_ports, read_line, wait_until

pytestmark = pytest.mark.postgres
TESTS = install.HERE.parent
RPC, TRANSFERS = BUILT / "sqs-rpc", BUILT / "examples" / "transfers"


@pytest.mark.parametrize("way", ["direct", "pooled"])
def test_the_rust_scenarios(broker, server, way):
    with postgres.pooler(server) as pooler:
        env = {
            "SQS_RPC_TEST_SERVER": (pooler if way == "pooled" else server).url(),
            "SQS_RPC_TEST_ADMIN": server.url(user="postgres"),
        }
        selection = ["--ignored", "--test-threads=4", "postgres::"]
        assert broker.run_rust_tests("scenarios", *selection, env=env) >= 17


def test_the_example_of_a_ledger(broker, server):
    for balance in (70, 40):
        lines = broker.run([BUILT / "examples" / "ledger", server.url()]).stdout.splitlines()
        assert lines == [f"ada has {balance} left"] * 2 + ["refused: Overdrawn"]


def test_the_command_line(broker, server):
    store = f"--store={server.url()}"
    with broker.spawn(
        [RPC, "echo", "demo", "--poll-wait=1s", store], stdout=subprocess.PIPE
    ) as echo:
        assert read_line(echo) == "serving demo"
        job = broker.run([RPC, "job", "start", "demo", "echo", '"héllo"', store]).stdout.strip()
        assert json.loads(broker.run([RPC, "job", "wait", "demo", job, store]).stdout) == "héllo"
        server.crash()
        call = [RPC, "call", "demo", "echo", "1", "--idempotency-key=k", "--timeout=4s"]
        assert "store is down" in broker.run(call, check=False).stderr
        server.start()
    for url, cause in [
        (server.url(password=PASSWORD + "x"), "password authentication failed"),
        (server.url().replace(f":{server.port}", f":{free_ports(1)[0]}"), "refused"),
        (server.url().replace("//", "/"), "two slashes"),
        (server.url().replace("postgres", "mysql"), "expected a folder"),
    ]:
        failed = broker.run([RPC, "job", "status", "demo", job, f"--store={url}"], check=False)
        assert cause in failed.stderr
        assert PASSWORD not in failed.stderr


def transfer_through_trouble(broker, route, count):
    """Kills a server for each 100 transfers. Gives the callers' receipts, and the ledger."""
    sqs, chance = broker.client(), random.Random(1)
    queue = sqs.create_queue(QueueName="bank")["QueueUrl"]
    with postgres.running("max_connections = 300") as database, ExitStack() as stack:
        database.sql(f"SET ROLE app; {(TESTS / 'src' / 'bank.sql').read_text()}")

        def spawn(role, **options):
            return stack.enter_context(broker.spawn([TRANSFERS, role, database.url()], **options))

        servers = [spawn(route) for _ in range(3)]
        receipts = stack.enter_context((broker.home / "receipts").open("w+"))
        callers, kills = spawn(str(count), stdout=receipts), count // 100
        for kill in range(kills):
            time.sleep(chance.uniform(0.2, 0.6))
            victim = chance.randrange(3)
            if kill % 40 == 10:
                # Past its leases, and once past its claims too.
                frozen = servers[victim]
                frozen.send_signal(signal.SIGSTOP)
                time.sleep(17 if kill == 50 else 3)
                frozen.send_signal(signal.SIGCONT)
                time.sleep(0.3)
            if kill == kills // 2:
                database.crash()
                database.start()
            servers[victim].kill()
            servers[victim] = spawn(route)
        assert callers.wait(600) == 0

        def is_empty():
            counts = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
            return all(it == "0" for name, it in counts.items() if "NumberOfMessages" in name)

        wait_until(is_empty, "the queue is empty", 120)
        ledger = database.sql("SELECT transfer, receipt FROM ledger").split()
        assert database.sql("SELECT -sum(balance) FROM account") == str(len(ledger))
        receipts.seek(0)
        return receipts.read().split(), ledger


def test_each_transfer_is_in_the_ledger_once_through_kills_freezes_and_a_restart(broker):
    receipts, ledger = transfer_through_trouble(broker, "once", 20_000)
    assert sorted(int(row.split("|")[0]) for row in ledger) == list(range(20_000))
    assert len(receipts) == 17_500
    assert set(receipts) <= set(ledger)


def test_a_plain_route_repeats_transfers(broker):
    _, ledger = transfer_through_trouble(broker, "plain", 2000)
    assert len({row.split("|")[0] for row in ledger}) == 2000
    assert len(ledger) > 2000
