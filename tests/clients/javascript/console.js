// Uses the console as an operator would: `console.js CHROMIUM SCREENSHOT_FOLDER`.

import assert from "node:assert/strict";
import process from "node:process";
import { chromium } from "playwright-core";

const [executablePath, screenshots] = process.argv.slice(2);
const endpoint = process.env.AWS_ENDPOINT_URL;
const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>&lt;`;

async function sqs(action, parameters) {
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

async function counts(QueueUrl) {
  const { Attributes } = await sqs("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] });
  return [
    Attributes.ApproximateNumberOfMessages,
    Attributes.ApproximateNumberOfMessagesNotVisible,
  ].map(Number);
}

const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1180, height: 620 } });
const trouble = [];
page.on("pageerror", (error) => trouble.push(error.message));
page.on("request", (request) => request.url().startsWith(endpoint) || trouble.push(request.url()));

const dialog = page.getByRole("dialog");
const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
const shoot = (name) => page.screenshot({ path: `${screenshots}/${name}.png` });
const open = (queue) => page.goto(`${endpoint}/console/#${queue}`);
const sees = (text) => page.getByText(text).first().waitFor();

async function confirm(action) {
  await press(page, action);
  await press(dialog, action);
  await dialog.waitFor({ state: "detached" });
}

async function createSendAndLook() {
  await open("");
  await sees("No queues yet");
  await press(page, "New queue");
  await page.getByLabel("Name", { exact: true }).fill("no spaces");
  await page.keyboard.press("Enter");
  await sees("Can only include alphanumeric");
  await page.getByLabel("Name", { exact: true }).fill("notes");
  await page.keyboard.press("Enter");
  await sees("This queue is empty.");

  // From here to the open message, by keyboard alone.
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.keyboard.insertText(MARKUP);
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  assert.equal(await dialog.locator("pre").textContent(), MARKUP);
  await page.keyboard.press("Escape");

  assert.equal(await page.title(), "notes · sqs-broker");
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.deepEqual(await counts("notes"), [1, 0]);
}

async function largeBodyAndPurge() {
  const body = "0123456789abcdef".repeat(65536);
  await sqs("SendMessage", { QueueUrl: "notes", MessageBody: body });
  await page.getByRole("row", { name: "0123456789abcdef" }).getByRole("button").click();
  assert.ok((await dialog.locator("pre").textContent()) === body);
  await press(dialog, "Close");
  await confirm("Purge");
  await sees("This queue is empty.");
  assert.deepEqual(await counts("notes"), [0, 0]);
  await confirm("Delete");
  await sees("No queues yet");
}

async function requestsAndRedrive() {
  await sqs("CreateQueue", { QueueName: "pricing-dlq" });
  const policy = {
    deadLetterTargetArn: "arn:aws:sqs:us-east-1:000000000000:pricing-dlq",
    maxReceiveCount: 1,
  };
  await sqs("CreateQueue", {
    QueueName: "pricing",
    Attributes: { RedrivePolicy: JSON.stringify(policy) },
  });
  const text = (StringValue) => ({ DataType: "String", StringValue });
  for (const [quantity, sku] of ["tea", "kettle", "teapot", "cups", "sugar"].entries()) {
    const MessageAttributes = {
      Method: text("quote"),
      CorrelationId: text(`call-${sku}`),
      TimeoutMs: text("90000"),
    };
    const MessageBody = JSON.stringify({ sku, quantity: quantity + 1 });
    await sqs("SendMessage", { QueueUrl: "pricing", MessageBody, MessageAttributes });
  }
  for (let round = 0; round < 2; round++) {
    await sqs("ReceiveMessage", { QueueUrl: "pricing", VisibilityTimeout: round * 60 });
  }
  await open("pricing");
  await page.getByRole("row", { name: /in flight .* quote in \d+ s .*kettle/ }).waitFor();
  assert.ok(await page.getByRole("button", { name: "Next" }).isHidden());
  await page.locator("#notice:empty").waitFor({ state: "attached" });
  await shoot("queue");
  await page.emulateMedia({ colorScheme: "dark" });
  await page.getByRole("row", { name: "kettle" }).getByRole("button").click();
  await dialog.getByText("call-kettle").waitFor();
  await shoot("message-dark");
  await press(dialog, "Close");

  await page.getByRole("link", { name: "pricing-dlq" }).click();
  await sees('"sku":"tea"');
  await confirm("Redrive");
  await sees("Redrive finished: 1 of 1 moved");
  assert.deepEqual(
    [await counts("pricing"), await counts("pricing-dlq")],
    [
      [4, 1],
      [0, 0],
    ],
  );
}

async function tenThousandQueues() {
  for (let first = 0; first < 10_000; first += 20) {
    await Promise.all(
      Array.from({ length: 20 }, (_, n) =>
        sqs("CreateQueue", { QueueName: `tenant-${first + n}` }),
      ),
    );
  }
  await page.emulateMedia({ colorScheme: "light" });
  await open("");
  await sees("10,002 queues · page 1 of 401");
  await shoot("queues");
  await press(page, "Next");
  await sees("page 2 of 401");
  await page.getByLabel("Filter by name").fill("tenant-9876");
  await page.getByRole("link", { name: "tenant-9876" }).waitFor();
}

try {
  await createSendAndLook();
  await largeBodyAndPurge();
  await requestsAndRedrive();
  await tenThousandQueues();
  assert.deepEqual(trouble, []);
  process.stdout.write("passed\n");
} catch (error) {
  await shoot("failure");
  throw error;
} finally {
  await browser.close();
}
