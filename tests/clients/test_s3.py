"""The S3 store holds on a real server, and trades large messages with AWS's extended client."""

import json
import subprocess

import boto3
import pytest

import install
from harness import BUILT
from processes import background, free_ports, is_listening, read_line, wait_until

pytestmark = pytest.mark.s3

# Importing the extension changes boto3 for its whole process, so it gets one of its own.
EXTENDED_CALLER = """
import sys, boto3, sqs_extended_client
sqs = boto3.client("sqs")
sqs.large_payload_support, sqs.delete_payload_from_s3 = sys.argv[1], True
sqs.use_legacy_attribute = sys.argv[2] == "legacy"
replies = sqs.create_queue(QueueName="rpc-reply-python")["QueueUrl"]
attributes = {"Method": "echo", "ResponseQueueUrl": replies, "Accept": "pointer"}
body = "größer " * 400_000
sqs.send_message(
    QueueUrl=sqs.get_queue_url(QueueName="demo")["QueueUrl"],
    MessageBody=body,
    MessageAttributes={k: {"DataType": "String", "StringValue": v} for k, v in attributes.items()},
)
got = sqs.receive_message(QueueUrl=replies, WaitTimeSeconds=20, MessageAttributeNames=["All"])
[reply] = got["Messages"]
assert reply["Body"] == body
sqs.delete_message(QueueUrl=replies, ReceiptHandle=reply["ReceiptHandle"])
"""


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    keys = [{"accessKey": "test", "secretKey": "test"}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(install.conda("seaweedfs") / "bin" / "weed", "server", "-s3", "-s3.config=s3.json"),
        *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3.port.iceberg=0", "-volume.max=100", "-master.volumeSizeLimitMB=256"),
        *("-volume.minFreeSpace=0", "-volume.preStopSeconds=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("w") as log, background(command, cwd=folder, env={}, stderr=log):
        wait_until(lambda: is_listening(ports["s3.port"]), "SeaweedFS listens", timeout=120)
        yield f"http://127.0.0.1:{ports['s3.port']}"


@pytest.fixture
def s3(s3_endpoint):
    session = boto3.Session("test", "test", region_name="us-east-1")
    return session.client("s3", endpoint_url=s3_endpoint)


def until_empty(s3, bucket):
    wait_until(lambda: not s3.list_objects_v2(Bucket=bucket).get("Contents"), "the store is empty")


def test_the_contract_of_every_store(broker, s3_endpoint):
    env = {"SQS_RPC_S3_ENDPOINT": s3_endpoint}
    assert broker.run_rust_tests("scenarios", "--ignored", "s3_on_a_server", env=env) == 1


@pytest.mark.parametrize("attribute", ["current", "legacy"])
def test_the_extended_client_calls_with_a_large_body_and_reads_a_large_reply(
    broker, s3, s3_endpoint, attribute
):
    s3.create_bucket(Bucket=attribute)
    env = {"AWS_ENDPOINT_URL_S3": s3_endpoint}
    echo = [BUILT / "sqs-rpc", "echo", "demo", "--poll-wait=1s", f"--store=s3://{attribute}"]
    echo.append("--accept-foreign-payloads")
    with broker.spawn(echo, env=env, stdout=subprocess.PIPE) as server:
        assert read_line(server) == "serving demo"
        caller = [install.venv("suite"), "-c", EXTENDED_CALLER, attribute, attribute]
        broker.run(caller, env=env)
        until_empty(s3, attribute)


def test_a_job_under_a_prefix(broker, s3, s3_endpoint):
    s3.create_bucket(Bucket="jobs")
    env = {"AWS_ENDPOINT_URL_S3": s3_endpoint}
    command = [BUILT / "sqs-rpc", "job", "--store=s3://jobs/team/a"]
    echo = [command[0], "echo", "demo", "--poll-wait=1s", command[2]]
    with broker.spawn(echo, env=env, stdout=subprocess.PIPE) as server:
        assert read_line(server) == "serving demo"
        job = broker.run([*command, "start", "demo", "sleep", '{"ms":6000}'], env=env).stdout
        waited = broker.run([*command, "wait", "demo", job.strip()], env=env)
    assert waited.stdout == '{"ms":6000}\n'
    [record] = s3.list_objects_v2(Bucket="jobs")["Contents"]
    assert record["Key"].startswith("team/a/records/jobs/")
