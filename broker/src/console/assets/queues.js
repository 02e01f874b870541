// The list of queues.

import { createQueue } from "./actions.js";
import { viewQueues } from "./api.js";
import { chart, depthOf } from "./chart.js";
import { rowHold, updateRows } from "./hold.js";
import {
  button,
  counted,
  duration,
  element,
  number,
  queueLink,
  setContent,
  setText,
} from "./page.js";
import { liveTable, PAGE, pager } from "./table.js";
import { copyable } from "./text.js";

/** @typedef {import("./api.js").Summary & {isGone?: boolean}} Row */

/** @returns {import("./page.js").Page} */
export function queuesPage() {
  let pageNumber = 0;
  /** @type {Row[]} */
  let rows = [];
  const startOver = () => {
    pageNumber = 0;
    updateRows();
  };
  const filter = element("input", {
    type: "search",
    placeholder: "Filter by name",
    ariaLabel: "Filter by name",
    oninput: startOver,
  });
  const orders = [
    new Option("By name", "name"),
    new Option("Deepest first", "depth"),
    new Option("Oldest first", "age"),
  ];
  const order = element("select", { ariaLabel: "Order", onchange: startOver }, ...orders);
  const pages = pager((step) => (pageNumber += step));
  const table = liveTable(
    [
      ["Queue", "name"],
      ["Visible", "number"],
      ["In flight", "number"],
      ["Delayed", "number optional"],
      ["Oldest", "number optional"],
      ["Last minute", "medium optional"],
    ],
    (queue) => queue.name,
    queueRow,
  );

  const hold = rowHold(table.card);
  const endpoint = element("p", { className: "facts" });
  const count = element("span", { className: "grow" });
  const title = element("h1", { tabIndex: -1 }, "Queues");
  return {
    title: "Queues",
    content: [
      element(
        "div",
        { className: "bar" },
        title,
        filter,
        order,
        button("New queue", createQueue, "primary"),
      ),
      endpoint,
      element("div", { className: "caption" }, count, hold.note),
      table.card,
      pages.bar,
    ],
    async refresh(signal) {
      const listed = rows.map(({ name }) => name);
      const list = await viewQueues(
        { filter: filter.value, order: order.value, page: pageNumber, listed },
        signal,
      );
      signal.throwIfAborted();
      rows = hold.check() ? inPlace(rows, list) : list.queues;
      hold.show(rows.some(({ name }, place) => name !== list.queues[place]?.name));
      setText(count, counted(list.matching, "queue"));
      setContent(endpoint, "Endpoint ", copyable("endpoint", list.endpoint));
      pageNumber = Math.min(pageNumber, list.pages - 1);
      table.show(
        rows,
        list.total
          ? "No queue has that in its name."
          : "No queues yet. Create one here, or with any AWS SDK.",
      );
      const place = `${number(list.matching)} queues · page ${list.page + 1} of ${number(list.pages)}`;
      pages.show(place, list.page > 0, list.page + 1 < list.pages);
    },
  };
}

/** The same rows with fresh figures, and new ones after them while there is room.
 * @type {(rows: Row[], list: import("./api.js").QueueList) => Row[]} */
function inPlace(rows, { listed, queues }) {
  const kept = rows.map(
    (row) => listed.find(({ name }) => name === row.name) ?? { ...row, isGone: true },
  );
  const added = queues.filter(({ name }) => !rows.some((row) => row.name === name));
  return [...kept, ...added].slice(0, PAGE);
}

/** @type {(queue: Row, cells: HTMLElement[]) => (queue: Row) => void} */
function queueRow({ name }, [nameCell, visible, inFlight, delayed, oldest, history]) {
  const depth = chart(60, 60, (peak) => `At most ${number(peak)} messages in the last minute`);
  const mark = element("span", { className: "mark" }, "dead letters");
  nameCell.append(queueLink(name), " ", mark);
  history.append(depth.svg);
  return (queue) => {
    nameCell.parentElement?.classList.toggle("gone", Boolean(queue.isGone));
    if (queue.isGone) return setText(visible, "gone");
    setText(visible, number(queue.visible));
    setText(inFlight, number(queue.inFlight));
    setText(delayed, number(queue.delayed));
    setText(oldest, duration(queue.oldestMs));
    mark.hidden = !queue.takesDeadLetters;
    depth.add(depthOf(queue));
  };
}
