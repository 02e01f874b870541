// Dialogs, and the one way to run an action.

import { NoAnswer } from "./api.js";
import { returnFocus } from "./focus.js";
import { updateRows } from "./hold.js";
import { announce, button, complain, element, explain, refreshNow, setText } from "./page.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {boolean} [danger]
 * @property {Promise<boolean>} [isReady] it cannot be confirmed until this is true
 * @property {boolean} [needsPage] whether leaving the page would stop it halfway
 * @property {(report: (progress: string) => void) => Promise<string>} run gives what to announce
 * @property {() => string} [goTo] the queue to show afterwards, if the dialog is still open
 */

/** @typedef {import("./api.js").Queue} Queue */

/** @type {((queue: Queue) => void) | undefined} */
let follower;

export function closeDialog() {
  const dialog = document.querySelector("dialog");
  if (!dialog) return;
  dialog.remove();
  follower = undefined;
  returnFocus();
}

/** Keeps the dialog that has just opened true to its queue.
 * @type {(queue: Queue, update: (queue: Queue) => void) => void} */
export function follow(queue, update) {
  follower = update;
  update(queue);
}

/** @param {Queue} queue */
export const updateDialog = (queue) => follower?.(queue);

/**
 * Shows a modal dialog in place of any other. If its action fails, it stays open with the reason
 * and all that was typed.
 * @type {(title: string, content: Node[], action?: Action) => HTMLDialogElement}
 */
export function openDialog(title, content, action) {
  closeDialog();
  // The last action's success could be taken for this one's.
  announce("");
  const fields = element("fieldset", {}, ...content);
  const status = element("p", { className: "status", role: "alert" });
  const leave = button(action ? "Cancel" : "Close", closeDialog);
  const buttons = element("div", { className: "bar end" }, leave);
  const form = element("form", {}, element("h2", {}, title), fields, status, buttons);
  form.onsubmit = (event) => event.preventDefault();
  /** @type {HTMLDialogElement} */
  const dialog = element(
    "dialog",
    { ariaLabel: title, onclose: () => dialog.isConnected && closeDialog() },
    form,
  );
  const isOpen = () => dialog.open && dialog.isConnected;

  if (action) {
    const submit = element(
      "button",
      { className: action.danger ? "danger" : "primary" },
      action.label,
    );
    /** @type {(isBusy: boolean, text: string) => void} */
    const show = (isBusy, text) => {
      fields.disabled = isBusy;
      form.ariaBusy = submit.ariaDisabled = String(isBusy);
      setText(leave, isBusy ? "Hide" : "Cancel");
      setText(status, text);
    };
    buttons.append(submit);
    submit.ariaDisabled = String(Boolean(action.isReady));
    action.isReady?.then((isReady) => (submit.ariaDisabled = String(!isReady)));
    form.addEventListener("submit", async () => {
      if (submit.ariaDisabled === "true") return;
      submit.focus();
      show(true, "Working… This goes on if you hide it.");
      const subject = title.replace(/\?$/, "");
      const reminder = element("p", {}, `${subject}: working…`);
      document.getElementById("busy")?.append(reminder);
      /** @param {string} progress */
      const report = (progress) => {
        setText(status, `${progress} This goes on if you hide it, but not if you close the page.`);
        setText(reminder, `${subject}: ${progress}`);
      };
      /** @param {Event} event */
      const askToStay = (event) => action.needsPage && event.preventDefault();
      addEventListener("beforeunload", askToStay);
      try {
        announce(await action.run(report));
        // If it was hidden, the user may be choosing among the rows again.
        if (isOpen()) {
          closeDialog();
          if (action.goTo) location.hash = action.goTo();
          updateRows();
        }
      } catch (cause) {
        const reason =
          explain(cause) +
          (cause instanceof NoAnswer ? " It may have done this all the same." : "");
        show(false, reason);
        if (isOpen()) status.scrollIntoView({ block: "nearest" });
        else complain(`${subject}: ${reason}`);
      }
      removeEventListener("beforeunload", askToStay);
      reminder.remove();
      refreshNow();
    });
  }
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
