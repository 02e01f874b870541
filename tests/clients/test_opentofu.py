"""OpenTofu's AWS provider manages queues on the broker."""

import json
import shutil

import pytest

import install

pytestmark = pytest.mark.opentofu


@pytest.fixture
def tofu(broker):
    """Runs a command of OpenTofu on a copy of main.tf, and returns what it prints."""
    binary = install.conda("opentofu") / "bin" / "tofu"
    [provider] = install.conda("aws-provider").glob("plugins/**/terraform-provider-aws*")
    # An override needs no `tofu init`, so no registry is asked for anything.
    settings = broker.home / "settings.tfrc"
    override = f'"hashicorp/aws" = {json.dumps(str(provider.parent), ensure_ascii=False)}'
    settings.write_text(f"provider_installation {{\n dev_overrides {{\n {override}\n }}\n}}\n")
    shutil.copy(install.HERE / "opentofu" / "main.tf", broker.home)
    env = {"TF_CLI_CONFIG_FILE": str(settings), "TF_VAR_endpoint": broker.endpoint}

    def call(*arguments):
        command = [binary, *arguments, "-input=false", "-no-color"]
        output = broker.run(command, env=env, timeout=300).stdout
        print(output)
        return output

    return call


def test_apply_converges_and_destroy_removes(tofu, broker):
    sqs = broker.client()
    dead = sqs.create_queue(QueueName="dead")["QueueUrl"]

    assert "2 added, 0 changed, 0 destroyed" in tofu("apply", "-auto-approve")
    [url] = sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"]
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert attributes["ReceiveMessageWaitTimeSeconds"] == "10"
    assert attributes["KmsMasterKeyId"] == "alias/aws/sqs"
    assert json.loads(attributes["RedrivePolicy"])["maxReceiveCount"] == 4
    assert json.loads(attributes["RedriveAllowPolicy"])["redrivePermission"] == "byQueue"
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "données", "stage": "test"}

    assert "No changes." in tofu("plan", "-detailed-exitcode")

    assert "2 destroyed" in tofu("destroy", "-auto-approve")
    assert sqs.list_queues()["QueueUrls"] == [dead]
