// One queue: its depth, its messages, and what can be done to it.

import { perform, viewQueue } from "./api.js";
import { deadlineOf, methodOf, showMessage } from "./message.js";
import {
  button,
  duration,
  element,
  field,
  graph,
  liveTable,
  number,
  openDialog,
  pager,
  queueLink,
  setText,
} from "./page.js";

/** @typedef {import("./api.js").Message} Message */

/** @type {Record<string, string>} */
const TASK_STATES = {
  Running: "running",
  Completed: "finished",
  Cancelled: "cancelled",
  DestinationGone: "stopped, because a destination was deleted",
  SourceUnknown: "stopped at a message that was sent straight to this queue",
  OutOfTime: "stopped after 36 hours",
};

/** @type {(name: string) => import("./page.js").Page} */
export function queuePage(name) {
  /** @type {import("./api.js").Queue | undefined} */
  let queue;
  /** The first key of this page of messages, and of each page before it. */
  const starts = [0];
  const now = () => queue?.now ?? 0;

  const redrive = Object.assign(
    button("Redrive", () => confirmRedrive(name, queue?.arn ?? "")),
    { hidden: true },
  );
  const actions = [
    button("Send message", () => send(name), "primary"),
    redrive,
    ...destructiveButtons(name),
  ];
  const facts = element("p", { className: "facts" });
  const depth = graph();
  const values = [
    element("dd"),
    element("dd"),
    element("dd"),
    element("dd"),
    element("dd", {}, depth.svg),
  ];
  const figures = ["Visible", "In flight", "Delayed", "Oldest", "Last minute"].map((label, place) =>
    element("div", {}, element("dt", {}, label), values[place]),
  );
  const pages = pager((step) => (step < 0 ? starts.pop() : starts.push(queue?.next ?? 0)));
  const table = liveTable(
    [
      ["Message", "narrow"],
      ["State", "narrow"],
      ["Age", "number"],
      ["Receives", "number"],
      ["RPC method", "medium"],
      ["Deadline", "medium"],
      ["Body", "code"],
    ],
    (/** @type {Message} */ message) => message.id + message.key,
    (first, [id, state, age, receives, method, deadline, body]) => {
      id.append(button(first.id.slice(0, 8), () => showMessage(name, first.key, now()), "link"));
      setText(method, methodOf(first) ?? "–");
      setText(body, first.body);
      return (message) => {
        setText(state, message.state);
        setText(age, duration(now() - message.sentAt));
        setText(receives, number(message.receives));
        setText(deadline, deadlineOf(message, now()) ?? "–");
      };
    },
  );

  return {
    title: name,
    content: [
      element("a", { href: "#" }, "← All queues"),
      element("div", { className: "bar" }, element("h1", { tabIndex: -1 }, name), ...actions),
      facts,
      element("dl", { className: "card figures" }, ...figures),
      element(
        "div",
        { className: "bar" },
        element("h2", {}, "Messages"),
        element("span", { className: "quiet" }, "Looking does not receive them."),
      ),
      table.card,
      pages.bar,
    ],
    async refresh() {
      queue = await viewQueue(name, starts[starts.length - 1]);
      const { visible, inFlight, delayed, oldestMs } = queue.summary;
      [number(visible), number(inFlight), number(delayed), duration(oldestMs)].forEach(
        (text, place) => setText(values[place], text),
      );
      depth.add(queue.summary);
      redrive.hidden = queue.sources.length === 0;
      const described = element("span", {}, ...describe(queue));
      if (facts.textContent !== described.textContent) facts.replaceChildren(described);
      table.show(queue.messages, starts.length > 1 ? "No more messages." : "This queue is empty.");
      pages.show(`page ${starts.length}`, starts.length > 1, queue.next !== null);
    },
  };
}

/** @type {(queue: import("./api.js").Queue) => (Node | string)[]} */
function describe({ arn, deadLetterQueue, sources, task }) {
  return [
    arn,
    ...(deadLetterQueue ? [" · Dead letters go to ", queueLink(deadLetterQueue)] : []),
    ...sources.flatMap((source, place) => [
      place ? ", " : " · Dead-letter queue of ",
      queueLink(source),
    ]),
    ...(task
      ? [
          ` · Redrive ${TASK_STATES[task.status]}: ${number(task.moved)} of ${number(task.toMove)} moved`,
        ]
      : []),
  ];
}

/** @param {string} name */
function send(name) {
  const isFifo = name.endsWith(".fifo");
  const body = element("textarea", { required: true, spellcheck: false });
  const group = element("input", { required: true, value: "default" });
  openDialog(`Send to ${name}`, [field("Body", body), ...(isFifo ? [field("Group", group)] : [])], {
    label: "Send",
    async run() {
      const ids = {
        MessageGroupId: group.value,
        MessageDeduplicationId: crypto.getRandomValues(new Uint32Array(4)).join("-"),
      };
      await perform("SendMessage", {
        QueueUrl: name,
        MessageBody: body.value,
        ...(isFifo ? ids : {}),
      });
      return `Sent a message to ${name}.`;
    },
  });
}

/** @type {(name: string, arn: string) => void} */
function confirmRedrive(name, arn) {
  openDialog(
    `Redrive ${name}?`,
    [
      element(
        "p",
        {},
        "Each visible message goes back to the queue that it came from, as a new message.",
      ),
    ],
    {
      label: "Redrive",
      async run() {
        await perform("StartMessageMoveTask", { SourceArn: arn });
        return `Started to redrive ${name}.`;
      },
    },
  );
}

/** @param {string} name */
function destructiveButtons(name) {
  const choices = [
    { label: "Purge", loss: "All its messages", then: `#${name}` },
    { label: "Delete", loss: "The queue and all its messages", then: "#" },
  ];
  return choices.map(({ label, loss, then }) => {
    const run = async () => {
      await perform(`${label}Queue`, { QueueUrl: name });
      location.hash = then;
      return `${label}d ${name}.`;
    };
    const warning = () => [element("p", {}, `${loss} will be gone for good.`)];
    return button(
      label,
      () => openDialog(`${label} ${name}?`, warning(), { label, danger: true, run }),
      "danger",
    );
  });
}
