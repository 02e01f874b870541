// Text to read and to copy, of any length.

import { announce, button, complain, element, explain } from "./page.js";

/** A browser takes many seconds to lay out a megabyte of emoji. */
const PIECE = 10_000;
/** A guess at the characters in a line, for the height of a piece that is not laid out yet. */
const LINE = 100;
const DEEPEST_INDENT = 20;

/** Browsers have a clipboard only on localhost and with HTTPS.
 * @type {(what: string, text: () => string) => HTMLButtonElement} */
export function copyButton(what, text) {
  const copy = () =>
    navigator.clipboard.writeText(text()).then(
      () => announce(`Copied the ${what}.`),
      (error) => complain(explain(error)),
    );
  return Object.assign(button("Copy", copy, "link"), {
    ariaLabel: `Copy the ${what}`,
    hidden: !navigator.clipboard,
  });
}

/** A short text that one click selects.
 * @type {(what: string, text: string) => HTMLElement} */
export const copyable = (what, text) =>
  element(
    "span",
    {},
    element("code", {}, text),
    " ",
    copyButton(what, () => text),
  );

/** Shows all of a text, in pieces that the browser lays out only as they are scrolled to.
 * @type {(text: string, box: HTMLElement) => HTMLElement} */
export function longText(text, box) {
  for (let start = 0; start < text.length;) {
    const splitsAPair = (text.codePointAt(start + PIECE - 1) ?? 0) > 0xffff;
    let piece = text.slice(start, start + PIECE + Number(splitsAPair));
    // Each piece starts a line, so it is best cut where one ends.
    if (start + piece.length < text.length)
      piece = piece.slice(0, piece.lastIndexOf("\n") + 1) || piece;
    const block = element("div", { className: start ? "piece" : "" }, piece);
    const lines = Math.max(piece.split("\n").length - 1, Math.ceil(piece.length / LINE));
    block.style.containIntrinsicHeight = `auto ${lines}lh`;
    box.append(block);
    start += piece.length;
  }
  return box;
}

/** Indents JSON token by token, since parsing would round its long numbers. Other text stays.
 * @param {string} text */
export function formatted(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, DEEPEST_INDENT));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}
