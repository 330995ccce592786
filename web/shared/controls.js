// Buttons and bars, as base.css styles them.

import { el, fill } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @typedef {import("./icons.js").IconName} IconName */

const COPIED_MS = 1500;

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {{icon?: IconName, kind?: string}} [options] `kind` is any of primary, quiet, danger
 *   and small
 */
export function button(label, onclick, { icon: name, kind = "" } = {}) {
  const attributes = { type: "button", class: `button ${kind}`.trim(), onclick };
  return el("button", attributes, name && icon(name), label);
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  const attributes = { type: "button", class: "icon-button", title: label, "aria-label": label };
  return el("button", { ...attributes, onclick }, icon(name));
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const element = iconButton("copy", label, async () => {
    if (!(await copyText(text()))) return toast("The browser did not allow copying.", "error");
    fill(element, icon("check"), el("span", { class: "unseen", role: "status" }, "Copied"));
    setTimeout(() => fill(element, icon("copy")), COPIED_MS);
  });
  return element;
}

/**
 * Resolves to whether it worked.
 * @param {string} text
 */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP from another machine has no navigator.clipboard.
    const supply = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
    return copied;
  }
}

/**
 * @param {string} label
 * @returns {{element: HTMLElement, set(share: number | null): void}} null is an unknown share
 */
export function progressBar(label) {
  const done = el("div");
  const element = el("div", { class: "progress", role: "progressbar", "aria-label": label }, done);
  return {
    element,
    set(share) {
      const percent = share === null ? null : Math.min(Math.max(share, 0), 1) * 100;
      element.classList.toggle("unknown", percent === null);
      done.style.width = percent === null ? "" : `${percent}%`;
      element.ariaValueNow = percent === null ? null : percent.toFixed(0);
    },
  };
}
