// Code with its language, a button that copies it, and for HTML a live preview.

import { button, copyButton } from "../../shared/controls.js";
import { el } from "../../shared/dom.js";

const PREVIEWED = ["html", "htm", "xhtml", "svg"];
const PREVIEW_INTERVAL_MS = 700;

/**
 * @param {HTMLElement} code whose text may go on growing
 * @param {string} language
 */
export function createCodeBlock(code, language) {
  const listing = el("pre", {}, code);
  const toggle = button("Preview", togglePreview, { icon: "eye", kind: "quiet small" });
  toggle.ariaPressed = "false";
  /** @type {ReturnType<typeof createPreview> | null} */
  let preview = null;

  function togglePreview() {
    preview?.close();
    preview = preview ? null : createPreview(code);
    if (preview) listing.after(preview.element);
    listing.hidden = preview !== null;
    toggle.ariaPressed = `${preview !== null}`;
  }

  const heading = el(
    "div",
    { class: "code-heading" },
    el("span", {}, language || "text"),
    PREVIEWED.includes(language) && toggle,
    copyButton("Copy the code", () => code.textContent ?? ""),
  );
  return el("div", { class: "code-block" }, heading, listing);
}

/** @param {HTMLElement} code */
function createPreview(code) {
  // Without allow-same-origin the frame has no access to the page, its storage or its key.
  const frame = el("iframe", {
    sandbox: "allow-scripts",
    src: "/assets/preview.html",
    title: "Preview of the code",
    onload: feed,
  });
  let timer = 0;
  function feed() {
    timer = 0;
    frame.contentWindow?.postMessage(code.textContent, "*");
  }
  const changes = new MutationObserver(() => (timer ||= setTimeout(feed, PREVIEW_INTERVAL_MS)));
  changes.observe(code, { childList: true, characterData: true, subtree: true });

  const element = el("div", { class: "preview" }, frame);
  return {
    element,
    close() {
      changes.disconnect();
      element.remove();
    },
  };
}
