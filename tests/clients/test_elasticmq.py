"""ElasticMQ and the broker get the same file, and must have the same queues."""

import json
import subprocess
from contextlib import contextmanager

import pytest

import install
from harness import BUILT, Broker
from processes import background, free_ports, is_listening, wait_until

pytestmark = pytest.mark.elasticmq

SHARED = ["QueueArn", "VisibilityTimeout", "DelaySeconds", "ReceiveMessageWaitTimeSeconds"]
SHARED += ["FifoQueue", "ContentBasedDeduplication", "RedrivePolicy"]


class Server:
    def __init__(self, endpoint, home):
        self.endpoint, self.sqs = endpoint, Broker(endpoint, home).client()

    def urls(self):
        return {url.split("/")[-1]: url for url in self.sqs.list_queues().get("QueueUrls", [])}

    def queues(self):
        return {name: self._describe(url) for name, url in self.urls().items()}

    def _describe(self, url):
        found = self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        found["RedrivePolicy"] = json.loads(found.get("RedrivePolicy", "null"))
        return {name: found.get(name) for name in SHARED} | {
            "url": url.replace(self.endpoint, "ENDPOINT"),
            "tags": self.sqs.list_queue_tags(QueueUrl=url).get("Tags", {}),
        }

    def send(self, queue, **more):
        self.sqs.send_message(QueueUrl=self.urls()[queue], **{"MessageBody": queue, **more})

    def receive(self, queue, **more):
        options = {"MaxNumberOfMessages": 10, "WaitTimeSeconds": 5, **more}
        answer = self.sqs.receive_message(QueueUrl=self.urls()[queue], **options)
        return [message["Body"] for message in answer.get("Messages", [])]

    def fail(self, queue, **more):
        """Sends a message, and receives it once too often."""
        self.send(queue, **more)
        self.receive(queue)
        wait_until(lambda: not self.receive(queue, WaitTimeSeconds=0), "it is dead-lettered")

    def take(self, queue, count):
        bodies = []
        wait_until(lambda: bodies.extend(self.receive(queue)) or len(bodies) >= count, queue)
        return sorted(bodies)


@contextmanager
def both(name, home, queue_count, path="", overrides=None):
    properties = {"config.file": install.HERE / "elasticmq" / name, **(overrides or {})}
    java = install.elasticmq_with(properties)
    commands = [java, [BUILT / "sqs-broker", *(it for it in java if str(it).startswith("-D"))]]
    ports = free_ports(2)
    options = [{"env": {"PORT": str(port), "TEAM": "checkout"}, "cwd": home} for port in ports]
    with (
        background(commands[0], stdout=subprocess.DEVNULL, **options[0]),
        background(commands[1], stdout=subprocess.DEVNULL, **options[1]),
    ):
        wait_until(lambda: all(map(is_listening, ports)), "both listen", timeout=120)
        theirs, ours = (Server(f"http://127.0.0.1:{port}{path}", home) for port in ports)
        wait_until(lambda: len(theirs.urls()) == queue_count, "ElasticMQ has its queues")
        yield theirs, ours


def test_every_form_of_real_files(tmp_path):
    with both("forms.conf", tmp_path, 13) as (theirs, ours):
        assert ours.queues() == theirs.queues()
        for server in theirs, ours:
            server.send("old-name")
            server.fail("jobs")
            assert server.take("quoted-name", 1) == ["old-name"]
            assert server.take("dead", 1) == ["jobs"]
            assert server.take("audit", 2) == server.take("empty", 2) == ["jobs", "old-name"]
            assert server.receive("old-name", WaitTimeSeconds=0) == []
            # ElasticMQ has no cool-downs.
            for _ in range(2):
                server.sqs.purge_queue(QueueUrl=server.urls()["jobs"])


def test_what_sqs_would_refuse(tmp_path):
    with both("lenient.conf", tmp_path, 4, "/dev/sqs") as (theirs, ours):
        expected, found = theirs.queues(), ours.queues()
        expected["jobs.fifo"]["RedrivePolicy"]["deadLetterTargetArn"] += ".fifo"
        assert found.keys() - expected.keys() == {"undeclared", "dead.fifo"}
        assert {name: found[name] for name in expected} == expected
        for server in theirs, ours:
            server.fail("jobs.fifo", MessageGroupId="g", MessageDeduplicationId="1")
            assert server.take("dead", 1) == ["jobs.fifo"]

            large = "x" * (2**20 + 1)
            many = {f"a{n}": {"DataType": "String", "StringValue": "v"} for n in range(11)}
            server.send("orphan", MessageBody=large, MessageAttributes=many)
            assert server.receive("orphan", MaxNumberOfMessages=100, WaitTimeSeconds=21) == [large]
            url = server.sqs.get_queue_url(QueueName="new")["QueueUrl"]
            assert url == "https://sqs.test:8443/dev/sqs/123456789012/new"


def test_a_generated_address(tmp_path):
    with both("generated.conf", tmp_path, 1) as (theirs, ours):
        assert ours.queues() == theirs.queues()


def test_properties_override_the_file(tmp_path):
    overrides = {
        "aws.region": "eu-north-1",
        "queues.timed.defaultVisibilityTimeout": "7 seconds",
        "queues.added.tags.version": "1.10",
        "queues.jobs": "loses to the next",
        "queues.jobs.delay": "2s",
        "TEAM": "a=b",
        "file.encoding": "UTF-8",
    }
    with both("forms.conf", tmp_path, 14, overrides=overrides) as (theirs, ours):
        assert ours.queues() == theirs.queues()
        assert ours.queues()["like-timed"]["VisibilityTimeout"] == "7"


def test_targets_that_no_queue_can_be_named(tmp_path):
    overrides = {
        "queues.only.deadLettersQueue.name": "app.dead",
        "queues.only.deadLettersQueue.maxReceiveCount": 3,
        "queues.only.copyTo": "app.audit",
    }
    with both("generated.conf", tmp_path, 1, overrides=overrides) as (theirs, ours):
        for server in theirs, ours:
            server.send("only")
            assert list(server.urls()) == server.take("only", 1) == ["only"]
