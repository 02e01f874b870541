// The parts that pages are made of. Strings become text nodes here, and never markup.

/** @typedef {{title: string, content: Node[], refresh: () => Promise<void>}} Page */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @type {(label: string, onclick: () => unknown, className?: string) => HTMLButtonElement} */
export const button = (label, onclick, className = "") =>
  element("button", { type: "button", onclick, className }, label);

/** @type {(name: string) => HTMLAnchorElement} */
export const queueLink = (name) => element("a", { href: `#${name}`, title: name }, name);

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => element("label", {}, label, control);

/** Leaves equal text alone, so that a refresh does not clear a selection.
 * @type {(node: Node, text: string) => void} */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const NOTICE_MS = 5000;
let noticeTimer = 0;

/** @param {string} text */
export function announce(text) {
  const notice = document.getElementById("notice") ?? new Text();
  setText(notice, text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setText(notice, ""), NOTICE_MS);
}

/** @type {(error: unknown) => string} */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** Asks the page on show to refresh now. */
export const refreshNow = () => dispatchEvent(new Event("refresh"));

/** @type {(count: number) => string} */
export const number = (count) => count.toLocaleString("en");

/** @type {(ms: number?) => string} */
export function duration(ms) {
  if (ms === null) return "–";
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** The last minute of a queue's depth. */
export function graph() {
  const [svg, line] = ["svg", "polyline"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  const attributes = {
    class: "graph",
    viewBox: "0 0 60 1",
    preserveAspectRatio: "none",
    role: "img",
  };
  Object.entries(attributes).forEach(([name, value]) => svg.setAttribute(name, value));
  svg.append(line);
  /** @type {{at: number, depth: number}[]} */
  let samples = [];
  return {
    svg,
    /** @param {import("./api.js").Summary} queue */
    add({ visible, inFlight, delayed }) {
      const now = performance.now() / 1000;
      samples = [
        ...samples.filter(({ at }) => now - at <= 60),
        { at: now, depth: visible + inFlight + delayed },
      ];
      const peak = Math.max(...samples.map(({ depth }) => depth));
      const points = samples.map(
        ({ at, depth }) => `${60 - (now - at)},${1 - depth / (peak || 1)}`,
      );
      // Repeating the first point makes a lone sample show as a dot.
      line.setAttribute("points", [points[0], ...points].join(" "));
      svg.ariaLabel = `At most ${number(peak)} messages in the last minute`;
    },
  };
}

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
      if (focused instanceof HTMLElement && body.contains(focused))
        focused.focus({ preventScroll: true });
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
      refreshNow();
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

/**
 * Shows a modal dialog. If its action fails, it stays open with the reason and all that was typed.
 * @param {string} title
 * @param {Node[]} content
 * @param {{label: string, danger?: boolean, run: () => Promise<string>}} [action] `run` gives what to announce
 */
export function openDialog(title, content, action) {
  const error = element("p", { className: "error", role: "alert" });
  const buttons = element(
    "div",
    { className: "bar end" },
    button(action ? "Cancel" : "Close", () => dialog.close()),
  );
  const form = element("form", {}, element("h2", {}, title), ...content, error, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = element("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, form);
  if (action) {
    buttons.append(
      element("button", { className: action.danger ? "danger" : "primary" }, action.label),
    );
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (form.ariaBusy) return;
      form.ariaBusy = "true";
      try {
        announce(await action.run());
        dialog.close();
        refreshNow();
      } catch (cause) {
        setText(error, explain(cause));
      }
      form.ariaBusy = null;
    };
  }
  document.body.append(dialog);
  dialog.showModal();
}
