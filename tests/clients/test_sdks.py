"""Every SDK runs the same scenarios, written in its own language with its own assertions."""

import pytest

SCENARIOS = ["standard", "batches", "fifo", "long-poll", "dead-letters", "errors", "host-names"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(sdk, broker, scenario):
    assert broker.run([*sdk, scenario]).stdout == f"passed {scenario}\n"
