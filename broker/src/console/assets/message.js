// One message, and what it means as an RPC request or reply.

import { deleteMessage, latestOf, redriveMessage } from "./actions.js";
import { viewMessage } from "./api.js";
import { follow, openDialog } from "./dialog.js";
import { button, details, duration, element, explain, number, setText } from "./page.js";
import { copyButton, formatted, longText } from "./text.js";

/** @typedef {import("./api.js").Message} Message */
/** @typedef {import("./api.js").Queue} Queue */

/** @type {Record<string, string>} */
const RPC_LABELS = {
  Method: "RPC method",
  CorrelationId: "Correlation id",
  ResponseQueueUrl: "Reply to",
};

/** @type {(message: Message, name: string) => string | undefined} */
const attribute = (message, name) => message.attributes.find((it) => it.name === name)?.value;

/** @type {(message: Message) => string | undefined} */
export const methodOf = (message) => message.later?.method ?? attribute(message, "Method");

/** @type {(time: number, now: number) => string | undefined} */
function relative(time, now) {
  if (!Number.isFinite(time)) return undefined;
  return time > now ? `in ${duration(time - now)}` : `passed ${duration(now - time)} ago`;
}

/** @type {(message: Message) => number} */
const dueAt = (message) => message.later?.due ?? message.delayedUntil ?? NaN;

/** @type {(message: Message, now: number) => string | undefined} */
export const dueOf = (message, now) => relative(dueAt(message), now);

/** @type {(message: Message, now: number) => string | undefined} */
export function deadlineOf(message, now) {
  const { later, sentAt } = message;
  const timeout = later ? (later.timeoutMs ?? NaN) : Number(attribute(message, "TimeoutMs"));
  return relative(Math.max(sentAt, later?.due ?? 0) + timeout, now);
}

/** @type {(attribute: import("./api.js").Attribute) => [string, Node]} */
function attributeRow({ name, type, value }) {
  const kind = type.startsWith("Binary")
    ? `${type}: ${number(atob(value).length)} bytes, in base64`
    : type;
  const label = Object.hasOwn(RPC_LABELS, name) ? RPC_LABELS[name] : `${name} (${kind})`;
  return [label, longText(value, element("div"))];
}

/**
 * Opens a message that is listed.
 * @type {(queue: Queue, listed: Message) => void}
 */
export function showMessage(queue, listed) {
  const [state, deadline] = [element("span"), element("span")];
  const rest = element("div", { className: "stack" }, "Loading…");
  const facts = details([
    ["State", state],
    ["Sent", new Date(listed.sentAt).toLocaleString()],
    ["Sender", listed.sender],
    ["Delayed method", listed.later?.method],
    ["Due", dueOf(listed, queue.now) ? new Date(dueAt(listed)).toLocaleString() : null],
    ["Group", listed.group],
    ["Deduplication id", listed.deduplicationId],
    ["Dead-lettered by", listed.source],
    ["Deadline", deadlineOf(listed, queue.now) ? deadline : null],
  ]);
  const redrive = button("Redrive", () => redriveMessage(queue, listed));
  redrive.hidden = !listed.source && !queue.summary.takesDeadLetters;
  const dialog = openDialog(`Message ${listed.id}`, [facts, rest]);
  dialog.querySelector(".bar")?.append(
    redrive,
    button("Delete", () => deleteMessage(queue, listed), "danger"),
  );
  dialog.className = "wide";

  viewMessage(queue.summary.name, listed).then(
    ({ attributes, bytes, body, traceHeader }) => {
      const size = element(
        "span",
        {},
        `${number(bytes)} bytes `,
        copyButton("body", () => body),
      );
      rest.replaceChildren(
        details([...attributes.map(attributeRow), ["Trace header", traceHeader], ["Body", size]]),
        longText(formatted(body), element("pre", { tabIndex: 0, ariaLabel: "Body" })),
      );
    },
    (error) => rest.replaceChildren(element("p", { className: "error" }, explain(error))),
  );

  follow(queue, (latest) => {
    [queue, listed] = [latest, latestOf(latest, listed)];
    const isGone = listed.state === "gone";
    setText(
      state,
      isGone ? "has left the queue" : `${listed.state}, received ${number(listed.receives)}×`,
    );
    setText(deadline, deadlineOf(listed, latest.now) ?? "");
  });
}
