// Talking to the broker.

/**
 * @typedef {{name: string, visible: number, inFlight: number, delayed: number, oldestMs: number?,
 *   takesDeadLetters: boolean}} Summary
 * @typedef {{total: number, matching: number, page: number, pages: number, queues: Summary[],
 *   listed: Summary[], endpoint: string}} QueueList
 * @typedef {{name: string, type: string, value: string}} Attribute
 * @typedef {{key: number, id: string, state: string, sentAt: number, receives: number, body: string,
 *   bytes: number, group: string?, deduplicationId: string?, traceHeader: string?, source: string?, sender: string?,
 *   delayedUntil: number?, later: {method: string, due: number, timeoutMs: number?}?,
 *   attributes: Attribute[]}} Message
 * @typedef {{status: string, moved: number, toMove: number}} Task
 * @typedef {{summary: Summary, url: string, arn: string, settings: Record<string, string>,
 *   tags: Record<string, string>, now: number, deadLetterQueue: string?, sources: string[],
 *   copiesTo: string[], movesTo: string?,
 *   task: Task?, messages: Message[], listed: Message[], searched: number, hasMore: boolean,
 *   next: number?, resume: number, incarnation: string}} Queue
 * @typedef {{key: number, id: string}} Chosen
 * @typedef {{messages: Pick<Message, "key" | "id" | "state" | "source" | "body">[], next: number?,
 *   end: number}} Matches
 */

const PATIENCE_MS = 30_000;

/** The request may have taken effect all the same. */
export class NoAnswer extends Error {}

/** The broker wants another password. */
export class SignedOut extends Error {}

class NoSuchQueue extends Error {}

let outageCount = 0;

/** Rises with each refresh that fails. What happened meanwhile is not known. */
export const outages = () => outageCount;
export const noteOutage = () => outageCount++;

/** `location` never holds a password from the address bar, which `fetch` would refuse.
 * @type {(path: string) => URL} */
const urlOf = (path) => new URL(path, location.origin + location.pathname);

/** Makes the browser ask for the password. It has no time limit, which would close the prompt. */
export const signIn = () => fetch(urlOf("./")).catch(() => {});

/**
 * @param {string} path
 * @param {object} parameters
 * @param {AbortSignal} [signal]
 */
async function post(path, parameters, signal = AbortSignal.timeout(PATIENCE_MS)) {
  const [body, headers] = [JSON.stringify(parameters), { "x-no-prompt": "true" }];
  let response, text;
  try {
    response = await fetch(urlOf(path), { method: "POST", body, headers, signal });
    text = await response.text();
  } catch {
    throw new NoAnswer("The broker does not answer.");
  }
  if (response.headers.get("content-type") !== "application/json") {
    throw new NoAnswer(`The broker, or a proxy before it, answered ${response.status}.`);
  }
  const answer = JSON.parse(text || "null");
  if (response.ok) return answer;
  if (answer.kind === "InvalidClientTokenId") throw new SignedOut("The broker wants a password.");
  throw new (answer.kind?.endsWith("NonExistentQueue") ? NoSuchQueue : Error)(answer.message);
}

/** @type {(action: string, parameters: object) => Promise<any>} */
export const perform = (action, parameters) => post(`actions/${action}`, parameters);

/** With no destination, this deletes the message.
 * @type {(name: string, message: Message, destination?: string) => Promise<unknown>} */
export const takeOut = (name, { key, id }, destination) =>
  post("take-out", { name, key, id, destination });

/** @type {(messages: Chosen[]) => Chosen[]} */
const named = (messages) => messages.map(({ key, id }) => ({ key, id }));

/** The same for several, of which it leaves those that are in flight.
 * @type {(name: string, messages: Chosen[], destination: string?) => Promise<{taken: number, inFlight: number}>} */
export const takeOutMany = (name, messages, destination) =>
  post("take-out-many", { name, messages: named(messages), destination });

/** @type {(queues: {filter: string, order: string, page: number, listed: string[]}, signal: AbortSignal) => Promise<QueueList>} */
export const viewQueues = (queues, signal) => post("view", { queues }, signal);

/** Null if there is no such queue.
 * @type {(name: string, part?: {from: number, search: string, rows: Chosen[]}, signal?: AbortSignal) => Promise<Queue?>} */
export const viewQueue = (
  name,
  { from, search, rows } = { from: 0, search: "", rows: [] },
  signal = undefined,
) =>
  post("view", { queue: { name, from, search, listed: named(rows) } }, signal).catch((error) => {
    if (error instanceof NoSuchQueue) return null;
    throw error;
  });

/** @type {(name: string, from: number, search: string) => Promise<Matches>} */
export const viewMatches = (name, from, search) =>
  post("view", { matches: { name, from, search } });

/** @type {(name: string) => Promise<{nextSequenceNumber: string, deduplicatesByContent: boolean}>} */
export const viewSending = (name) => post("view", { sending: { name } });

/** @type {(name: string, message: Chosen) => Promise<Message>} */
export async function viewMessage(name, { key, id }) {
  const found = await post("view", { message: { name, key } });
  if (found.id !== id) throw new Error("The message has left the queue.");
  return found;
}
