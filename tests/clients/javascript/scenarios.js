// SQS scenarios for the AWS SDK for JavaScript v3: `node scenarios.js SCENARIO`.
// The SDK itself checks the digest of every body that it sends or receives.
import assert from "node:assert/strict";
import { performance } from "node:perf_hooks";
import process from "node:process";

import {
  EmptyBatchRequest,
  QueueDoesNotExist,
  QueueNameExists,
  ReceiptHandleIsInvalid,
  SQS,
} from "@aws-sdk/client-sqs";

const ENDPOINT = process.env.AWS_ENDPOINT_URL;
const TEXT = ' héllo\r\n世界\r🦀\t<a b="c">&amp;\'+%20 ';
const ATTRIBUTES = {
  text: { DataType: "String", StringValue: TEXT },
  Count: { DataType: "Number", StringValue: "-12.5" },
  blob: { DataType: "Binary.raw", BinaryValue: Uint8Array.from({ length: 256 }, (_, n) => n) },
};

const sqs = new SQS({ endpoint: ENDPOINT });

async function create(QueueName, Attributes) {
  return (await sqs.createQueue({ QueueName, Attributes })).QueueUrl;
}

async function attribute(QueueUrl, name) {
  return (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: [name] })).Attributes[name];
}

async function receive(QueueUrl, request) {
  const result = await sqs.receiveMessage({
    QueueUrl,
    MaxNumberOfMessages: 10,
    MessageAttributeNames: ["All"],
    MessageSystemAttributeNames: ["All"],
    ...request,
  });
  return result.Messages ?? [];
}

const bodies = (messages) => messages.map((message) => message.Body);

const handles = (messages, more) =>
  messages.map(({ MessageId, ReceiptHandle }) => ({ Id: MessageId, ReceiptHandle, ...more }));

const scenarios = {
  async standard() {
    const QueueUrl = await create("work");
    for (const MessageAttributes of [ATTRIBUTES, { text: ATTRIBUTES.text }, undefined]) {
      const sent = await sqs.sendMessage({ QueueUrl, MessageBody: TEXT, MessageAttributes });
      const [message] = await receive(QueueUrl);
      assert.equal(message.MessageId, sent.MessageId);
      assert.equal(message.Body, TEXT);
      assert.deepEqual(message.MessageAttributes, MessageAttributes);
      assert.equal(message.MD5OfMessageAttributes, sent.MD5OfMessageAttributes);
      assert.equal(sent.MD5OfMessageAttributes === undefined, MessageAttributes === undefined);
      await sqs.deleteMessage({ QueueUrl, ReceiptHandle: message.ReceiptHandle });
    }
    assert.equal(await attribute(QueueUrl, "ApproximateNumberOfMessagesNotVisible"), "0");
  },

  async batches() {
    const QueueUrl = await create("work");
    const good = Array.from({ length: 9 }, (_, n) => `${n}${TEXT}`);
    const Entries = [...good, "\0"].map((MessageBody, n) => ({
      Id: `${n}`,
      MessageBody,
      MessageAttributes: ATTRIBUTES,
    }));
    const sent = await sqs.sendMessageBatch({ QueueUrl, Entries });
    assert.equal(sent.Successful.length, 9);
    assert.deepEqual(
      sent.Failed.map(({ Id, Code, SenderFault }) => [Id, Code, SenderFault]),
      [["9", "InvalidMessageContents", true]],
    );

    const release = handles(await receive(QueueUrl), { VisibilityTimeout: 0 });
    await sqs.changeMessageVisibilityBatch({ QueueUrl, Entries: release });
    const messages = await receive(QueueUrl);
    assert.deepEqual(bodies(messages).sort(), good);
    const deleted = await sqs.deleteMessageBatch({ QueueUrl, Entries: handles(messages) });
    assert.equal(deleted.Successful.length, 9);
    assert.equal(await attribute(QueueUrl, "ApproximateNumberOfMessagesNotVisible"), "0");
  },

  async fifo() {
    const QueueUrl = await create("work.fifo", {
      FifoQueue: "true",
      ContentBasedDeduplication: "true",
    });
    const send = (MessageBody, MessageGroupId) =>
      sqs.sendMessage({ QueueUrl, MessageBody, MessageGroupId });
    for (const body of ["one", "two", "one"]) {
      await send(body, "a");
    }
    const messages = await receive(QueueUrl);
    assert.deepEqual(bodies(messages), ["one", "two"]);
    const [first, second] = messages.map((message) => BigInt(message.Attributes.SequenceNumber));
    assert.ok(first < second);

    await send("three", "a");
    await send("other", "b");
    assert.deepEqual(bodies(await receive(QueueUrl)), ["other"]);
    await sqs.deleteMessageBatch({ QueueUrl, Entries: handles(messages) });
    assert.deepEqual(bodies(await receive(QueueUrl)), ["three"]);
  },

  async "long-poll"() {
    const QueueUrl = await create("work", { ReceiveMessageWaitTimeSeconds: "1" });
    const start = performance.now();
    assert.equal((await sqs.receiveMessage({ QueueUrl })).Messages, undefined);
    assert.ok(performance.now() - start > 900, "the empty poll did not wait");
    const [messages] = await Promise.all([
      receive(QueueUrl, { WaitTimeSeconds: 20 }),
      sqs.sendMessage({ QueueUrl, MessageBody: "late", DelaySeconds: 1 }),
    ]);
    assert.deepEqual(bodies(messages), ["late"]);
    assert.ok(performance.now() - start < 15_000, "the message did not end the poll");
  },

  async "dead-letters"() {
    const dead = await create("dead");
    const SourceArn = await attribute(dead, "QueueArn");
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: SourceArn, maxReceiveCount: 2 });
    const QueueUrl = await create("work", { RedrivePolicy, VisibilityTimeout: "0" });
    const sources = await sqs.listDeadLetterSourceQueues({ QueueUrl: dead });
    assert.deepEqual(sources.queueUrls, [QueueUrl]);
    await sqs.sendMessage({ QueueUrl, MessageBody: "poison" });
    for (const expected of [["poison"], ["poison"], []]) {
      assert.deepEqual(bodies(await receive(QueueUrl)), expected);
    }
    const [message] = await receive(dead, { VisibilityTimeout: 0 });
    assert.equal(
      message.Attributes.DeadLetterQueueSourceArn,
      await attribute(QueueUrl, "QueueArn"),
    );

    await sqs.startMessageMoveTask({ SourceArn });
    assert.deepEqual(bodies(await receive(QueueUrl, { WaitTimeSeconds: 20 })), ["poison"]);
    const [task] = (await sqs.listMessageMoveTasks({ SourceArn })).Results;
    assert.equal(task.ApproximateNumberOfMessagesMoved, 1);
  },

  async errors() {
    await assert.rejects(sqs.getQueueUrl({ QueueName: "work" }), QueueDoesNotExist);
    const QueueUrl = await create("work");
    await assert.rejects(create("work", { DelaySeconds: "5" }), QueueNameExists);
    await assert.rejects(
      sqs.deleteMessage({ QueueUrl, ReceiptHandle: "nonsense" }),
      ReceiptHandleIsInvalid,
    );
    await assert.rejects(sqs.sendMessageBatch({ QueueUrl, Entries: [] }), EmptyBatchRequest);
    await sqs.deleteQueue({ QueueUrl });
    await assert.rejects(sqs.sendMessage({ QueueUrl, MessageBody: "lost" }), QueueDoesNotExist);
  },

  async "host-names"() {
    const endpoint = ENDPOINT.replace("127.0.0.1", "localhost");
    const other = new SQS({ endpoint });
    const url = await create("work");
    const otherUrl = (await other.getQueueUrl({ QueueName: "work" })).QueueUrl;
    assert.equal(url, `${ENDPOINT}/000000000000/work`);
    assert.equal(otherUrl, `${endpoint}/000000000000/work`);
    await other.sendMessage({ QueueUrl: url, MessageBody: "across" });
    assert.deepEqual(bodies(await receive(otherUrl)), ["across"]);
  },
};

const name = process.argv[2];
await scenarios[name]();
process.stdout.write(`passed ${name}\n`);
