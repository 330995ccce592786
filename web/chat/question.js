// A message of the user's, and its editor.

import { button, copyButton, iconButton } from "../shared/controls.js";
import { el, fill } from "../shared/dom.js";
import { fileChip } from "./attachments.js";
import { refill, versionSwitch } from "./message-parts.js";
import { createTextBox, fitToText } from "./text-box.js";

/**
 * @param {import("./conversation.js").Message} message
 * @param {import("./message-parts.js").Actions} actions
 * @returns {import("./message-parts.js").MessageView}
 */
export function createQuestion(message, actions) {
  const editButton = iconButton("edit", "Edit", edit);
  const copy = copyButton("Copy the message", () => message.content);
  const footer = el("footer");
  const parts = [
    el(
      "ul",
      { class: "file-chips" },
      message.files.map((file) => fileChip(file)),
    ),
    message.content && el("div", { class: "bubble", dir: "auto" }, message.content),
    footer,
  ];
  const element = el("article", { class: "message question", "aria-label": "You" }, parts);
  let shown = "";

  function edit() {
    let { files } = message;
    const chips = el("ul", { class: "file-chips" });
    const box = createTextBox("Edit the message", submit);
    box.value = message.content;

    function renderChips() {
      const remove = (/** @type {unknown} */ file) => {
        files = files.filter((other) => other !== file);
        renderChips();
      };
      fill(
        chips,
        files.map((file) => fileChip(file, () => remove(file))),
      );
      box.focus();
    }
    function submit() {
      if (box.value.trim() || files.length) actions.edit(message, box.value.trimEnd(), files);
    }
    function cancel() {
      fill(element, parts);
      editButton.focus();
    }
    function onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      cancel();
    }

    const buttons = el(
      "div",
      { class: "composer-tools" },
      button("Cancel", cancel, { kind: "quiet small" }),
      button("Send again", submit, { kind: "primary small" }),
    );
    fill(element, el("div", { class: "composer editor", onkeydown }, chips, box, buttons));
    renderChips();
    fitToText(box);
  }

  return {
    element,
    update(now) {
      const state = `${now.versions.length} ${now.isLocked}`;
      if (state === shown) return;
      shown = state;
      editButton.disabled = now.isLocked;
      refill(footer, copy, editButton, versionSwitch(message, now, actions));
    },
    dispose() {},
  };
}
