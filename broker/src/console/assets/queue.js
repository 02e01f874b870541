// One queue: its figures, its settings and its messages.

import { deleteQueue, purgeQueue } from "./actions.js";
import { purgeMatches, redriveMessages } from "./bulk.js";
import { chart, depthOf } from "./chart.js";
import { closeDialog } from "./dialog.js";
import { messageList } from "./messages.js";
import {
  button,
  details,
  duration,
  element,
  number,
  queueLink,
  setContent,
  setText,
} from "./page.js";
import { send } from "./send.js";
import { copyable, copyButton } from "./text.js";

/** @typedef {import("./api.js").Queue} Queue */

/** How far back the charts go at first, and in the end. */
const CHART_SECONDS = /** @type {const} */ ([20, 300]);

/** @type {Record<string, string>} */
const TASK_FAILURES = {
  DestinationGone: "a destination was deleted. Redrive again, with another destination.",
  SourceUnknown:
    "a message was sent straight to this queue, and has none to go back to. Redrive with a destination, or open that message to move or delete it.",
  OutOfTime: "it has run for 36 hours. Redrive again for the rest.",
};

/** @type {(name: string) => import("./page.js").Page} */
export function queuePage(name) {
  /** @type {Queue?} */
  let queue = null;
  /** @type {(label: string, act: (queue: Queue) => void, className?: string) => HTMLButtonElement} */
  const action = (label, act, className) => button(label, () => queue && act(queue), className);
  const redrive = action("Redrive", (queue) => redriveMessages(queue, messages.term()));
  const actions = element(
    "div",
    { className: "bar", hidden: true },
    action("Send message", send, "primary"),
    redrive,
    action(
      "Purge",
      (queue) => (messages.term() ? purgeMatches(queue, messages.term()) : purgeQueue(queue)),
      "danger",
    ),
    action("Delete", deleteQueue, "danger"),
  );
  const [links, failure] = [
    element("p", { className: "facts" }),
    element("p", { className: "error" }),
  ];
  const [figures, settings, messages] = [figuresCard(), element("div"), messageList()];
  const notes = element("div", { className: "notes" }, links, failure);
  const body = element(
    "div",
    { className: "stack", hidden: true },
    element("div", {}, notes, figures.card),
    element(
      "details",
      { className: "card" },
      element("summary", {}, "URL, ARN and settings"),
      settings,
    ),
    ...messages.content,
  );
  const gone = element("p", { className: "card empty", hidden: true }, "There is no such queue.");

  return {
    title: name,
    content: [
      element("a", { href: "#" }, "← All queues"),
      element("div", { className: "bar" }, element("h1", { tabIndex: -1 }, name), actions),
      body,
      gone,
    ],
    async refresh(signal) {
      const loaded = await messages.load(name, signal);
      queue = loaded?.queue ?? null;
      body.hidden = actions.hidden = !queue;
      gone.hidden = Boolean(queue);
      if (!queue) return closeDialog();
      const { task, summary } = queue;
      // A line more or less above the rows would move them.
      notes.style.height = loaded?.isHeld ? `${notes.getBoundingClientRect().height}px` : "";
      redrive.hidden = !summary.takesDeadLetters;
      const cause = task && TASK_FAILURES[task.status];
      setText(
        failure,
        cause
          ? `The last move task stopped after ${number(task.moved)} of ${number(task.toMove)}: ${cause}`
          : "",
      );
      setContent(links, ...describe(queue));
      setContent(settings, settingsOf(queue));
      figures.show(summary);
    },
  };
}

/** @type {(queue: Queue) => (Node | string)[]} */
function describe({ deadLetterQueue, sources, copiesTo, movesTo, task }) {
  /** @type {(label: string, names: (string | null)[]) => (Node | string)[]} */
  const linked = (label, names) =>
    names.flatMap((name, place) => (name ? [place ? ", " : label, queueLink(name)] : []));
  const progress =
    task &&
    !TASK_FAILURES[task.status] &&
    `Move task ${task.status.toLowerCase()}: ${number(task.moved)} of ${number(task.toMove)} moved`;
  return [
    linked("Dead letters go to ", [deadLetterQueue]),
    linked("Dead-letter queue of ", sources),
    linked("Copies go to ", copiesTo),
    linked("Messages move on to ", [movesTo]),
    progress ? [progress] : [],
  ]
    .filter((fact) => fact.length > 0)
    .flatMap((fact, place) => (place ? [" · ", ...fact] : fact));
}

/** @param {Queue} queue */
function settingsOf({ url, arn, settings, tags }) {
  /** @type {(what: string, values: object) => HTMLElement} */
  const listed = (what, values) =>
    element(
      "div",
      {},
      details(Object.entries(values)),
      copyButton(what, () => JSON.stringify(values, null, 2)),
    );
  return details([
    ["URL", copyable("URL", url)],
    ["ARN", copyable("ARN", arn)],
    ["Settings", listed("settings", settings)],
    ["Tags", Object.keys(tags).length ? listed("tags", tags) : null],
  ]);
}

function figuresCard() {
  const depth = chart(...CHART_SECONDS, (peak) => `Depth, up to ${number(peak)}`);
  const age = chart(...CHART_SECONDS, (peak) => `Oldest age, up to ${duration(peak)}`);
  const values = [element("dd"), element("dd"), element("dd"), element("dd")];
  const [depthLabel, ageLabel] = [element("dt"), element("dt")];
  const card = element(
    "dl",
    { className: "card figures" },
    ...["Visible", "In flight", "Delayed", "Oldest"].map((label, place) =>
      element("div", {}, element("dt", {}, label), values[place]),
    ),
    element("div", {}, depthLabel, element("dd", {}, depth.svg, depth.scale)),
    element("div", {}, ageLabel, element("dd", {}, age.svg, age.scale)),
  );
  return {
    card,
    /** @param {import("./api.js").Summary} queue */
    show(queue) {
      const counts = [queue.visible, queue.inFlight, queue.delayed].map(number);
      [...counts, duration(queue.oldestMs)].forEach((text, place) => setText(values[place], text));
      setText(depthLabel, depth.add(depthOf(queue)));
      setText(ageLabel, age.add(queue.oldestMs ?? 0));
    },
  };
}
