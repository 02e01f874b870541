// Shows the page that the address names, and keeps it fresh.

import { explain, setText } from "./page.js";
import { queuePage } from "./queue.js";
import { queuesPage } from "./queues.js";

const REFRESH_MS = 1000;

/** Made once, so that coming back finds the filter and the graphs as they were. */
const list = queuesPage();
let page = list;
let timer = 0;
let running = false;
let askedAgain = false;

/** One request at a time, so that an old answer never replaces a newer one. */
async function refresh() {
  askedAgain = running;
  if (running) return;
  running = true;
  clearTimeout(timer);
  const trouble = document.hidden ? "" : await page.refresh().then(() => "", explain);
  if (!askedAgain) setText(document.getElementById("trouble") ?? new Text(), trouble);
  running = false;
  timer = setTimeout(refresh, askedAgain ? 0 : REFRESH_MS);
}

function navigate() {
  const name = location.hash.slice(1);
  page = name ? queuePage(name) : list;
  document.title = `${page.title} · sqs-broker`;
  document.querySelector("main")?.replaceChildren(...page.content);
  document.querySelector("h1")?.focus();
  refresh();
}

addEventListener("hashchange", navigate);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
navigate();
