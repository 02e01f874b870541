"""The Rust examples print what they should."""

import subprocess

import pytest

import install
from harness import BUILT
from processes import read_line

pytestmark = pytest.mark.examples
EXAMPLES = BUILT / "examples"


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("quickstart", " 5 x kettle  only 3 in stock\n 1 x teapot  not in the catalogue\n"),
        ("slow_job", "frame 4 of 5\nframe 5 of 5\nrendered on delivery 1\n"),
        ("cancellation", "the caller has dropped its call\ncancelled, so cleaning up\n"),
        ("stream", "3 rows: 2026-05-01, 2026-05-02, 2026-05-03\n"),
        ("deferred", "approved: true\n"),
        ("large_payload", "5000000 bytes of HUSH\n"),
        ("idempotency", "was used with another request (the handler may have run)\n"),
        ("trusted_caller", "only checkout may charge (the handler may have run)\n"),
        ("job", "rebuilt\nsucceeded, at Some(100)\n"),
        ("reminder", "after 24 hours: a reminder for acme, with 700000 bytes\n"),
        ("outage", "rendered on delivery 1\n"),
        (
            "virtual_queues",
            "cat.png: stored\ndog.png: scanned\ndog.png: resized\ndog.png: stored\n",
        ),
    ],
)
def test_with_an_embedded_broker(broker, name, ending):
    assert broker.run([EXAMPLES / name]).stdout.endswith(ending)


def test_two_processes(broker):
    with broker.spawn([EXAMPLES / "two_processes", "serve"], stdout=subprocess.PIPE) as server:
        assert read_line(server).endswith("/words")
        assert broker.run([EXAMPLES / "two_processes", "call", "a b c"]).stdout == "3 words\n"


def test_the_manuals_configuration_passes_doctor(start_broker, tmp_path):
    page = (install.HERE.parents[1] / "docs" / "broker" / "configuration.md").read_text()
    file = tmp_path / "broker.toml"
    file.write_text(page.split("```toml")[1].split("```")[0])
    report = start_broker("--config", file).run([BUILT / "sqs-rpc", "doctor", "orders.fifo"])
    assert "a sound dead-letter queue" in report.stdout
