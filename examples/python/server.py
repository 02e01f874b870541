"""Serves sqs-rpc calls with plain boto3, one at a time: `server.py QUEUE`.

It renews no lease, so a handler must end within the queue's visibility timeout.
"""

import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import boto3

sqs = boto3.client("sqs")


class MethodError(Exception):
    """The method's own error, which reaches the caller as JSON."""


def divide(request: dict[str, float]) -> float:
    if request["by"] == 0:
        raise MethodError("DivisionByZero")
    return request["number"] / request["by"]


METHODS: dict[str, Callable[[Any], Any]] = {"divide": divide}


def run(method: str, body: str) -> tuple[str, Any]:
    """The status and the body of the reply."""
    if method not in METHODS:
        return "unknown_method", {"message": f"there are: {', '.join(METHODS)}"}
    try:
        return "ok", METHODS[method](json.loads(body))
    except MethodError as error:
        return "error", error.args[0]
    except (KeyError, TypeError, ValueError) as error:
        return "bad_request", {"message": repr(error)}


def handle(queue: str, message: dict[str, Any], now_ms: float) -> bool:
    """Says whether the request can be deleted. If not, it heads for the dead-letter queue."""
    request = {k: v.get("StringValue") for k, v in message.get("MessageAttributes", {}).items()}
    times = message["Attributes"]
    # The first of these is exact, but stays the same when the request is delivered again.
    received_ms = max(int(times["ApproximateFirstReceiveTimestamp"]), now_ms)
    waited_ms = received_ms - int(times["SentTimestamp"])
    with suppress(KeyError, TypeError, ValueError):
        if waited_ms >= float(request["TimeoutMs"]):
            return True

    # The sender chooses the reply address, so only reply queues of our own account will do.
    host, _, virtual_queue = (request.get("ResponseQueueUrl") or "").partition("#")
    account = queue.split("/")[-2]
    is_accepted = re.fullmatch(rf"https?://[^/]+/{account}/rpc-reply-[\w-]+", host)
    if "ResponseQueueUrl" in request and not is_accepted:
        return False

    status, body = run(request.get("Method") or "", message["Body"])
    if not host:
        return status == "ok"
    reply = {
        "Status": status,
        "CorrelationId": request.get("CorrelationId"),
        "__AmazonSQSVirtualQueuesClient.QueueName": virtual_queue,
    }
    attributes = {k: {"DataType": "String", "StringValue": v} for k, v in reply.items() if v}
    try:
        sqs.send_message(QueueUrl=host, MessageBody=json.dumps(body), MessageAttributes=attributes)
    except sqs.exceptions.QueueDoesNotExist as error:
        # SQS says the same of a queue that is very new, and nearly the same for a denial.
        return waited_ms > 2000 and "not have access" not in str(error)
    return True


def serve(queue: str) -> None:
    while True:
        received = sqs.receive_message(
            QueueUrl=queue,
            WaitTimeSeconds=20,
            MessageAttributeNames=["All"],
            AttributeNames=["All"],
        )
        # Deadlines are on the queue's clock, since the host's may be wrong.
        now = parsedate_to_datetime(received["ResponseMetadata"]["HTTPHeaders"]["date"])
        for message in received.get("Messages", []):
            # Reply first: a crash in between repeats the request instead of losing it.
            if handle(queue, message, now.timestamp() * 1000):
                sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])


if __name__ == "__main__":
    serve(sqs.get_queue_url(QueueName=sys.argv[1])["QueueUrl"])
