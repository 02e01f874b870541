// Tables that change while they are read, and their pages.

import { updateRows } from "./hold.js";
import { button, element, setText } from "./page.js";

/** As many rows as the broker gives at once. */
export const PAGE = 25;

/**
 * A table whose rows last from one refresh to the next, so that the keyboard's focus does too.
 * @template Item
 * @param {[title: string, className: string][]} columns
 * @param {(item: Item) => string | number} keyOf
 * @param {(item: Item, cells: HTMLElement[]) => (item: Item) => void} makeRow fills a new row, and gives what updates it
 */
export function liveTable(columns, keyOf, makeRow) {
  const titles = columns.map(([title, className]) =>
    element("th", { className, scope: "col" }, title),
  );
  const [body, empty] = [element("tbody"), element("p", { className: "empty", hidden: true })];
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...titles)), body);
  /** @type {Map<string | number, {row: HTMLElement, update: (item: Item) => void}>} */
  const rows = new Map();
  return {
    card: element("div", { className: "card" }, table, empty),
    /** @type {(items: Item[], whenEmpty: string) => void} */
    show(items, whenEmpty) {
      const [keys, focused] = [new Set(items.map(keyOf)), document.activeElement];
      const before = [...body.children];
      const focusedPlace = before.findIndex((row) => row.contains(focused));
      for (const [key, { row }] of rows) {
        if (!keys.has(key) && rows.delete(key)) row.remove();
      }
      items.forEach((item, place) => {
        let known = rows.get(keyOf(item));
        if (!known) {
          const cells = columns.map(([, className]) => element("td", { className }));
          known = { row: element("tr", {}, ...cells), update: makeRow(item, cells) };
          rows.set(keyOf(item), known);
        }
        known.update(item);
        if (body.children[place] !== known.row)
          body.insertBefore(known.row, body.children[place] ?? null);
      });
      if (focusedPlace >= 0) {
        // If the focused row has gone, the next one that is left takes over.
        const heir = before.slice(focusedPlace).find((row) => row.isConnected) ?? body.children[0];
        const control = heir?.querySelector("a, button");
        if (control instanceof HTMLElement) control.focus({ preventScroll: true });
      }
      table.hidden = items.length === 0;
      empty.hidden = items.length > 0;
      setText(empty, whenEmpty);
    },
  };
}

/** Previous and next. A spent button keeps its place in the tab order.
 * @param {(step: -1 | 1) => void} turn */
export function pager(turn) {
  const label = element("span", { className: "quiet" });
  const [back, forward] = /** @type {const} */ ([-1, 1]).map((step) => {
    const control = button(step < 0 ? "Previous" : "Next", () => {
      if (control.ariaDisabled === "true") return;
      control.ariaDisabled = "true";
      turn(step);
      updateRows();
    });
    return control;
  });
  const bar = element(
    "nav",
    { className: "bar end", ariaLabel: "Pages", hidden: true },
    label,
    back,
    forward,
  );
  return {
    bar,
    /** @type {(text: string, hasPrevious: boolean, hasNext: boolean) => void} */
    show(text, hasPrevious, hasNext) {
      setText(label, text);
      back.ariaDisabled = String(!hasPrevious);
      forward.ariaDisabled = String(!hasNext);
      bar.hidden = !hasPrevious && !hasNext;
    },
  };
}
