// A small chart of one figure, for as long as the page has watched it.

import { outages } from "./api.js";
import { element, setText } from "./page.js";

/** No line joins samples that are further apart, as when the tab was hidden. */
const LONGEST_STEP_MS = 4000;
/** A search refreshes many times a second. */
const SHORTEST_STEP_MS = 500;

/** @type {(queue: import("./api.js").Summary) => number} */
export const depthOf = ({ visible, inFlight, delayed }) => visible + inFlight + delayed;

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

/**
 * @param {number} leastSeconds how far back it goes at first
 * @param {number} mostSeconds and how far in the end
 * @param {(peak: number) => string} describe
 */
export function chart(leastSeconds, mostSeconds, describe) {
  const svg = shape("svg", {
    class: "chart",
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    role: "img",
  });
  const ends = [element("time"), element("time")];
  /** @type {{at: number, value: number, outage: number}[]} */
  let samples = [];
  return {
    svg,
    scale: element("div", { className: "scale" }, ...ends),
    /** Gives the description.
     * @param {number} value */
    add(value) {
      // Unlike `performance.now`, this goes on while the computer sleeps.
      const now = Date.now();
      samples = samples.filter(({ at }) => at <= now && now - at <= mostSeconds * 1000);
      if (now - (samples.at(-2)?.at ?? 0) < SHORTEST_STEP_MS) samples.pop();
      samples.push({ at: now, value, outage: outages() });
      const peak = Math.max(...samples.map(({ value }) => value));
      const span = Math.max(now - samples[0].at, leastSeconds * 1000);

      /** @type {string[][]} */
      const lines = [];
      samples.forEach(({ at, value, outage }, place) => {
        const [point, last] = [
          `${1 - (now - at) / span},${1 - value / (peak || 1)}`,
          samples[place - 1],
        ];
        // Repeating the first point makes a lone sample show as a dot.
        if (!last || last.outage !== outage || at - last.at > LONGEST_STEP_MS) lines.push([point]);
        lines.at(-1)?.push(point);
      });
      svg.replaceChildren(...lines.map((line) => shape("polyline", { points: line.join(" ") })));
      [new Date(now - span), new Date(now)].forEach((time, place) => {
        ends[place].dateTime = time.toISOString();
        setText(ends[place], time.toLocaleTimeString());
      });
      return (svg.ariaLabel = describe(peak));
    },
  };
}
