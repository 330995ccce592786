// The box that a message is written or edited in.

import { el } from "../shared/dom.js";

// Safari ends a composition before it reports the Enter that ended it, but gives that this code.
const COMPOSING_KEY_CODE = 229;

/**
 * Enter submits and Shift+Enter breaks the line. A touch keyboard has no Shift+Enter, so there
 * Enter breaks the line.
 * @param {string} label
 * @param {() => void} submit
 */
export function createTextBox(label, submit) {
  const box = el("textarea", { rows: 1, dir: "auto", "aria-label": label });
  box.addEventListener("input", () => fitToText(box));
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || event.keyCode === COMPOSING_KEY_CODE) return event.stopPropagation();
    if (event.key !== "Enter" || event.shiftKey) return;
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    submit();
  });
  return box;
}

/** @param {HTMLTextAreaElement} box */
export function fitToText(box) {
  if (CSS.supports("field-sizing", "content")) return;
  box.style.height = "auto";
  if (box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
}
