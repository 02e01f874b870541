// Uses the console as an operator would.

import assert from "node:assert/strict";
import {
  confirm,
  counts,
  dialog,
  endpoint,
  open,
  page,
  press,
  run,
  sees,
  shoot,
  sqs,
  text,
  withDeadLetterQueue,
} from "./browser.js";

const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>&lt;`;

async function createSendAndLook() {
  await page.goto(endpoint);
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
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  for (const key of ["Tab", "Tab", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  assert.equal(await dialog.locator("pre").textContent(), MARKUP);
  await page.keyboard.press("Escape");

  assert.equal(await page.title(), "notes · sqs-broker");
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.deepEqual(await counts("notes"), [1, 0]);
}

async function purgeAndDelete() {
  await confirm("Purge");
  await sees("This queue is empty.");
  assert.deepEqual(await counts("notes"), [0, 0]);
  await confirm("Delete");
  await sees("No queues yet");
}

async function requestsAndRedrive() {
  await withDeadLetterQueue("pricing");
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
  await page.getByRole("row", { name: /in flight .* quote – in \d+ s .*kettle/ }).waitFor();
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
  await sees("Redrive completed: 1 of 1 moved");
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

await run(createSendAndLook, purgeAndDelete, requestsAndRedrive, tenThousandQueues);
