// Whether someone is choosing among a table's rows, which must then keep their places.

import { button, element, refreshNow, setText } from "./page.js";

/** A finger gives no sign before it lands, so its user may be choosing at any time. */
let usesFinger = matchMedia("(hover: none)").matches;
for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
  addEventListener(type, ({ pointerType }) => (usesFinger = pointerType === "touch"));
}

let isAskedFor = false;

/** Refreshes and lets the rows move once, since the user has done something to change them. */
export function updateRows() {
  isAskedFor = true;
  refreshNow();
}

/** @param {HTMLElement} card */
export function rowHold(card) {
  const text = element("span");
  const update = button("Update", updateRows, "link");
  const note = element("span", { className: "hold", hidden: true }, text, " ", update);
  return {
    note,
    /** Whether the rows must stay still in the refresh that has just been answered. */
    check() {
      const isInDialog = document.querySelector("dialog") !== null;
      const isNear = usesFinger || card.matches(":hover, :has(:focus-visible)");
      const isHeld = !isAskedFor && (isNear || isInDialog);
      isAskedFor = false;
      return isHeld;
    },
    /** Says so if holding the rows has left them behind. It stays while it is being reached for.
     * @param {boolean} isBehind */
    show(isBehind) {
      setText(text, isBehind ? "Rows are held still." : "");
      note.hidden = !isBehind && !update.matches(":hover, :focus-visible");
    },
  };
}
