"""The AWS CLI, as a shell script would use it."""

import json
from dataclasses import replace

import pytest

pytestmark = pytest.mark.awscli

TEXT = 'héllo\r\n世界 🦀 <&">'


@pytest.fixture
def sqs(awscli, broker):
    """Runs `aws sqs ACTION`, with keywords for options, and parses what it prints."""

    def call(action, *, through=broker, **options):
        command = [*awscli, "sqs", action, "--output=json"]
        for name, value in options.items():
            text = value if isinstance(value, str) else json.dumps(value)
            command += [f"--{name.replace('_', '-')}", text]
        return json.loads(through.run(command).stdout or "{}")

    return call


def test_message_crosses_host_names_and_ends_a_long_poll(sqs, broker):
    localhost = replace(broker, endpoint=broker.endpoint.replace("127.0.0.1", "localhost"))
    attributes = {
        "text": {"DataType": "String", "StringValue": TEXT},
        "blob": {"DataType": "Binary", "BinaryValue": "AAH/"},
    }
    url = sqs("create-queue", queue_name="work", through=localhost)["QueueUrl"]
    assert url == f"{localhost.endpoint}/000000000000/work"
    sqs(
        "send-message",
        queue_url=url,
        message_body=TEXT,
        message_attributes=attributes,
        delay_seconds=2,
    )
    received = sqs(
        "receive-message", queue_url=url, wait_time_seconds=20, message_attribute_names="All"
    )
    [message] = received["Messages"]
    assert (message["Body"], message["MessageAttributes"]) == (TEXT, attributes)


def test_fifo_batch_keeps_order_and_drops_duplicates(sqs):
    url = sqs("create-queue", queue_name="work.fifo", attributes="FifoQueue=true")["QueueUrl"]
    entries = [
        {"Id": str(n), "MessageBody": body, "MessageGroupId": "g", "MessageDeduplicationId": body}
        for n, body in enumerate("abac")
    ]
    assert len(sqs("send-message-batch", queue_url=url, entries=entries)["Successful"]) == 4
    messages = sqs("receive-message", queue_url=url, max_number_of_messages=10)["Messages"]
    assert [message["Body"] for message in messages] == ["a", "b", "c"]
    entries = [{"Id": m["Body"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
    assert len(sqs("delete-message-batch", queue_url=url, entries=entries)["Successful"]) == 3


def test_dead_letter_is_redriven(sqs):
    arn = "arn:aws:sqs:us-east-1:000000000000:dead"
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})
    sqs("create-queue", queue_name="dead")
    url = sqs("create-queue", queue_name="work", attributes={"RedrivePolicy": policy})["QueueUrl"]
    sqs("send-message", queue_url=url, message_body="poison")
    assert len(sqs("receive-message", queue_url=url, visibility_timeout=0)["Messages"]) == 1
    assert sqs("receive-message", queue_url=url) == {}
    sqs("start-message-move-task", source_arn=arn)
    [message] = sqs("receive-message", queue_url=url, wait_time_seconds=20)["Messages"]
    assert message["Body"] == "poison"


def test_missing_queue_is_a_service_error(awscli, broker):
    done = broker.run([*awscli, "sqs", "get-queue-url", "--queue-name=missing"], check=False)
    assert done.returncode == 254
    assert "(AWS.SimpleQueueService.NonExistentQueue)" in done.stderr
