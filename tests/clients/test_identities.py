"""Two teams share a broker, each with its own key and policy."""

import json
from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

import install

pytestmark = pytest.mark.boto3
SHOP, BANK = "111122223333", "444455556666"


def allowing(queues):
    statement = {"Effect": "Allow", "Action": "sqs:*", "Resource": f"arn:aws:sqs:*:*:{queues}"}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def teams(start_broker, folder, accounts, queues):
    (folder / "team.json").write_text(allowing(queues))
    (folder / "broker.toml").write_text(
        "".join(
            f"[[identities]]\nname = '{name}'\naccount = '{account}'\n"
            f"access-key = '{name}:secret'\npolicy = 'team.json'\n"
            for name, account in zip(["shop", "bank"], accounts, strict=True)
        )
    )
    broker = start_broker("--config", folder / "broker.toml")
    return [replace(broker, access_key=it, secret_key="secret").client() for it in ["shop", "bank"]]


@pytest.mark.parametrize(
    ("accounts", "queues"), [([SHOP, BANK], "*"), ([SHOP, SHOP], "${aws:username}-*")]
)
def test_a_team_cannot_touch_anothers_queues(start_broker, tmp_path, accounts, queues):
    shop, bank = teams(start_broker, tmp_path, accounts, queues)
    dead_arn = f"arn:aws:sqs:us-east-1:{SHOP}:shop-dead"
    dead = shop.create_queue(QueueName="shop-dead")["QueueUrl"]
    redrive = json.dumps({"deadLetterTargetArn": dead_arn, "maxReceiveCount": 1})
    shop.create_queue(QueueName="shop-orders", Attributes={"RedrivePolicy": redrive})
    shop.send_message(QueueUrl=dead, MessageBody="an order")
    own = bank.create_queue(QueueName="bank-loot")["QueueUrl"]
    loot = f"arn:aws:sqs:us-east-1:{accounts[1]}:bank-loot"

    for right, attempt in {
        "receivemessage": lambda: bank.receive_message(QueueUrl=dead),
        "purgequeue": lambda: bank.purge_queue(QueueUrl=dead),
        "listdeadlettersourcequeues": lambda: bank.list_dead_letter_source_queues(QueueUrl=dead),
        "startmessagemovetask": lambda: bank.start_message_move_task(
            SourceArn=dead_arn, DestinationArn=loot
        ),
    }.items():
        with pytest.raises(ClientError, match=f"AccessDenied.*user/bank is not .* sqs:{right} "):
            attempt()
    with pytest.raises(bank.exceptions.QueueDoesNotExist, match="do not have access"):
        bank.get_queue_url(QueueName="shop-dead", QueueOwnerAWSAccountId=SHOP)
    if accounts[1] == BANK:
        assert bank.list_queues()["QueueUrls"] == [own]
    else:
        with pytest.raises(ClientError, match="sqs:listqueues"):
            bank.list_queues()

    [message] = shop.receive_message(QueueUrl=dead, AttributeNames=["All"])["Messages"]
    assert (message["Body"], message["Attributes"]["ApproximateReceiveCount"]) == ("an order", "1")


def test_the_manuals_file(start_broker, tmp_path):
    page = (install.HERE.parents[1] / "docs" / "broker" / "access.md").read_text()
    (tmp_path / "broker.toml").write_text(page.split("```toml")[1].split("```")[0])
    (tmp_path / "checkout.json").write_text(allowing("*"))
    broker = start_broker("--config", tmp_path / "broker.toml")
    checkout = replace(broker, access_key="checkout", secret_key="another-secret").client()
    assert checkout.list_queues()["QueueUrls"] == [f"{broker.endpoint}/{SHOP}/orders"]
