// One message, and what it means as an RPC request or reply.

import { viewMessage } from "./api.js";
import { announce, duration, element, explain, number, openDialog } from "./page.js";

/** @typedef {import("./api.js").Message} Message */

/** @type {Record<string, string>} */
const RPC_LABELS = {
  Method: "RPC method",
  CorrelationId: "Correlation id",
  ResponseQueueUrl: "Reply to",
};

/** @type {(message: Message, name: string) => string | undefined} */
const attribute = (message, name) => message.attributes.find((it) => it.name === name)?.value;

/** @type {(message: Message) => string | undefined} */
export const methodOf = (message) => attribute(message, "Method");

/** @type {(message: Message, now: number) => string | undefined} */
export function deadlineOf(message, now) {
  const left = message.sentAt + Number(attribute(message, "TimeoutMs")) - now;
  if (!Number.isFinite(left)) return undefined;
  return left > 0 ? `in ${duration(left)}` : `passed ${duration(-left)} ago`;
}

/** @type {(queue: string, key: number, now: number) => Promise<void>} */
export async function showMessage(queue, key, now) {
  const message = await viewMessage(queue, key).catch((error) => announce(explain(error)));
  if (!message) return;
  const details = [
    ["State", `${message.state}, received ${number(message.receives)}×`],
    ["Sent", new Date(message.sentAt).toLocaleString()],
    ["Group", message.group],
    ["Dead-lettered by", message.source],
    ["Deadline", deadlineOf(message, now)],
    ...message.attributes.map(({ name, type, value }) => [
      Object.hasOwn(RPC_LABELS, name) ? RPC_LABELS[name] : `${name} (${type})`,
      value,
    ]),
    ["Body", `${number(message.bytes)} bytes`],
  ];
  const rows = details.flatMap(([label, value]) =>
    label && value ? [element("dt", {}, label), element("dd", {}, value)] : [],
  );
  openDialog(`Message ${message.id}`, [
    element("dl", { className: "details" }, ...rows),
    element("pre", { tabIndex: 0, ariaLabel: "Body" }, message.body),
  ]);
}
