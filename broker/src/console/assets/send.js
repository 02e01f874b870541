// Sending a message. Each queue's draft lasts until it is sent, however its dialog is closed.

import { NoAnswer, perform, viewSending } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, element, field } from "./page.js";

/** For each queue, the next to show is last. There are two if a send fails while another is typed.
 * @type {Map<string, ReturnType<typeof newDraft>[]>} */
const drafts = new Map();

/** @param {import("./api.js").Queue} queue */
export function send({ summary: { name }, settings }) {
  const unsent = drafts.get(name) ?? [];
  drafts.set(name, unsent);
  const isFifo = name.endsWith(".fifo");
  if (unsent.length === 0) unsent.push(newDraft(isFifo));
  const draft = unsent[unsent.length - 1];
  draft.givenId.placeholder =
    settings.ContentBasedDeduplication === "true" ? "From the body" : "A new one";
  openDialog(`Send to ${name}`, draft.fields, {
    label: "Send",
    async run() {
      const message = { QueueUrl: name, ...draft.message() };
      unsent.splice(unsent.indexOf(draft), 1);
      try {
        if (isFifo) return await sendToFifo(message, draft);
        await perform("SendMessage", message);
        return `Sent a message to ${name}.`;
      } catch (error) {
        unsent.push(draft);
        throw error;
      }
    },
  });
}

/** SQS calls a duplicate a success, and only its old sequence number gives it away.
 * @type {(message: {QueueUrl: string}, draft: ReturnType<typeof newDraft>) => Promise<string>} */
async function sendToFifo(message, draft) {
  const [name, givenId] = [message.QueueUrl, draft.givenId.value.trim()];
  // A retry keeps its id, but an edited message with that id could be dropped as a duplicate.
  const content = JSON.stringify([message, givenId]);
  if (content !== draft.lastTry.content) {
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    draft.lastTry = { content, id, mayHaveArrived: false };
  }
  const { nextSequenceNumber, deduplicatesByContent } = await viewSending(name);
  const MessageDeduplicationId = givenId || (deduplicatesByContent ? undefined : draft.lastTry.id);
  const sent = await perform("SendMessage", { ...message, MessageDeduplicationId }).catch(
    (error) => {
      draft.lastTry.mayHaveArrived ||= error instanceof NoAnswer;
      throw error;
    },
  );
  if (BigInt(sent.SequenceNumber) >= BigInt(nextSequenceNumber))
    return `Sent a message to ${name}.`;
  if (draft.lastTry.mayHaveArrived)
    return `${name} had already accepted it, and dropped this try as a duplicate.`;
  throw new Error(
    `Nothing was added. The queue dropped it as a duplicate of message ${sent.MessageId}, which had the same ${MessageDeduplicationId ? "deduplication id" : "body"} in the last five minutes. To send it anyway, give it a new deduplication id.`,
  );
}

/** @param {boolean} isFifo */
function newDraft(isFifo) {
  const body = element("textarea", { required: true, spellcheck: false });
  const group = element(
    "input",
    isFifo ? { required: true, value: "default" } : { placeholder: "None" },
  );
  const delay = element("input", {
    type: "number",
    min: "0",
    max: "900",
    placeholder: "The queue's",
  });
  const givenId = element("input", { spellcheck: false });
  const attributes = attributeRows();
  const extra = isFifo ? field("Deduplication id", givenId) : field("Delay in seconds", delay);
  return {
    givenId,
    lastTry: { content: "", id: "", mayHaveArrived: false },
    fields: [
      field("Body", body),
      element("div", { className: "row" }, field("Group", group), extra),
      attributes.box,
    ],
    message: () => ({
      MessageBody: body.value,
      MessageGroupId: group.value.trim() || undefined,
      DelaySeconds: delay.value ? delay.valueAsNumber : undefined,
      MessageAttributes: attributes.read(),
    }),
  };
}

/** What the value of each type of attribute must be.
 * @type {Record<string, string>} */
const VALUE_HINTS = { String: "Text", Number: "A number", Binary: "Base64" };

/** Browsers take base64 with line breaks or with no padding, and the broker does not.
 * @type {(name: string, value: string) => string} */
function strictBase64(name, value) {
  try {
    return btoa(atob(value));
  } catch {
    throw new Error(`The value of ${name} is not base64. For text, choose the type String.`);
  }
}

function attributeRows() {
  /** @type {Set<{name: HTMLInputElement, type: HTMLSelectElement, value: HTMLInputElement}>} */
  const rows = new Set();
  const add = button(
    "Add attribute",
    () => {
      const types = Object.keys(VALUE_HINTS).map((type) => new Option(type));
      const row = {
        name: element("input", {
          required: true,
          ariaLabel: "Attribute name",
          placeholder: "Name",
        }),
        type: element("select", { ariaLabel: "Attribute type" }, ...types),
        value: element("input", {
          required: true,
          ariaLabel: "Attribute value",
          placeholder: VALUE_HINTS.String,
        }),
      };
      row.type.onchange = () => (row.value.placeholder = VALUE_HINTS[row.type.value]);
      const remove = button(
        "Remove",
        () => {
          rows.delete(row);
          line.remove();
          add.focus();
        },
        "link",
      );
      const line = element("div", { className: "row" }, ...Object.values(row), remove);
      rows.add(row);
      add.before(line);
      row.name.focus();
    },
    "link",
  );
  return {
    box: element("div", { className: "stack" }, add),
    read() {
      const entries = new Map();
      for (const { name, type, value } of rows) {
        if (entries.has(name.value)) throw new Error(`Two attributes are named ${name.value}.`);
        const content =
          type.value === "Binary"
            ? { BinaryValue: strictBase64(name.value, value.value) }
            : { StringValue: value.value };
        entries.set(name.value, { DataType: type.value, ...content });
      }
      return Object.fromEntries(entries);
    },
  };
}
