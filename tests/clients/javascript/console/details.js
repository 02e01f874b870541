// What the page says of a busy queue is so, and can be seen and reached.

import assert from "node:assert/strict";
import {
  busyQueue,
  cell,
  closed,
  consume,
  dialog,
  label,
  open,
  openRow,
  page,
  press,
  run,
  search,
  sees,
  send,
  shoot,
  sqs,
  text,
  withDeadLetterQueue,
} from "./browser.js";

async function sendByHand(body, id) {
  await press(page, "Send message");
  await label("Body").fill(body);
  await label("Deduplication id").fill(id);
  await press(dialog, "Send");
}

async function isDropped() {
  await dialog.getByRole("alert").getByText("dropped it as a duplicate").waitFor();
  await press(dialog, "Cancel");
}

async function aDuplicateIsNotCalledSent() {
  const Attributes = { FifoQueue: "true" };
  await sqs("CreateQueue", { QueueName: "ids.fifo", Attributes });
  await send("ids.fifo", "original", { MessageGroupId: "g", MessageDeduplicationId: "used" });
  assert.deepEqual(await consume("ids.fifo"), ["original"]);
  await busyQueue("ids.fifo", Attributes);
  await open("ids.fifo");
  await sendByHand("repeat", "used");
  await isDropped();
  await sendByHand("repeat", "unused");
  await sees("Sent a message");
}

async function aBlankIdLeavesItToTheContent() {
  await busyQueue("bodies.fifo", { FifoQueue: "true", ContentBasedDeduplication: "true" });
  await open("bodies.fifo");
  await page.getByRole("heading", { name: "bodies.fifo" }).waitFor();
  await sendByHand("same", "");
  await closed();
  for (const blank of ["", "  "]) {
    await sendByHand("same", blank);
    await isDropped();
  }
}

async function aFieldSaysWhatItTakes() {
  await busyQueue("fields");
  await open("fields");
  await page.getByRole("heading", { name: "fields" }).waitFor();
  await press(page, "Send message");
  await label("Body").fill("sealed");
  await press(dialog, "Add attribute");
  await label("Attribute name").fill("seal");
  for (const [type, hint] of Object.entries({
    Number: "A number",
    String: "Text",
    Binary: "Base64",
  })) {
    await label("Attribute type").selectOption(type);
    assert.equal(await label("Attribute value").getAttribute("placeholder"), hint);
  }
  await label("Attribute value").fill("not base64!");
  await press(dialog, "Send");
  await sees("The value of seal is not base64.");
  await press(dialog, "Cancel");
}

async function allOfAMessage() {
  await sqs("CreateQueue", { QueueName: "whole" });
  const MessageAttributes = { trace: text("line one\nline two") };
  await send("whole", "large\n" + "a line of text\n".repeat(60_000) + "the end", {
    MessageAttributes,
  });
  await busyQueue("whole");
  await open("whole");
  await openRow(/large/);
  assert.equal(await dialog.getByText("line one").innerText(), "line one\nline two");
  const body = dialog.locator("pre");
  assert.ok((await body.textContent()).endsWith("the end"));
  await body.press("End");
  await page.waitForFunction(
    (it) => it.scrollHeight - it.scrollTop - it.clientHeight < 30,
    await body.elementHandle(),
  );
  await shoot("large");
  await press(dialog, "Close");
}

async function aTagWithNoValue() {
  await sqs("CreateQueue", { QueueName: "tagged", tags: { flagged: "" } });
  await busyQueue("tagged");
  await open("tagged");
  await page.getByRole("heading", { name: "tagged" }).waitFor();
  await page.getByText("URL, ARN and settings").click();
  await sees("flagged");
}

async function theNoticeAndTheFocusAfterAnAction() {
  await sqs("CreateQueue", { QueueName: "long" });
  for (let n = 0; n < 25; n++) await send("long", `row ${n}`);
  await busyQueue("long");
  await open("long");
  await openRow(/row 23/);
  await press(dialog, "Delete");
  await press(dialog, "Delete");
  const notice = page.getByText("Deleted a message");
  const { y, height } = await notice.boundingBox();
  assert.ok((await page.evaluate("scrollY")) > 100);
  assert.ok(y >= 0 && y + height <= page.viewportSize().height, `the notice is at ${y}`);
  await cell("row 23").waitFor({ state: "detached" });
  await page.getByRole("row", { name: "row 24" }).locator(":focus").waitFor();
  await shoot("notice");
}

/** Nothing sticks out of the screen, or has to be scrolled sideways, and fields have room. */
async function fits(name) {
  await shoot(`phone-${name}`);
  const faults = await page.locator("body, body *").evaluateAll((all) =>
    all
      .filter((it) => {
        if (!it.checkVisibility() || it.closest("td.code, .cut, svg")) return false;
        const { right, width } = it.getBoundingClientRect();
        if (it.matches("input")) return right > 390 || width < 100;
        return right > 390 || (it.clientWidth > 0 && it.scrollWidth > it.clientWidth + 1);
      })
      .map((it) => it.outerHTML.slice(0, 100)),
  );
  assert.deepEqual(faults, [], name);
}

async function everythingFitsAPhone() {
  const name = "w".repeat(76);
  await page.setViewportSize({ width: 390, height: 800 });
  await withDeadLetterQueue(name);
  await sqs("TagQueue", { QueueUrl: name, Tags: { ["k".repeat(128)]: "v".repeat(256) } });
  await send(name, "wide".repeat(200), {
    MessageAttributes: { ["n".repeat(200)]: text("v".repeat(300)) },
  });
  for (let round = 0; round < 2; round++)
    await sqs("ReceiveMessage", { QueueUrl: name, VisibilityTimeout: 0 });
  await busyQueue(`${name}-dlq`);
  await open("");
  await sees(`${name}-dlq`);
  await fits("queues");
  await open(name);
  await page.getByText("URL, ARN and settings").click();
  await fits("settings");
  await press(page, "Send message");
  await label("Body").fill("hello");
  await press(dialog, "Add attribute");
  await fits("send");
  await press(dialog, "Remove");
  await press(dialog, "Send");
  await closed();
  await fits("notice");
  await open(`${name}-dlq`);
  await openRow(/wide/);
  await dialog.locator("pre").waitFor();
  await fits("message");
  await press(dialog, "Redrive");
  await fits("redrive-one");
  await press(dialog, "Cancel");
  await search("wide".repeat(30));
  await press(page, "Redrive");
  await dialog.getByText("1 message").waitFor();
  await fits("redrive");
  await press(dialog, "Redrive");
  await sees("1 of 1 moved");
}

async function metricsAreShown() {
  await busyQueue("measured");
  await open("");
  await page.getByRole("link", { name: "Metrics" }).click();
  await sees('sqs_broker_messages{queue="measured"');
}

await run(
  aDuplicateIsNotCalledSent,
  aBlankIdLeavesItToTheContent,
  aFieldSaysWhatItTakes,
  allOfAMessage,
  aTagWithNoValue,
  theNoticeAndTheFocusAfterAnAction,
  everythingFitsAPhone,
  metricsAreShown,
);
