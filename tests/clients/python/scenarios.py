"""SQS scenarios for boto3 (`json SCENARIO`) and for an old botocore (`query SCENARIO`)."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import botocore.session

PROTOCOL, SCENARIO = sys.argv[1:]
ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
TEXT = ' héllo\r\n世界\r🦀\t<a b="c">&amp;\'+%20 '
ATTRIBUTES: dict[str, dict[str, Any]] = {
    "text": {"DataType": "String", "StringValue": TEXT},
    "Count": {"DataType": "Number", "StringValue": "-12.5"},
    "blob": {"DataType": "Binary.raw", "BinaryValue": bytes(range(256))},
}


def connect(endpoint: str) -> Any:
    if PROTOCOL == "query":
        client = botocore.session.get_session().create_client("sqs", endpoint_url=endpoint)
    else:
        import boto3

        client = boto3.client("sqs", endpoint_url=endpoint)
    assert client.meta.service_model.protocol == PROTOCOL
    return client


sqs = connect(ENDPOINT)


def equal(actual: object, expected: object) -> None:
    assert actual == expected, f"expected {expected!r}, got {actual!r}"


def refused(error: type[Any], code: str, call: Callable[..., object], **request: Any) -> None:
    try:
        call(**request)
    except error as caught:
        equal(caught.response["Error"]["Code"], code)
    else:
        raise AssertionError(f"expected {code}")


def create(name: str, **attributes: str) -> Any:
    return sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]


def attribute(url: str, name: str) -> Any:
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name]


def receive(url: str, **request: Any) -> Any:
    return sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, **request).get("Messages", [])


def bodies(messages: Any) -> list[str]:
    return [message["Body"] for message in messages]


def handles(messages: Any, **more: Any) -> list[dict[str, Any]]:
    return [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"], **more} for m in messages]


def attributes_digest(attributes: dict[str, dict[str, Any]]) -> str:
    """AWS's digest of message attributes, which botocore does not check for itself."""

    def field(data: bytes) -> bytes:
        return len(data).to_bytes(4, "big") + data

    digest = hashlib.md5()
    for name, value in sorted(attributes.items()):
        digest.update(field(name.encode()) + field(value["DataType"].encode()))
        if "BinaryValue" in value:
            digest.update(b"\x02" + field(value["BinaryValue"]))
        else:
            digest.update(b"\x01" + field(value["StringValue"].encode()))
    return digest.hexdigest()


def standard() -> None:
    url = sqs.create_queue(QueueName="work", tags={"team": "données"})["QueueUrl"]
    equal(sqs.list_queue_tags(QueueUrl=url)["Tags"], {"team": "données"})
    for attributes in (ATTRIBUTES, {"text": ATTRIBUTES["text"]}, {}):
        sent = sqs.send_message(QueueUrl=url, MessageBody=TEXT, MessageAttributes=attributes)
        [message] = receive(url, MessageAttributeNames=["All"])
        equal((message["MessageId"], message["Body"]), (sent["MessageId"], TEXT))
        equal(message.get("MessageAttributes", {}), attributes)
        equal(message["MD5OfBody"], hashlib.md5(TEXT.encode()).hexdigest())
        digest = attributes_digest(attributes) if attributes else None
        equal(sent.get("MD5OfMessageAttributes"), digest)
        equal(message.get("MD5OfMessageAttributes"), digest)
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
    equal(attribute(url, "ApproximateNumberOfMessagesNotVisible"), "0")

    urls = [create("idle"), create("spare"), url]
    pages = sqs.get_paginator("list_queues").paginate(PaginationConfig={"PageSize": 2})
    equal([page["QueueUrls"] for page in pages], [urls[:2], urls[2:]])


def batches() -> None:
    url = create("work")
    good = [f"{n}{TEXT}" for n in range(9)]
    entries = [
        {"Id": str(n), "MessageBody": body, "MessageAttributes": ATTRIBUTES}
        for n, body in enumerate([*good, "\0"])
    ]
    sent = sqs.send_message_batch(QueueUrl=url, Entries=entries)
    digests = [entry["MD5OfMessageAttributes"] for entry in sent["Successful"]]
    equal(digests, [attributes_digest(ATTRIBUTES)] * 9)
    failed = [(entry["Id"], entry["Code"], entry["SenderFault"]) for entry in sent["Failed"]]
    equal(failed, [("9", "InvalidMessageContents", True)])

    release = handles(receive(url), VisibilityTimeout=0)
    equal(len(sqs.change_message_visibility_batch(QueueUrl=url, Entries=release)["Successful"]), 9)
    messages = receive(url)
    equal(sorted(bodies(messages)), good)
    equal(len(sqs.delete_message_batch(QueueUrl=url, Entries=handles(messages))["Successful"]), 9)
    equal(attribute(url, "ApproximateNumberOfMessagesNotVisible"), "0")


def fifo() -> None:
    url = create("work.fifo", FifoQueue="true", ContentBasedDeduplication="true")
    for body in ("one", "two", "one"):
        sqs.send_message(QueueUrl=url, MessageBody=body, MessageGroupId="a")
    messages = receive(url, AttributeNames=["All"])
    equal(bodies(messages), ["one", "two"])
    first, second = (int(message["Attributes"]["SequenceNumber"]) for message in messages)
    assert first < second

    sqs.send_message(QueueUrl=url, MessageBody="three", MessageGroupId="a")
    sqs.send_message(QueueUrl=url, MessageBody="other", MessageGroupId="b")
    equal(bodies(receive(url)), ["other"])
    sqs.delete_message_batch(QueueUrl=url, Entries=handles(messages))
    equal(bodies(receive(url)), ["three"])


def long_poll() -> None:
    url = create("work", ReceiveMessageWaitTimeSeconds="1")
    start = time.monotonic()
    assert "Messages" not in sqs.receive_message(QueueUrl=url)
    assert time.monotonic() - start > 0.9, "the empty poll did not wait"
    sqs.send_message(QueueUrl=url, MessageBody="late", DelaySeconds=1)
    equal(bodies(receive(url, WaitTimeSeconds=20)), ["late"])
    assert time.monotonic() - start < 15, "the message did not end the poll"


def dead_letters() -> None:
    dead = create("dead")
    arn = attribute(dead, "QueueArn")
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 2})
    url = create("work", RedrivePolicy=policy, VisibilityTimeout="0")
    equal(sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"], [url])
    sqs.send_message(QueueUrl=url, MessageBody="poison")
    equal([bodies(receive(url)) for _ in range(3)], [["poison"], ["poison"], []])
    [message] = receive(dead, VisibilityTimeout=0, AttributeNames=["All"])
    equal(message["Attributes"]["DeadLetterQueueSourceArn"], attribute(url, "QueueArn"))

    sqs.start_message_move_task(SourceArn=arn)
    equal(bodies(receive(url, WaitTimeSeconds=20)), ["poison"])
    [task] = sqs.list_message_move_tasks(SourceArn=arn)["Results"]
    equal((task["SourceArn"], task["ApproximateNumberOfMessagesMoved"]), (arn, 1))


def errors() -> None:
    typed = sqs.exceptions
    missing = (typed.QueueDoesNotExist, "AWS.SimpleQueueService.NonExistentQueue")
    refused(*missing, sqs.get_queue_url, QueueName="work")
    url = create("work")
    exists = (typed.QueueNameExists, "QueueAlreadyExists")
    refused(*exists, create, name="work", DelaySeconds="5")
    invalid = (typed.ReceiptHandleIsInvalid, "ReceiptHandleIsInvalid")
    refused(*invalid, sqs.delete_message, QueueUrl=url, ReceiptHandle="nonsense")
    empty = (typed.EmptyBatchRequest, "AWS.SimpleQueueService.EmptyBatchRequest")
    refused(*empty, sqs.send_message_batch, QueueUrl=url, Entries=[])
    sqs.delete_queue(QueueUrl=url)
    refused(*missing, sqs.send_message, QueueUrl=url, MessageBody="lost")


def host_names() -> None:
    other_endpoint = ENDPOINT.replace("127.0.0.1", "localhost")
    other = connect(other_endpoint)
    url = create("work")
    other_url = other.get_queue_url(QueueName="work")["QueueUrl"]
    equal(url, f"{ENDPOINT}/000000000000/work")
    equal(other_url, f"{other_endpoint}/000000000000/work")
    other.send_message(QueueUrl=url, MessageBody="across")
    equal(bodies(receive(other_url)), ["across"])


SCENARIOS = {
    "standard": standard,
    "batches": batches,
    "fifo": fifo,
    "long-poll": long_poll,
    "dead-letters": dead_letters,
    "errors": errors,
    "host-names": host_names,
}
SCENARIOS[SCENARIO]()
print("passed", SCENARIO)
