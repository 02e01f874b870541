// In a busy queue, an action touches what was chosen and shown, and nothing else.

import assert from "node:assert/strict";
import {
  busyQueue,
  cell,
  closed,
  consume,
  counts,
  dialog,
  endpoint,
  fill,
  keepWriting,
  label,
  open,
  openRow,
  page,
  press,
  refreshed,
  run,
  search,
  sees,
  send,
  shoot,
  sqs,
  withDeadLetterQueue,
} from "./browser.js";

const placesOf = (parts) =>
  parts.evaluateAll((all) => all.map((it) => [it.textContent, it.getBoundingClientRect().y]));

async function rowsStayStill() {
  await sqs("CreateQueue", { QueueName: "busy" });
  await fill("busy", 40, (n) => `job ${n}`);
  await open("busy");
  const buttons = page.locator("tbody button");
  const ways = {
    pointer: () => buttons.nth(2).hover(),
    async keyboard() {
      await page.getByRole("heading", { name: "busy" }).click();
      await buttons.first().focus();
      await page.keyboard.press("Tab");
    },
    async finger() {
      await page.getByRole("heading", { name: "busy" }).click();
      await page.dispatchEvent("h1", "pointerdown", { pointerType: "touch" });
    },
  };
  await cell("job 0").waitFor();
  keepWriting((n) => send("busy", `later ${n}`));
  for (const [way, choose] of Object.entries(ways)) {
    await choose();
    const before = await placesOf(buttons);
    const [taken] = await consume("busy", 2);
    await refreshed();
    assert.deepEqual(await placesOf(buttons), before, way);
    await page
      .getByRole("row")
      .filter({ has: cell(taken) })
      .getByText("gone")
      .waitFor();
    await shoot("held");
    await press(page, "Update");
    await cell(taken).waitFor({ state: "detached" });
  }
}

async function queuesStayStill() {
  await sqs("CreateQueue", { QueueName: "rising" });
  await open("");
  await page.getByLabel("Order").selectOption("depth");
  const links = page.locator("tbody a");
  await page.getByRole("link", { name: "rising" }).hover();
  const before = await placesOf(links);
  await fill("rising", 500, () => "more");
  await cell("500").waitFor();
  assert.deepEqual(await placesOf(links), before);
  await page.getByRole("heading").hover();
  await links.first().getByText("rising").waitFor();
}

async function aConfirmationShowsTheMessageAsItIsNow() {
  await sqs("CreateQueue", { QueueName: "one" });
  await send("one", "the chosen one");
  const { Messages } = await sqs("ReceiveMessage", { QueueUrl: "one" });
  const receipt = { QueueUrl: "one", ReceiptHandle: Messages[0].ReceiptHandle };
  await busyQueue("one");
  await open("one");
  await openRow(/the chosen one/);
  await press(dialog, "Delete");
  await dialog.getByText("the chosen one").waitFor();
  const warning = dialog.getByText("a consumer may be working on it");
  await warning.waitFor();
  await shoot("delete-message");
  await sqs("ChangeMessageVisibility", { ...receipt, VisibilityTimeout: 0 });
  await warning.waitFor({ state: "hidden" });
  await sqs("DeleteMessage", receipt);
  await dialog.getByText("It has left the queue.").waitFor();
  await press(dialog, "Cancel");
}

async function aSearchLimitsRedriveAndPurge() {
  await withDeadLetterQueue("jobs");
  await fill("jobs-dlq", 2400, (n) => (n % 20 ? `hay ${n}` : `needle ${n}`));
  const stop = await busyQueue("jobs-dlq");
  await open("jobs-dlq");
  await search("needle ");
  await press(page, "Redrive");
  await dialog.getByText("120 messages").waitFor();
  await dialog.getByText("needle 40", { exact: true }).waitFor();
  await shoot("redrive");
  await send("jobs-dlq", "needle, too late");
  // The oldest match is now in flight.
  await sqs("ReceiveMessage", { QueueUrl: "jobs-dlq", VisibilityTimeout: 600 });
  await label("Destination").fill("arn:aws:sqs:us-east-1:000000000000:jobs");
  await press(dialog, "Redrive");
  await sees("119 of 120 moved");
  assert.deepEqual(await counts("jobs"), [119, 0]);
  assert.ok((await consume("jobs")).every((body) => /^needle \d+$/.test(body)));
  await cell("needle, too late").waitFor();

  await stop();
  const [before] = await counts("jobs-dlq");
  await search("hay 239");
  await press(page, "Purge");
  await dialog.getByText("11 messages").waitFor();
  await press(dialog, "Purge");
  await closed();
  assert.deepEqual(await counts("jobs-dlq"), [before - 11, 1]);
}

async function aRedriveLeavesWhatCameAfterItsCount() {
  await withDeadLetterQueue("mail");
  await fill("mail-dlq", 30, (n) => `letter ${n}`);
  await busyQueue("mail-dlq");
  await open("mail-dlq");
  await press(page, "Redrive");
  const count = parseInt(await dialog.getByText(/^\d+ messages/).textContent());
  await fill("mail-dlq", 5, () => "too late");
  await label("Destination").fill(`${endpoint}/000000000000/mail`);
  await press(dialog, "Redrive");
  await closed();
  assert.ok(count >= 30);
  assert.deepEqual(await counts("mail"), [count, 0]);

  await open("mail");
  await page.getByRole("heading", { name: "mail", exact: true }).waitFor();
  await press(page, "Purge");
  await dialog.getByText(`${count} messages`).waitFor();
  await send("mail", "one more");
  await dialog.getByText(`${count + 1} messages`).waitFor();
  await press(dialog, "Cancel");
}

await run(
  rowsStayStill,
  queuesStayStill,
  aConfirmationShowsTheMessageAsItIsNow,
  aSearchLimitsRedriveAndPurge,
  aRedriveLeavesWhatCameAfterItsCount,
);
