"""Python calls Rust, and Rust calls Python. The Rust side is `sqs-rpc` or an example."""

import json
import queue
import subprocess
import sys
import urllib.request
from dataclasses import dataclass

import pytest

import sqs_rpc
from install import HERE, TARGET
from processes import free_ports, is_listening, read_line, wait_until

ROOT = HERE.parents[1]


@dataclass
class Count:
    to: int


COUNT = sqs_rpc.StreamingMethod("count", Count, int, item=int)


def test_python_calls_rust(start, service, sqs_broker):
    assert (
        read_line(start("sqs-rpc", "echo", "work", "--control", "--store=store")) == "serving work"
    )
    assert service.call("echo", {"a": [0.1, "é"]}, idempotency_key="k") == {"a": [0.1, "é"]}
    with pytest.raises(sqs_rpc.MethodError) as caught:
        service.call("fail", ["why"])
    assert caught.value.error == ["why"]
    stream = service.stream(COUNT, Count(3))
    assert (list(stream), stream.response) == ([1, 2, 3], 3)
    job = service.start(COUNT, Count(2), delay=60)
    service.send("echo", "x" * 2_000_000)
    assert service.job_status(COUNT, job).state == "queued"
    sqs_broker.advance(60)
    wait_until(lambda: service.job_status(COUNT, job).state == "succeeded", "the job has run")

    def counts():
        found = sqs_broker.request("GetQueueAttributes", QueueUrl="work", AttributeNames=["All"])
        return {it for name, it in found["Attributes"].items() if name.startswith("Approximate")}

    wait_until(lambda: counts() == {"0"}, "the one-way request has run")


def test_rust_calls_python(tmp_path):
    server = sqs_rpc.Server("work", create_queue=True, store=tmp_path / "store", describe=True)
    notes = queue.Queue()
    server.route("note")(lambda note, context: notes.put((note, context.metadata.get("from"))))

    @server.route(COUNT)
    def count(request):
        yield from range(request.to)
        return request.to

    @server.route(sqs_rpc.Method("halve", Count, int, error=str))
    async def halve(request):
        if request.to % 2:
            raise sqs_rpc.MethodError("odd")
        return request.to // 2

    def rust(*arguments):
        done = subprocess.run(
            ["sqs-rpc", *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=30
        )
        return done.returncode, (done.stdout + done.stderr).strip()

    with server:
        assert rust("call", "work", "halve", '{"to":8}') == (0, "4")
        status, error = rust("call", "work", "halve", '{"to":7}')
        assert (status, '"odd"' in error) == (1, True)
        assert "to: Field required" in rust("call", "work", "halve", "{}")[1]
        assert rust("call", "work", "count", '{"to":2}', "--stream") == (0, "0\n1\n2")
        assert (
            rust("send", "work", "note", '"hello"', "--metadata", "from=rust", "--delay=1s")[0] == 0
        )
        assert notes.get(timeout=10) == ("hello", "rust")
        _, job = rust("job", "--store=store", "start", "work", "count", '{"to":5}')
        assert rust("job", "--store=store", "wait", "work", job) == (0, "5")
        assert "halve" in rust("describe", "work")[1]
        with sqs_rpc.Client() as client:
            [described, *_] = client.service("work").call("rpc.describe", None)["methods"]
        assert (described["name"], described["request"]["required"]) == ("count", ["to"])


def test_the_example_of_fastapi_rust_and_a_worker(start, sqs_broker):
    folder, [port] = ROOT / "examples" / "photos", free_ports(1)
    start(sys.executable, folder / "labeller.py")
    wait_until(
        lambda: sqs_broker.request("ListQueues", QueueNamePrefix="labels-dlq"), "the worker serves"
    )
    assert read_line(start(TARGET / "debug" / "examples" / "photos")).startswith("serving")
    start(sys.executable, "-m", "uvicorn", "--app-dir", folder, "api:app", "--port", str(port))
    wait_until(lambda: is_listening(port), "the API listens")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(
        f"http://127.0.0.1:{port}/photos/cat", b"\x89PNG\xff\xfb", timeout=30
    ) as answer:
        assert json.load(answer) == {"name": "cat", "size": 6, "labels": ["png"]}
    with pytest.raises(urllib.error.HTTPError, match="422"):
        direct.open(f"http://127.0.0.1:{port}/photos/cat", b"", timeout=30)


def test_the_programs_of_the_manual(start, tmp_path):
    blocks = (ROOT / "docs" / "python.md").read_text().split("```python\n")[1:]
    for code in (block.split("```")[0] for block in blocks):
        (tmp_path / code.split()[1]).write_text(code)
    start(sys.executable, "pricing.py")
    assert (
        start(sys.executable, "checkout.py").communicate(timeout=60)[0]
        == "900\nkettle is unknown\n"
    )
    for check in [["pytest", "--quiet"], ["mypy", "--strict", "--exclude=test_", "."]]:
        process = start(sys.executable, "-m", *check)
        output = process.communicate(timeout=200)[0]
        assert process.returncode == 0, output
