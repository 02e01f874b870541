// Shows the page that the address names, and keeps it fresh or says that it is not.

import { noteOutage, SignedOut, signIn } from "./api.js";
import { closeDialog } from "./dialog.js";
import { rescueFocus } from "./focus.js";
import { updateRows } from "./hold.js";
import { button, explain, part, setContent } from "./page.js";
import { queuePage } from "./queue.js";
import { queuesPage } from "./queues.js";

const REFRESH_MS = 1000;
const WARN_MS = 2500;
const GIVE_UP_MS = 15_000;

/** Made once, so that coming back finds the filter and the charts as they were. */
const list = queuesPage();
let page = list;
let latest = new AbortController();
let [nextRefresh, warning] = [0, 0];

/** A prompt comes by itself only once, since the user may have cancelled it. */
let hasPrompted = false;
const prompt = () => signIn().then(refresh);

/** The one way to say that what is shown cannot be trusted.
 * @param {string} reason empty if it can
 * @param {...Node} remedy */
function markStale(reason, ...remedy) {
  setContent(
    part("trouble"),
    ...(reason ? [`${reason} What you see may be out of date. `, ...remedy] : []),
  );
  document.body.classList.toggle("stale", reason !== "");
}

/** @param {unknown} error */
function showFailure(error) {
  noteOutage();
  if (!(error instanceof SignedOut)) return markStale(explain(error));
  markStale(explain(error), button("Sign in", prompt));
  if (!hasPrompted) prompt();
  hasPrompted = true;
}

/** Drops any request under way, so that an old answer never replaces a newer one. */
async function refresh() {
  latest.abort();
  clearTimeout(nextRefresh);
  if (document.hidden) return;
  const { signal } = (latest = new AbortController());
  warning ||= setTimeout(() => markStale("The broker does not answer."), WARN_MS);
  const failure = await page
    .refresh(AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MS)]))
    .catch((error) => error);
  if (signal.aborted) return;
  clearTimeout(warning);
  warning = 0;
  if (failure) {
    showFailure(failure);
  } else {
    markStale("");
    hasPrompted = false;
  }
  rescueFocus();
  nextRefresh = setTimeout(refresh, REFRESH_MS);
}

function navigate() {
  closeDialog();
  const name = location.hash.slice(1);
  page = name ? queuePage(name) : list;
  document.title = `${page.title} · sqs-broker`;
  document.querySelector("main")?.replaceChildren(...page.content);
  document.querySelector("h1")?.focus();
  updateRows();
}

part("notice").showPopover();
addEventListener("hashchange", navigate);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
navigate();
