// What can be done to queues and to single messages, but for sending.

import { perform, takeOut, viewQueue } from "./api.js";
import { depthOf } from "./chart.js";
import { follow, openDialog } from "./dialog.js";
import { counted, details, element, field, note, number, setText } from "./page.js";

/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {import("./api.js").Message} Message */

export function createQueue() {
  const input = element("input", { required: true, spellcheck: false });
  const name = () => input.value.trim();
  const hint = note("A name that ends in .fifo makes a FIFO queue.", "quiet");
  openDialog("New queue", [field("Name", input), hint], {
    label: "Create",
    goTo: name,
    async run() {
      // SQS would call that a success.
      if (await viewQueue(name())) throw new Error(`${name()} exists already.`);
      const Attributes = name().endsWith(".fifo") ? { FifoQueue: "true" } : {};
      await perform("CreateQueue", { QueueName: name(), Attributes });
      return `Created ${name()}.`;
    },
  });
}

/** Confirms an action on a whole queue, with a count that keeps up with it.
 * @type {(queue: Queue, content: Node[], action: import("./dialog.js").Action) => void} */
function confirmForAll(queue, content, action) {
  const [count, warning] = [note("", "headline"), note("", "error")];
  openDialog(`${action.label} ${queue.summary.name}?`, [count, ...content, warning], action);
  follow(queue, ({ summary }) => {
    setText(count, `It has ${counted(depthOf(summary), "message")} now.`);
    const busy = `Consumers may be working on the ${number(summary.inFlight)} in flight.`;
    setText(warning, summary.inFlight ? busy : "");
  });
}

/** @param {Queue} queue */
export function purgeQueue(queue) {
  const { name } = queue.summary;
  const loss = note("All its messages will be gone for good, with any that arrive until then.");
  confirmForAll(queue, [loss], {
    label: "Purge",
    danger: true,
    run: () => perform("PurgeQueue", { QueueUrl: name }).then(() => `Purged ${name}.`),
  });
}

/** @param {Queue} queue */
export function deleteQueue(queue) {
  const [{ name }, sources] = [queue.summary, queue.sources];
  const loss = note("The queue and all its messages will be gone for good.");
  const inUse = `It is the dead-letter queue of ${sources.join(", ")}, where failing messages will then repeat until they expire.`;
  confirmForAll(queue, sources.length ? [loss, note(inUse, "error")] : [loss], {
    label: "Delete",
    danger: true,
    goTo: () => "",
    run: () => perform("DeleteQueue", { QueueUrl: name }).then(() => `Deleted ${name}.`),
  });
}

/** Any queue's name, ARN or URL can be typed, and the sources are offered.
 * @type {(queue: Queue, properties: Partial<HTMLInputElement>) => [HTMLInputElement, HTMLElement]} */
export function destinationField({ sources }, properties) {
  const input = element("input", { spellcheck: false, ...properties });
  input.setAttribute("list", "sources");
  const choices = element("datalist", { id: "sources" }, ...sources.map((it) => new Option(it)));
  return [input, element("div", {}, field("Destination", input), choices)];
}

/** The message as its row has it now.
 * @type {(queue: Queue, message: Message) => Message} */
export const latestOf = ({ listed }, message) =>
  listed.find(({ id, key }) => id === message.id && key === message.key) ?? {
    ...message,
    state: "gone",
  };

/** @type {Record<string, string>} */
const WARNINGS = {
  "in flight": "It is in flight: a consumer may be working on it.",
  gone: "It has left the queue.",
};

/** Confirms an action on one message, which it shows.
 * @type {(queue: Queue, message: Message, content: Node[], action: import("./dialog.js").Action) => void} */
function confirmForOne(queue, message, content, action) {
  const isCut = new TextEncoder().encode(message.body).length < message.bytes;
  const facts = details([
    ["Id", message.id],
    ["Sent", new Date(message.sentAt).toLocaleString()],
    ["Group", message.group],
  ]);
  const body = element("pre", { ariaLabel: "Body" }, message.body + (isCut ? "…" : ""));
  const warning = note("", "error");
  const title = `${action.label} message ${message.id.slice(0, 8)}?`;
  openDialog(title, [body, facts, ...content, warning], action);
  follow(queue, (now) => setText(warning, WARNINGS[latestOf(now, message).state] ?? ""));
}

/** @type {(queue: Queue, message: Message) => void} */
export function redriveMessage(queue, message) {
  const [input, destination] = destinationField(queue, {
    required: true,
    value: message.source ?? "",
  });
  confirmForOne(
    queue,
    message,
    [note("This one message moves on, as a new message."), destination],
    {
      label: "Redrive",
      async run() {
        const to = input.value.trim();
        await takeOut(queue.summary.name, message, to);
        return `Moved a message to ${to}.`;
      },
    },
  );
}

/** @type {(queue: Queue, message: Message) => void} */
export function deleteMessage(queue, message) {
  const { name } = queue.summary;
  confirmForOne(queue, message, [note("This one message will be gone for good.")], {
    label: "Delete",
    danger: true,
    run: () => takeOut(name, message).then(() => `Deleted a message from ${name}.`),
  });
}
