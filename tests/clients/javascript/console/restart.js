// A broker that restarts under an open page. This script starts it, from the path in BROKER.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { URL } from "node:url";
import {
  busyQueue,
  cell,
  closed,
  endpoint,
  fill,
  open,
  page,
  press,
  refreshed,
  run,
  search,
  sees,
  send,
  shoot,
  sqs,
} from "./browser.js";

let broker;

async function stop() {
  if (broker?.kill()) await once(broker, "exit");
}

async function start(...flags) {
  await stop();
  const stdio = ["ignore", "pipe", "ignore"];
  broker = spawn(process.env.BROKER, ["--port", new URL(endpoint).port, ...flags], {
    env: {},
    stdio,
  });
  await once(broker.stdout, "data");
}

async function aSearchBeginsAgain() {
  await start();
  await sqs("CreateQueue", { QueueName: "deep" });
  await fill("deep", 2200, (n) => (n === 2199 ? "old needle" : "hay"));
  await open("deep");
  await search("needle");
  await cell("old needle").waitFor();
  await press(page, "Purge");
  // The page sees neither the outage nor the moment with no queue.
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/console/view", (route) => released.then(() => route.continue()));
  await start();
  await sqs("CreateQueue", { QueueName: "deep" });
  await send("deep", "new needle");
  await busyQueue("deep");
  release();
  await closed();
  await cell("new needle").waitFor();
  await cell("old needle").waitFor({ state: "detached" });
  await page.unrouteAll({ behavior: "ignoreErrors" });
}

async function aChartHasAGapAndAScale() {
  await start();
  const stopWriting = await busyQueue("drawn");
  await open("drawn");
  await refreshed();
  const chart = page.getByRole("img", { name: /Depth/ });
  const before = await chart.locator("polyline").count();
  await stopWriting();
  await stop();
  await sees("may be out of date");
  await start();
  await busyQueue("drawn");
  await chart.locator("polyline").nth(before).waitFor({ state: "attached" });
  const times = await chart
    .locator("..")
    .locator("time")
    .evaluateAll((all) => all.map((it) => Date.parse(it.dateTime)));
  assert.equal(times[1] - times[0], 20_000);
  await shoot("outage");
}

async function aPasswordPromptWaits() {
  await start();
  await page.clock.install();
  await page.goto("about:blank");
  await open("");
  await sees("No queues yet");
  const browser = await page.context().newCDPSession(page);
  const prompts = [];
  browser.on("Fetch.requestPaused", ({ requestId }) =>
    browser.send("Fetch.continueRequest", { requestId }).catch(() => {}),
  );
  browser.on("Fetch.authRequired", ({ requestId }) => prompts.push(requestId));
  await browser.send("Fetch.enable", { handleAuthRequests: true });
  const prompted = new Promise((resolve) => browser.once("Fetch.authRequired", resolve));
  await start("--access-keys=test:changed");
  await prompted;
  for (let round = 0; round < 2; round++) {
    await page.clock.fastForward(60_000);
    await refreshed();
  }
  assert.equal(prompts.length, 1);
  await page.getByRole("button", { name: "Sign in" }).waitFor();
  await browser.send("Fetch.continueWithAuth", {
    requestId: prompts[0],
    authChallengeResponse: {
      response: "ProvideCredentials",
      username: "test",
      password: "changed",
    },
  });
  await page.locator("#trouble:empty").waitFor({ state: "attached" });
}

await run(aSearchBeginsAgain, aChartHasAGapAndAScale, aPasswordPromptWaits).finally(stop);
