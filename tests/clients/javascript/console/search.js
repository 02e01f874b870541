// A search of a busy queue finds all that there is, and says when it has not finished.

import assert from "node:assert/strict";
import {
  busyQueue,
  cell,
  fill,
  open,
  page,
  press,
  run,
  search,
  sees,
  send,
  shoot,
  sqs,
  text,
} from "./browser.js";

async function aDeepQueue() {
  await sqs("CreateQueue", { QueueName: "deep" });
  await fill("deep", 4700, (n) => {
    if (n < 25) return `early ${n} bird`;
    if (n === 4650) return "early, at last";
    return n % 1500 === 100 ? `needle ${n}` : "hay";
  });
  await busyQueue("deep");
  await open("deep");

  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/console/view", async (route) => {
    if (route.request().postDataJSON().queue.from > 1000) await released;
    await route.continue();
  });
  await search("needle");
  await cell("needle 1600").waitFor();
  await sees("Still searching");
  release();
  await sees("4 matches in the whole queue");
  await cell("needle 4600").waitFor();
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await shoot("search");

  await search("bird");
  await sees("25 matches in the whole queue");
  assert.ok(await page.getByRole("button", { name: "Next" }).isHidden());

  await search("early");
  await press(page, "Next");
  await cell("early, at last").waitFor();
  assert.ok(await page.getByRole("button", { name: "Next" }).isDisabled());
  await press(page, "Previous");
  await cell("early 0 bird").waitFor();
}

async function everyPartOfAMessage() {
  await busyQueue("parts.fifo", { FifoQueue: "true" });
  await open("parts.fifo");
  for (const [body, term, more] of [
    ["first", "order-17", { MessageDeduplicationId: "Order-17" }],
    ["second", "tenant", { MessageAttributes: { TenantId: text("7") } }],
    ["the third", " third ", {}],
  ]) {
    await send("parts.fifo", body, {
      MessageGroupId: "g",
      MessageDeduplicationId: `${body.length}`,
      ...more,
    });
    await search(term);
    await sees("1 match in the whole queue");
    await cell(body).waitFor();
  }
}

await run(aDeepQueue, everyPartOfAMessage);
