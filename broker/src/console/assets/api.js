// Talking to the broker.

/**
 * @typedef {{name: string, visible: number, inFlight: number, delayed: number, oldestMs: number?}} Summary
 * @typedef {{total: number, matching: number, page: number, pages: number, queues: Summary[]}} QueueList
 * @typedef {{name: string, type: string, value: string}} Attribute
 * @typedef {{key: number, id: string, state: string, sentAt: number, receives: number, body: string,
 *   bytes: number, group: string?, source: string?, attributes: Attribute[]}} Message
 * @typedef {{status: string, moved: number, toMove: number}} Task
 * @typedef {{summary: Summary, arn: string, now: number, deadLetterQueue: string?, sources: string[],
 *   task: Task?, messages: Message[], next: number?}} Queue
 */

/**
 * @param {string} path
 * @param {object} parameters
 */
async function post(path, parameters) {
  // `location` never holds a password from the address bar, which `fetch` would refuse.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { method: "POST", body: JSON.stringify(parameters) }).catch(
    () => {
      throw new Error("The broker does not answer.");
    },
  );
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.message ?? `The broker answered ${response.status}.`);
  return answer;
}

/** @type {(action: string, parameters: object) => Promise<unknown>} */
export const perform = (action, parameters) => post(`actions/${action}`, parameters);

/** @type {(filter: string, order: string, page: number) => Promise<QueueList>} */
export const viewQueues = (filter, order, page) =>
  post("view", { queues: { filter, order, page } });

/** @type {(name: string, from: number) => Promise<Queue>} */
export const viewQueue = (name, from) => post("view", { queue: { name, from } });

/** @type {(name: string, key: number) => Promise<Message>} */
export const viewMessage = (name, key) => post("view", { message: { name, key } });
