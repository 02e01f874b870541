// A broker that is slow, hangs or loses its answer, and queues that change behind the page.

import assert from "node:assert/strict";
import { closed, counts, dialog, open, page, press, run, sees, send, sqs } from "./browser.js";

/** Holds the next such request, and gives it once `act` has made it. */
async function hold(path, act) {
  let caught;
  const held = new Promise((resolve) => (caught = resolve));
  await page.route(`**/console/${path}`, (route) => caught(route), { times: 1 });
  await act?.();
  return held;
}

async function aRetryIsNoDuplicateButAnEditIsSent() {
  await sqs("CreateQueue", { QueueName: "jobs.fifo", Attributes: { FifoQueue: "true" } });
  await open("jobs.fifo");
  for (const [edited, total] of [
    ["one", 1],
    ["another", 3],
  ]) {
    await press(page, "Send message");
    await dialog.getByLabel("Body").fill("one");
    const request = await hold("actions/SendMessage", () => press(dialog, "Send"));
    await request.fetch();
    await request.abort();
    await sees("It may have done this all the same.");
    await dialog.getByLabel("Body").fill(edited);
    await press(dialog, "Send");
    await closed();
    assert.deepEqual(await counts("jobs.fifo"), [total, 0]);
  }
  await press(page, "Send message");
  await dialog.getByLabel("Body").fill("by hand");
  await dialog.getByLabel("Deduplication id").fill("mine");
  await press(dialog, "Send");
  await page.getByRole("row", { name: "by hand" }).getByRole("button").click();
  await dialog.getByText("mine").waitFor();
  await press(dialog, "Close");
}

async function aLateFailureLosesNeitherDraft() {
  const body = dialog.getByLabel("Body");
  await press(page, "Send message");
  await body.fill("earlier");
  const request = await hold("actions/SendMessage", () => press(dialog, "Send"));
  await press(dialog, "Hide");
  await press(page, "Send message");
  await body.fill("later");
  await request.abort();
  await press(dialog, "Cancel");
  await press(page, "Dismiss");
  for (const draft of ["earlier", "later"]) {
    await press(page, "Send message");
    assert.equal(await body.inputValue(), draft);
    await press(dialog, "Send");
    await closed();
  }
}

async function aSlowActionGoesOnInTheOpen() {
  await press(page, "Purge");
  const purge = await hold("actions/PurgeQueue", () => press(dialog, "Purge"));
  await sees("This goes on if you hide it.");
  assert.equal(await dialog.getByRole("button", { name: "Cancel" }).count(), 0);
  await press(dialog, "Hide");
  await sees("Purge jobs.fifo: working…");
  await purge.abort();
  await sees("Purge jobs.fifo: The broker does not answer.");
  await press(page, "Dismiss");

  await sqs("CreateQueue", { QueueName: "notes" });
  await press(page, "Delete");
  const deletion = await hold("actions/DeleteQueue", () => press(dialog, "Delete"));
  await open("notes");
  await closed();
  await deletion.continue();
  await sees("Deleted jobs.fifo.");
  assert.ok(page.url().endsWith("#notes"));
}

async function backClosesADialog() {
  await open("");
  await press(page, "New queue");
  await dialog.getByLabel("Name").fill("notes");
  await press(dialog, "Create");
  await sees("notes exists already.");
  await page.goBack();
  await closed();
}

async function aHangIsShown() {
  await sees("This queue is empty.");
  const view = await hold("view");
  await page.getByRole("alert").getByText("may be out of date").waitFor({ timeout: 8000 });
  await view.continue();
  await page.locator("#trouble:empty").waitFor({ state: "attached" });
}

async function purgedAndDeletedBehindThePage() {
  for (let count = 0; count < 60; count++) await send("notes", "old");
  for (const number of [2, 3]) {
    await press(page, "Next");
    await sees(`page ${number}`);
  }
  await sqs("PurgeQueue", { QueueUrl: "notes" });
  await sees("This queue is empty.");
  await send("notes", "new");
  await page.getByRole("cell", { name: "new" }).waitFor();
  assert.ok(await page.getByRole("button", { name: "Previous" }).isHidden());

  await press(page, "Purge");
  await sqs("DeleteQueue", { QueueUrl: "notes" });
  await sees("There is no such queue.");
  assert.equal(await page.getByRole("button").count(), 0);
  assert.ok(await page.getByText("In flight").isHidden());
}

await run(
  aRetryIsNoDuplicateButAnEditIsSent,
  aLateFailureLosesNeitherDraft,
  aSlowActionGoesOnInTheOpen,
  backClosesADialog,
  aHangIsShown,
  purgedAndDeletedBehindThePage,
);
