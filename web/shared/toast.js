// Short notices that go away by themselves.

import { el } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = { info: 4000, error: 10_000 };

// It is in the page from the start, since only changes to a live region are announced.
export const toasts = el("div", { class: "toasts", "aria-live": "polite" });

/**
 * @param {string} message
 * @param {"info" | "error"} [kind]
 */
export function toast(message, kind = "info") {
  const dismiss = () => notice.remove();
  const notice = el(
    "div",
    { class: `toast ${kind}` },
    icon(kind === "error" ? "alert" : "check"),
    el("span", {}, message),
    el(
      "button",
      { class: "icon-button", "aria-label": "Dismiss", onclick: dismiss },
      icon("close"),
    ),
  );
  for (const other of [...toasts.children]) if (other.textContent === message) other.remove();
  toasts.append(notice);
  setTimeout(dismiss, SHOWN_MS[kind]);
}
