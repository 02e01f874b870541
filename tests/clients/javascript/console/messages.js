// Sending, reading and mending messages.

import assert from "node:assert/strict";
import { performance } from "node:perf_hooks";
import {
  closed,
  counts,
  dialog,
  endpoint,
  label,
  open,
  openRow,
  page,
  press,
  run,
  sees,
  send,
  shoot,
  sqs,
  text,
  withDeadLetterQueue,
} from "./browser.js";

async function copied(what) {
  await press(page, `Copy the ${what}`);
  await sees(`Copied the ${what}.`);
  return page.evaluate("navigator.clipboard.readText()");
}

async function aDraftWithEverything() {
  const body = '{"id":12345678901234567890,"list":[],"note":"a, {b}: \\"c\\""}';
  await sqs("CreateQueue", { QueueName: "notes" });
  await open("notes");
  await press(page, "Send message");
  await label("Body").fill(body);
  await label("Group").fill("tenant");
  await label("Delay in seconds").fill("600");
  await press(dialog, "Add attribute");
  await label("Attribute name").fill("seal");
  await label("Attribute type").selectOption("Binary");
  await label("Attribute value").fill("AAEC");
  await page.keyboard.press("Escape");
  await closed();
  await press(page, "Send message");
  await shoot("send");
  await press(dialog, "Send");

  await openRow(/delayed/);
  await sees("seal (Binary: 3 bytes, in base64)");
  await dialog.getByText("tenant").waitFor();
  const formatted =
    '{\n  "id": 12345678901234567890,\n  "list": [],\n  "note": "a, {b}: \\"c\\""\n}';
  assert.equal(await dialog.locator("pre").textContent(), formatted);
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  assert.equal(await copied("body"), body);
  await press(dialog, "Close");
  await press(page, "Send message");
  assert.equal(await label("Body").inputValue(), "");
  await press(dialog, "Cancel");
}

async function copyingAndCharts() {
  await page.getByText("URL, ARN and settings").click();
  assert.equal(await copied("URL"), `${endpoint}/000000000000/notes`);
  assert.equal(await copied("ARN"), "arn:aws:sqs:us-east-1:000000000000:notes");
  assert.equal(JSON.parse(await copied("settings")).VisibilityTimeout, "30");
  await page.getByRole("img", { name: "Depth, up to 1" }).waitFor();
  await page.getByRole("img", { name: /Oldest age, up to [1-9]/ }).waitFor();
  await shoot("settings");
  await open("");
  assert.equal(await copied("endpoint"), endpoint);
}

async function aMegabyteOfEmoji() {
  const body = "x" + "😀".repeat(225_000);
  await send("notes", body);
  await open("notes");
  const frames = [];
  await page.exposeFunction("frame", () => frames.push(performance.now()));
  await page.evaluate("setInterval(frame, 50)");
  await openRow(/😀/);
  assert.ok((await dialog.locator("pre").textContent()) === body);
  assert.ok((await copied("body")) === body);
  assert.ok(frames.length > 1 && frames.slice(1).every((at, place) => at - frames[place] < 8000));
  await press(dialog, "Close");
}

async function searchingAndADeadline() {
  const Entries = Array.from({ length: 10 }, (_, n) => ({ Id: `${n}`, MessageBody: "hay" }));
  for (let batch = 0; batch < 210; batch++)
    await sqs("SendMessageBatch", { QueueUrl: "notes", Entries });
  await send("notes", "the Needle", { MessageAttributes: { TimeoutMs: text("100000") } });
  await page.getByRole("searchbox").fill("needle");
  await openRow(/the Needle/);
  const deadline = dialog.getByText(/^in \d+ s$/);
  await deadline.filter({ hasNotText: await deadline.textContent() }).waitFor();
  await press(dialog, "Close");
  await page.getByRole("searchbox").fill("thimble");
  await sees("No message has that in it.");
}

async function aRequestForLater() {
  await sqs("CreateQueue", { QueueName: "later" });
  const due = Date.now() + 3.5 * 86_400_000;
  // Its method lies beyond what a preview has of an attribute.
  const options = { due, hop: 335, job_id: "j".repeat(300), method: "remind", timeout_ms: 1e8 };
  const Options = text(JSON.stringify(options));
  await send("later", "long", { MessageAttributes: { Method: text("rpc.later"), Options } });
  await send("later", "short", { DelaySeconds: 630, MessageAttributes: { Method: text("ping") } });
  await open("later");
  await page.getByRole("row", { name: /ping in 10 min – short/ }).waitFor();
  await openRow(/remind in 3 d in 4 d long/);
  await dialog.getByText(await page.evaluate(`new Date(${due}).toLocaleString()`)).waitFor();
  await press(dialog, "Close");
}

async function deadLetters() {
  await withDeadLetterQueue("jobs");
  for (const body of ["stray", "junk"]) await send("jobs-dlq", body);
  for (const body of ["first", "second"]) await send("jobs", body);
  for (let round = 0; round < 2; round++) {
    await sqs("ReceiveMessage", {
      QueueUrl: "jobs",
      VisibilityTimeout: 0,
      MaxNumberOfMessages: 10,
    });
  }
  await open("");
  const marked = page.getByRole("row", { name: "dead letters" });
  assert.equal(await marked.getByRole("link").textContent(), "jobs-dlq");
  await marked.getByRole("link").click();

  await press(page, "Delete");
  await sees("It is the dead-letter queue of jobs");
  await press(dialog, "Cancel");
  await press(page, "Redrive");
  await press(dialog, "Redrive");
  await dialog.getByRole("alert").filter({ hasText: "Redrive with a destination" }).waitFor();
  await press(dialog, "Cancel");

  for (const [row, action] of [
    [/junk/, "Delete"],
    [/second/, "Redrive"],
  ]) {
    await openRow(row);
    await press(dialog, action);
    await press(page.getByRole("dialog", { name: `${action} message` }), action);
    await closed();
  }
  assert.deepEqual(
    [await counts("jobs"), await counts("jobs-dlq")],
    [
      [1, 0],
      [2, 0],
    ],
  );
  await press(page, "Redrive");
  await label("Destination").fill("jbos");
  await press(dialog, "Redrive");
  await sees("No queue is named jbos.");
  await label("Destination").fill("jobs");
  await press(dialog, "Redrive");
  await sees("Redrive completed: 2 of 2 moved");
  assert.deepEqual(await counts("jobs"), [3, 0]);
}

async function onAPhone() {
  await page.setViewportSize({ width: 390, height: 800 });
  await open("jobs");
  assert.ok((await page.getByRole("cell", { name: "stray" }).boundingBox()).width > 150);
  await shoot("phone");
  await sqs("CreateQueue", { QueueName: "x".repeat(79) + "1" });
  await open("");
  const name = page.getByRole("cell", { name: "xx1" });
  assert.ok(await name.evaluate((cell) => cell.scrollWidth <= cell.clientWidth));
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 390);
}

await run(
  aDraftWithEverything,
  copyingAndCharts,
  aMegabyteOfEmoji,
  searchingAndADeadline,
  aRequestForLater,
  deadLetters,
  onAPhone,
);
