// Redriving or deleting many messages: those that were counted and listed, and no others.

import { takeOutMany, viewMatches } from "./api.js";
import { destinationField } from "./actions.js";
import { openDialog } from "./dialog.js";
import { counted, element, explain, note, number, setText } from "./page.js";

/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {{key: number, id: string, source: string?}} Choice */

const MOST_CHOSEN = 100_000;
const MOST_LISTED = 100;
/** The broker takes no more in one request. */
const AT_ONCE = 100;

/** @type {(queue: Queue, search: string) => void} */
export function redriveMessages(queue, search) {
  const { name } = queue.summary;
  const [input, destination] = destinationField(queue, {
    placeholder: "The queue that each came from",
  });
  const choice = choose(name, search);
  const content = [...choice.content, note("Each moves on, as a new message."), destination];
  openDialog(`Redrive ${search ? "matches in " : ""}${name}?`, content, {
    label: "Redrive",
    isReady: choice.isReady,
    needsPage: true,
    async run(report) {
      const to = input.value.trim();
      const strays = to ? 0 : choice.chosen.filter(({ source }) => !source).length;
      if (strays) {
        throw new Error(
          `${counted(strays, "message")} came straight to this queue, with no queue to go back to. Redrive with a destination, or search for the others.`,
        );
      }
      return `Redrive completed: ${await choice.take("moved", (it) => to || it.source, report)}`;
    },
  });
}

/** @type {(queue: Queue, search: string) => void} */
export function purgeMatches({ summary: { name } }, search) {
  const choice = choose(name, search);
  const content = [...choice.content, note("They will be gone for good. All others stay.")];
  openDialog(`Purge matches in ${name}?`, content, {
    label: "Purge",
    danger: true,
    isReady: choice.isReady,
    needsPage: true,
    run: async (report) => `Purge completed: ${await choice.take("deleted", () => null, report)}`,
  });
}

/** The messages that match now and are not in flight, as a count and a list.
 * @param {string} name
 * @param {string} search */
function choose(name, search) {
  /** Those that have not been dealt with, so that a second try goes on where the first stopped.
   * @type {Choice[]} */
  const chosen = [];
  let [total, taken, inFlight] = [0, 0, 0];
  const [headline, rest] = [note("Counting…", "headline"), note("", "quiet")];
  const list = element("ol", { className: "chosen", tabIndex: 0, ariaLabel: "Messages" });

  /** Whether there is anything to act on. */
  async function count() {
    // Later arrivals are left out, or the count of a busy queue might never end.
    let [from, end, busy, isCut] = [0, Infinity, 0, false];
    while (from < end && !isCut) {
      const part = await viewMatches(name, from, search);
      if (!list.isConnected) return false;
      end = Math.min(end, part.end);
      from = part.next ?? end;
      for (const { key, id, source, state, body } of part.messages) {
        if (key >= end) break;
        if (state === "in flight") busy++;
        else if (chosen.length === MOST_CHOSEN) isCut = true;
        else if (chosen.push({ key, id, source }) <= MOST_LISTED) {
          list.append(element("li", { className: "cut" }, body));
        }
      }
      setText(headline, `Counting… ${number(chosen.length)} so far`);
    }
    total = chosen.length;
    setText(headline, counted(total, "message") + (search ? ` with “${search}”` : ""));
    const remarks = [
      total > MOST_LISTED && `The first ${MOST_LISTED} are listed.`,
      isCut && "These are the oldest, and there are more: repeat this for the rest.",
      busy && `Not counted: ${number(busy)} that consumers had at the time.`,
      "Later arrivals stay.",
    ];
    setText(rest, remarks.filter(Boolean).join(" "));
    return total > 0;
  }

  return {
    content: [headline, list, rest],
    chosen,
    isReady: count().catch((error) => {
      setText(headline, `The messages could not be counted. ${explain(error)}`);
      return false;
    }),
    /** Gives what happened.
     * @param {string} verb
     * @param {(choice: Choice) => string?} destinationOf null deletes it
     * @param {(progress: string) => void} report */
    async take(verb, destinationOf, report) {
      const progress = () => `${number(taken)} of ${number(total)} ${verb}.`;
      while (chosen.length > 0) {
        const destination = destinationOf(chosen[0]);
        const first = chosen.slice(0, AT_ONCE);
        const batch = first.filter((it) => destinationOf(it) === destination);
        const outcome = await takeOutMany(name, batch, destination).catch((error) => {
          if (taken) error.message = `${progress()} ${error.message}`;
          throw error;
        });
        chosen.splice(0, AT_ONCE, ...first.filter((it) => !batch.includes(it)));
        taken += outcome.taken;
        inFlight += outcome.inFlight;
        report(progress());
      }
      const left = total - taken - inFlight;
      return [
        progress(),
        inFlight && `${number(inFlight)} stayed, being in flight.`,
        left && `${number(left)} had left the queue.`,
      ]
        .filter(Boolean)
        .join(" ");
    },
  };
}
