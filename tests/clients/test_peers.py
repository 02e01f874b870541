"""Callers and servers in other languages work with ours."""

import base64
import json
import subprocess

import pytest

import install
from harness import BUILT
from processes import read_line, wait_until

RPC = BUILT / "sqs-rpc"
EXAMPLES = install.HERE.parents[1] / "examples" / "python"
TEXT = json.dumps({"text": "héllo 世界 🦀", "number": 2**63}, ensure_ascii=False)


@pytest.fixture
def echo(broker):
    command = [RPC, "echo", "demo", "--poll-wait=1s"]
    with broker.spawn(command, stdout=subprocess.PIPE) as server:
        assert read_line(server) == "serving demo"
        yield


@pytest.mark.boto3
@pytest.mark.usefixtures("echo")
def test_python_calls_our_server(broker):
    caller = [install.venv("suite"), EXAMPLES / "caller.py", "demo"]
    assert json.loads(broker.run([*caller, "echo", TEXT]).stdout) == json.loads(TEXT)
    assert 'error: "no"' in broker.run([*caller, "fail", '"no"'], check=False).stderr
    assert "unknown_method" in broker.run([*caller, "ehco", "1"], check=False).stderr
    assert "QueueUrls" not in broker.client().list_queues(QueueNamePrefix="rpc-reply-")


@pytest.mark.boto3
def test_we_call_a_python_server(broker):
    broker.client().create_queue(QueueName="maths")

    def call(*arguments):
        return broker.run([RPC, "call", "maths", *arguments], check=False)

    with broker.spawn([install.venv("suite"), EXAMPLES / "server.py", "maths"]):
        assert call("divide", '{"number":7,"by":2}').stdout == "3.5\n"
        assert call("divide", '{"number":9,"by":2}', "--virtual-reply").stdout == "4.5\n"
        failed = call("divide", '{"number":7,"by":0}')
        assert (failed.returncode, failed.stdout) == (1, '"DivisionByZero"\n')
        assert "bad_request" in call("divide", "{}").stderr
        assert "there are: divide" in call("multiply").stderr


@pytest.mark.java
@pytest.mark.usefixtures("echo")
def test_the_temporary_queue_client_calls_our_server(broker):
    java = install.java("temporary-queues", "TemporaryQueues")
    assert broker.run([*java, "request", "demo", TEXT]).stdout == TEXT + "\n"
    # It left its queues behind: one with a fresh heartbeat, and others that are not ours to judge.
    sweep = broker.run([RPC, "sweep", "--prefix=__RequesterClientQueues__"])
    assert sweep.stderr.startswith("deleted 0, kept ")
    assert "kept 0" not in sweep.stderr


@pytest.mark.java
def test_we_call_the_temporary_queue_clients_responder(broker):
    broker.client().create_queue(QueueName="shout")
    with broker.spawn([*install.java("temporary-queues", "TemporaryQueues"), "respond", "shout"]):
        reply = broker.run([RPC, "call", "shout", "any", '"héllo"', "--virtual-reply"])
        assert reply.stdout == '"HÉLLO"\n'


@pytest.mark.boto3
def test_the_python_server_drops_a_request_that_expired_since_its_first_delivery(broker):
    sqs = broker.client()
    queue = sqs.create_queue(QueueName="maths")["QueueUrl"]
    replies = sqs.create_queue(QueueName="rpc-reply-1")["QueueUrl"]
    request = {"Method": "divide", "ResponseQueueUrl": replies, "TimeoutMs": "1000"}
    attributes = {k: {"DataType": "String", "StringValue": v} for k, v in request.items()}
    sqs.send_message(QueueUrl=queue, MessageBody="{}", MessageAttributes=attributes)
    assert sqs.receive_message(QueueUrl=queue, VisibilityTimeout=3)["Messages"]

    with broker.spawn([install.venv("suite"), EXAMPLES / "server.py", "maths"]):
        wait_until(lambda: depth(sqs, queue) == 0, "the request is deleted")
    assert depth(sqs, replies) == 0


@pytest.mark.boto3
def test_the_python_peers_work_on_a_broker_like_aws(start_broker):
    broker, python = start_broker("--like-aws"), install.venv("suite")
    broker.client().create_queue(QueueName="maths")
    broker.run([RPC, "doctor", "maths"], check=False)  # It waits until the queue is there.
    with broker.spawn([python, EXAMPLES / "server.py", "maths"]):
        call = [python, EXAMPLES / "caller.py", "maths", "divide", '{"number":7,"by":2}']
        assert broker.run(call).stdout == "3.5\n"


def depth(sqs, queue):
    counts = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
    return sum(int(n) for name, n in counts.items() if name.startswith("ApproximateNumber"))


@pytest.mark.boto3
def test_python_reads_our_bytes(broker):
    sqs = broker.client()
    queue = sqs.create_queue(QueueName="python")["QueueUrl"]
    assert broker.run_rust_tests("scenarios", "--ignored", "a_request_for_python", env={}) == 1
    [message] = sqs.receive_message(QueueUrl=queue)["Messages"]
    text = json.loads(message["Body"])["bytes"]
    assert base64.b64decode(text, validate=True) == bytes(range(256)) * 2800
