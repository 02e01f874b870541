// The parts that pages are made of. Strings become text nodes here, and never markup.

import { rescueFocus } from "./focus.js";

/** @typedef {{title: string, content: Node[], refresh: (signal: AbortSignal) => Promise<void>}} Page */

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

/** @type {(text: string, className?: string) => HTMLElement} */
export const note = (text, className = "") => element("p", { className }, text);

/** @type {(name: string) => HTMLAnchorElement} */
export const queueLink = (name) => element("a", { href: `#${name}`, title: name }, name);

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => element("label", {}, label, control);

/** Leaves equal text alone, so that a refresh does not clear a selection.
 * @type {(node: Node, text: string) => void} */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** The same for a mix of text and links.
 * @type {(node: HTMLElement, ...children: (Node | string)[]) => void} */
export function setContent(node, ...children) {
  const fresh = element("div", {}, ...children);
  if (node.textContent !== fresh.textContent) node.replaceChildren(...fresh.childNodes);
}

/** @type {(id: string) => HTMLElement} */
export const part = (id) => document.getElementById(id) ?? element("p");

/** Labelled values. One with no value is left out, but an empty value is a value.
 * @type {(rows: [label: string, value: Node | string | null | undefined][]) => HTMLElement} */
export const details = (rows) =>
  element(
    "dl",
    { className: "details" },
    ...rows.flatMap(([label, value]) =>
      value === null || value === undefined
        ? []
        : [
            element("dt", {}, label),
            element("dd", {}, value || element("i", { className: "quiet" }, "empty")),
          ],
    ),
  );

const NOTICE_MS = 5000;
const READING_MS_PER_CHARACTER = 100;
const MOST_FAILURES = 5;
let noticeTimer = 0;

/** @param {string} text */
export function announce(text) {
  const notice = part("notice");
  // Shown afresh, it lies above any dialog that has opened since.
  notice.togglePopover(false);
  notice.togglePopover(true);
  setText(notice, text);
  clearTimeout(noticeTimer);
  const ms = Math.max(NOTICE_MS, text.length * READING_MS_PER_CHARACTER);
  noticeTimer = setTimeout(() => setText(notice, ""), ms);
}

/** Shows a failure that has no dialog to stand in, until it is dismissed.
 * @param {string} text */
export function complain(text) {
  /** @type {HTMLElement} */
  const line = element(
    "p",
    {},
    text,
    " ",
    button("Dismiss", () => {
      line.remove();
      rescueFocus();
    }),
  );
  const failures = part("failures");
  failures.append(line);
  if (failures.children.length > MOST_FAILURES) failures.firstElementChild?.remove();
}

/** @type {(error: unknown) => string} */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** Asks the page on show to refresh now. */
export const refreshNow = () => dispatchEvent(new Event("refresh"));

/** @type {(count: number) => string} */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;

/** @type {(ms: number?) => string} */
export function duration(ms) {
  if (ms === null) return "–";
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}
