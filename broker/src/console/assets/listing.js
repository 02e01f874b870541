// Which of a queue's messages are on the page. Keys only rise and a message's text never changes,
// so each refresh asks after the rows and searches on from where the last one stopped.

import { PAGE } from "./table.js";

/** @typedef {import("./api.js").Message} Message */

export class Listing {
  /** Where each page before this one starts.
   * @type {number[]} */
  earlier = [];
  /** @type {Message[]} */
  rows = [];
  /** Where this page starts, and where the search goes on. */
  start = 0;
  from = 0;
  searched = 0;
  /** Whether a match is known to follow the rows. */
  hasMore = false;
  /** Whether there are messages that may belong on this page, and have not been searched. */
  isSearching = true;

  /** @param {-1 | 1} step */
  turned(step) {
    const turned = new Listing();
    const start = this.rows[0]?.key ?? this.start;
    turned.earlier = step < 0 ? this.earlier.slice(0, -1) : [...this.earlier, start];
    turned.start = turned.from = step < 0 ? (this.earlier.at(-1) ?? 0) : this.from;
    return turned;
  }

  /** Searches this page again, and keeps its rows. */
  rewind() {
    this.from = this.start;
    this.searched = 0;
  }

  /** Takes in the answer to a question with `from` and `rows`.
   * @param {import("./api.js").Queue} queue
   * @param {boolean} isHeld whether rows that have left keep their places */
  advance({ listed, messages, searched, hasMore, next, resume }, isHeld) {
    const isSame = (/** @type {Message} */ a) => (/** @type {Message} */ b) =>
      a.key === b.key && a.id === b.id;
    const kept = isHeld
      ? this.rows.map((row) => listed.find(isSame(row)) ?? { ...row, state: "gone" })
      : listed;
    messages = messages.filter((message) => !kept.some(isSame(message)));
    const room = PAGE - kept.length;
    this.rows = [...kept, ...messages.slice(0, room)];
    this.from = messages[room]?.key ?? resume;
    this.hasMore = messages.length > room || (hasMore && this.rows.length === PAGE);
    this.isSearching = !this.hasMore && next !== null;
    if (!this.hasMore) this.searched += searched;
  }
}
