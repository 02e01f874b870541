// What the console's tests share. Each is run as `SCRIPT CHROMIUM SCREENSHOT_FOLDER`.

import assert from "node:assert/strict";
import process from "node:process";
import { setInterval } from "node:timers/promises";
import { chromium } from "playwright-core";

const [executablePath, screenshots] = process.argv.slice(2);
export const endpoint = process.env.AWS_ENDPOINT_URL;

export async function sqs(action, parameters) {
  const headers = { "X-Amz-Target": `AmazonSQS.${action}` };
  const response = await fetch(endpoint, {
    method: "POST",
    headers,
    body: JSON.stringify(parameters),
  });
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return JSON.parse(text || "{}");
}

export async function counts(QueueUrl) {
  const { Attributes } = await sqs("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] });
  return [
    Attributes.ApproximateNumberOfMessages,
    Attributes.ApproximateNumberOfMessagesNotVisible,
  ].map(Number);
}

const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
export const page = await browser.newPage({ viewport: { width: 1180, height: 620 } });
const trouble = [];
page.on("pageerror", (error) => trouble.push(error.message));
page.on(
  "request",
  (request) => request.url().includes("127.0.0.1:") || trouble.push(request.url()),
);
page.setDefaultTimeout(15_000);

export const dialog = page.getByRole("dialog");
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const shoot = (name) => page.screenshot({ path: `${screenshots}/${name}.png` });
export const open = (queue) => page.goto(`${endpoint}/console/#${queue}`);
export const sees = (text) => page.getByText(text).first().waitFor();

export async function confirm(action) {
  await press(page, action);
  await press(dialog, action);
  await dialog.waitFor({ state: "detached" });
}

export const send = (QueueUrl, MessageBody, more) =>
  sqs("SendMessage", { QueueUrl, MessageBody, ...more });
export const text = (StringValue) => ({ DataType: "String", StringValue });
export const openRow = (name) => page.getByRole("row", { name }).getByRole("button").click();

export async function withDeadLetterQueue(QueueName) {
  await sqs("CreateQueue", { QueueName: `${QueueName}-dlq` });
  const deadLetterTargetArn = `arn:aws:sqs:us-east-1:000000000000:${QueueName}-dlq`;
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn, maxReceiveCount: 1 });
  await sqs("CreateQueue", { QueueName, Attributes: { RedrivePolicy } });
}

export const closed = () => dialog.waitFor({ state: "detached" });
export const label = (name) => dialog.getByLabel(name, { exact: true });
export const search = (term) => page.getByRole("searchbox").fill(term);
export const cell = (name) => page.getByRole("cell", { name, exact: true });

/** Sends `count` messages, whose bodies `bodyOf` makes from their numbers. */
export async function fill(QueueUrl, count, bodyOf) {
  for (let first = 0; first < count; first += 10) {
    const Entries = Array.from({ length: Math.min(10, count - first) }, (_, n) => ({
      Id: `${n}`,
      MessageBody: bodyOf(first + n),
    }));
    await sqs("SendMessageBatch", { QueueUrl, Entries });
  }
}

/** Receives and deletes up to ten messages, and gives their bodies. */
export async function consume(QueueUrl, MaxNumberOfMessages = 10) {
  const { Messages = [] } = await sqs("ReceiveMessage", { QueueUrl, MaxNumberOfMessages });
  for (const { ReceiptHandle } of Messages) await sqs("DeleteMessage", { QueueUrl, ReceiptHandle });
  return Messages.map(({ Body }) => Body);
}

/** Waits until the page has shown what the broker holds now. */
export async function refreshed() {
  const asked = page.waitForRequest("**/console/view");
  await page.evaluate("dispatchEvent(new Event('refresh'))");
  await asked;
  // The page asks again only once it has shown the answer before.
  await page.waitForRequest("**/console/view");
}

const stops = [];

/** Repeats `write` until the step ends, or until what it gives is called. */
export function keepWriting(write) {
  let goesOn = true;
  const writing = (async () => {
    let count = 0;
    for await (const next of setInterval(50, () => write(count++))) {
      if (!goesOn) return;
      await next();
    }
  })().catch((error) => trouble.push(error.message));
  const stop = () => ((goesOn = false), writing);
  stops.push(stop);
  return stop;
}

/** Makes a queue if there is none, and sends it "noise" until the step ends. */
export async function busyQueue(QueueName, Attributes = {}) {
  await sqs("CreateQueue", { QueueName, Attributes });
  const ids = (n) => ({ MessageGroupId: "noise", MessageDeduplicationId: `noise-${n}` });
  return keepWriting((n) => send(QueueName, "noise", Attributes.FifoQueue && ids(n)));
}

export async function run(...steps) {
  try {
    for (const step of steps) {
      await step();
      await Promise.all(stops.splice(0).map((stop) => stop()));
    }
    assert.deepEqual(trouble, []);
    process.stdout.write("passed\n");
  } catch (error) {
    await shoot("failure");
    throw new Error(`page errors: [${trouble}]`, { cause: error });
  } finally {
    stops.forEach((stop) => stop());
    await browser.close();
  }
}
