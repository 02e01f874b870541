// A queue's messages, a page at a time.

import { outages, viewQueue } from "./api.js";
import { closeDialog, updateDialog } from "./dialog.js";
import { rowHold, updateRows } from "./hold.js";
import { Listing } from "./listing.js";
import { deadlineOf, dueOf, methodOf, showMessage } from "./message.js";
import { button, counted, duration, element, number, refreshNow, setText } from "./page.js";
import { liveTable, pager } from "./table.js";

/** @typedef {import("./api.js").Message} Message */
/** @typedef {import("./api.js").Queue} Queue */

export function messageList() {
  /** @type {Queue} */
  let queue;
  let listing = new Listing();
  let outagesSeen = outages();

  const search = element("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search bodies, attributes, groups and ids",
    oninput() {
      listing = new Listing();
      updateRows();
    },
  });
  const term = () => search.value.trim();
  const pages = pager((step) => (listing = listing.turned(step)));
  const table = liveTable(
    [
      ["Message", "narrow"],
      ["State", "narrow"],
      ["Age", "number optional"],
      ["Receives", "number optional"],
      ["RPC method", "medium optional"],
      ["Due", "narrow optional"],
      ["Deadline", "medium optional"],
      ["Body", "code"],
    ],
    (/** @type {Message} */ message) => message.id + message.key,
    (first, [id, state, age, receives, method, due, deadline, body]) => {
      id.append(button(first.id.slice(0, 8), () => showMessage(queue, first), "link"));
      setText(method, methodOf(first) ?? "–");
      setText(body, first.body);
      return (message) => {
        id.parentElement?.classList.toggle("gone", message.state === "gone");
        setText(state, message.state);
        setText(age, duration(queue.now - message.sentAt));
        setText(receives, number(message.receives));
        setText(due, dueOf(message, queue.now) ?? "–");
        setText(deadline, deadlineOf(message, queue.now) ?? "–");
      };
    },
  );
  const hold = rowHold(table.card);
  const status = element("span", { className: "cut grow", role: "status" });

  /** @param {boolean} isHeld */
  function show(isHeld) {
    const { rows, earlier, hasMore, isSearching } = listing;
    const whenEmpty = term() ? "No message has that in it." : "This queue is empty.";
    table.show(rows, isSearching ? "Looking…" : whenEmpty);
    pages.show(`page ${earlier.length + 1}`, earlier.length > 0, hasMore);
    hold.show(isHeld && rows.some(({ state }) => state === "gone"));
    setText(status, term() ? describeSearch(listing) : "Looking does not receive them.");
  }

  return {
    term,
    content: [
      element(
        "div",
        { className: "bar" },
        element("h2", { className: "grow" }, "Messages"),
        search,
      ),
      element("div", { className: "caption" }, status, hold.note),
      table.card,
      pages.bar,
    ],
    /** @type {(name: string, signal: AbortSignal) => Promise<{queue: Queue, isHeld: boolean}?>} */
    async load(name, signal) {
      // A crash can lose the latest sends, whose keys then serve again where the search has been.
      if (outagesSeen !== outages()) listing.rewind();
      outagesSeen = outages();
      const ask = () => viewQueue(name, { ...listing, search: term() }, signal);
      let found = await ask();
      // The rows and the search's place mean nothing in a queue that was made again.
      if (found && queue && found.incarnation !== queue.incarnation) {
        closeDialog();
        listing = new Listing();
        found = await ask();
      }
      signal.throwIfAborted();
      if (!found) return null;

      const isHeld = hold.check();
      listing.advance(found, isHeld);
      queue = { ...found, listed: listing.rows };
      const isSpent =
        listing.rows.length === 0 && !listing.isSearching && listing.earlier.length > 0;
      if (isSpent) listing = new Listing();
      show(isHeld);
      if (listing.isSearching) setTimeout(refreshNow);
      updateDialog(queue);
      return { queue, isHeld };
    },
  };
}

/** @param {Listing} listing */
function describeSearch({ rows, earlier, hasMore, isSearching, searched }) {
  const count = rows.filter(({ state }) => state !== "gone").length;
  const found = counted(count, "match", "matches");
  if (isSearching) return `Still searching: ${found} in ${number(searched)} so far…`;
  if (hasMore) return `${found} here, and more on the next page.`;
  return earlier.length ? `${found} on this last page.` : `${found} in the whole queue.`;
}
