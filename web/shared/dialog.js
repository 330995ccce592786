// Modal questions. The browser's <dialog> traps the focus, gives it back, and closes on Escape.

import { el } from "./dom.js";

/**
 * Resolves to whether the action was chosen.
 * @param {{title: string, message?: string, action: string, danger?: boolean, body?: Node}} question
 * @returns {Promise<boolean>}
 */
export function confirmAction({ title, message, action, danger = false, body }) {
  const accept = (/** @type {Event} */ event) => {
    event.preventDefault();
    dialog.close("accepted");
  };
  const form = el(
    "form",
    { onsubmit: accept },
    el("h2", {}, title),
    message && el("p", { class: "muted" }, message),
    body,
    el(
      "div",
      { class: "dialog-actions" },
      el("button", { type: "button", class: "button", onclick: () => dialog.close() }, "Cancel"),
      el("button", { class: `button primary${danger ? " danger" : ""}` }, action),
    ),
  );
  const dialog = el("dialog", { class: "dialog", "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "accepted");
    });
  });
}

/**
 * Resolves to a trimmed line of text, or to null if the dialog is dismissed.
 * @param {{title: string, message?: string, label: string, action: string, value?: string,
 *   secret?: boolean, pattern?: string}} question
 */
export async function askText({ label, value = "", secret, pattern = ".*\\S.*", ...question }) {
  const type = secret ? "password" : "text";
  const input = el("input", { type, value, pattern, required: true, autocomplete: "off" });
  const answer = confirmAction({
    ...question,
    body: el("label", { class: "field" }, label, input),
  });
  input.select();
  return (await answer) ? input.value.trim() : null;
}
