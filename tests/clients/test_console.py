"""Headless Chromium drives the console. Its screenshots go to target/clients/screenshots."""

import pytest

import install


@pytest.mark.console
def test_console(broker):
    node, chromium = (install.program(name, "the console's test") for name in ("node", "chromium"))
    script = install.npm("javascript") / "console.js"
    done = broker.run([node, script, chromium, install.CACHE / "screenshots"], timeout=180)
    assert done.stdout == "passed\n"
