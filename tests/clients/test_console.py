"""Headless Chromium drives the console. Its screenshots go to target/clients/screenshots."""

import pytest

import install
from harness import BUILT, Broker
from processes import free_ports

pytestmark = pytest.mark.console


def browse(broker, script, **env):
    node, chromium = (install.program(name, "the console's test") for name in ("node", "chromium"))
    path = install.npm("javascript") / "console" / f"{script}.js"
    done = broker.run([node, path, chromium, install.CACHE / "screenshots"], env=env, timeout=180)
    assert done.stdout == "passed\n"


@pytest.mark.parametrize("script", ["tour", "messages", "trouble", "choosing", "search", "details"])
def test_console(broker, script):
    browse(broker, script)


def test_keys_and_other_origins(start_broker):
    browse(start_broker("--access-keys=test:test", "--allow-origin=*"), "access")


def test_a_broker_that_restarts(tmp_path):
    [port] = free_ports(1)
    browse(
        Broker(f"http://127.0.0.1:{port}", tmp_path), "restart", BROKER=str(BUILT / "sqs-broker")
    )
