// Keeps the keyboard's focus on the page when what had it goes away.

/** @type {Element?} */
let latest = null;

// A dialog hands the focus back to what had it before, so nothing in a dialog counts.
addEventListener("focusin", ({ target }) => {
  if (target instanceof Element && !target.closest("dialog")) latest = target;
});
// A click on plain text gives the focus up on purpose.
addEventListener("pointerdown", () => {
  if (!document.querySelector("dialog")) latest = null;
});

const focusTitle = () => document.querySelector("h1")?.focus({ preventScroll: true });

/** After a dialog, even one that replaced another. */
export function returnFocus() {
  if (document.querySelector("dialog")) return;
  if (latest instanceof HTMLElement && latest.checkVisibility())
    latest.focus({ preventScroll: true });
  else focusTitle();
}

/** After a change to the page. */
export function rescueFocus() {
  if (latest && !latest.checkVisibility()) returnFocus();
}
