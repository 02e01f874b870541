// A broker with access keys that allows every origin.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { endpoint, page, run, sees } from "./browser.js";

async function aWrongKeyGetsAPage() {
  const withSecret = (password) =>
    page.context().setHTTPCredentials({ username: "test", password });
  await withSecret("wrong");
  await page.goto(`${endpoint}/console/`);
  await page.getByRole("heading", { name: "The console cannot be shown" }).waitFor();
  await sees("of a key in access-keys as the user name");
  await withSecret("test");
  await page.getByRole("link", { name: "Try again" }).click();
  await sees("No queues yet");
}

async function anAppReadsSqsAndNotTheConsole() {
  const app = createServer((_, response) => response.end("app"))
    .listen(0, "127.0.0.1")
    .unref();
  await once(app, "listening");
  await page.goto(`http://127.0.0.1:${app.address().port}`);
  const ask = (url) =>
    page.evaluate(async (url) => {
      const headers = { "x-amz-target": "AmazonSQS.ListQueues" };
      const response = await fetch(url, { method: "POST", headers, body: "{}" }).catch(() => null);
      return response?.headers.get("x-amzn-query-error");
    }, url);
  assert.equal(await ask(endpoint), "InvalidSecurity;Sender");
  assert.equal(await ask(`${endpoint}/console/view`), undefined);
}

await run(aWrongKeyGetsAPage, anAppReadsSqsAndNotTheConsole);
