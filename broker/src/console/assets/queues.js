// The list of queues.

import { perform, viewQueues } from "./api.js";
import {
  button,
  duration,
  element,
  field,
  graph,
  liveTable,
  number,
  openDialog,
  pager,
  queueLink,
  refreshNow,
  setText,
} from "./page.js";

/** @returns {import("./page.js").Page} */
export function queuesPage() {
  let pageNumber = 0;
  const startOver = () => {
    pageNumber = 0;
    refreshNow();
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
      ["Queue", ""],
      ["Visible", "number"],
      ["In flight", "number"],
      ["Delayed", "number"],
      ["Oldest", "number"],
      ["Last minute", "medium"],
    ],
    (queue) => queue.name,
    queueRow,
  );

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
        button("New queue", create, "primary"),
      ),
      table.card,
      pages.bar,
    ],
    async refresh() {
      const list = await viewQueues(filter.value, order.value, pageNumber);
      pageNumber = Math.min(pageNumber, list.pages - 1);
      table.show(
        list.queues,
        list.total
          ? "No queue has that in its name."
          : "No queues yet. Create one here, or with any AWS SDK.",
      );
      const place = `${number(list.matching)} queues · page ${list.page + 1} of ${number(list.pages)}`;
      pages.show(place, list.page > 0, list.page + 1 < list.pages);
    },
  };
}

/** @type {(queue: import("./api.js").Summary, cells: HTMLElement[]) => (queue: import("./api.js").Summary) => void} */
function queueRow({ name }, [nameCell, visible, inFlight, delayed, oldest, history]) {
  const depth = graph();
  nameCell.append(queueLink(name));
  history.append(depth.svg);
  return (queue) => {
    setText(visible, number(queue.visible));
    setText(inFlight, number(queue.inFlight));
    setText(delayed, number(queue.delayed));
    setText(oldest, duration(queue.oldestMs));
    depth.add(queue);
  };
}

function create() {
  const name = element("input", { required: true, spellcheck: false });
  const hint = element(
    "p",
    { className: "quiet" },
    "A name that ends in .fifo makes a FIFO queue.",
  );
  openDialog("New queue", [field("Name", name), hint], {
    label: "Create",
    async run() {
      const QueueName = name.value.trim();
      await perform("CreateQueue", {
        QueueName,
        Attributes: QueueName.endsWith(".fifo") ? { FifoQueue: "true" } : {},
      });
      location.hash = QueueName;
      return `Created ${QueueName}.`;
    },
  });
}
