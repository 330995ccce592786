// Where the next message is written, with its files.

import { iconButton } from "../shared/controls.js";
import { el, fill } from "../shared/dom.js";
import { messageOf } from "../shared/format.js";
import { toast } from "../shared/toast.js";
import { fileChip, readAttachment } from "./attachments.js";
import { loadDraft, saveDraft } from "./drafts.js";
import { loadDraftFiles, saveDraftFiles } from "./store.js";
import { createTextBox, fitToText } from "./text-box.js";
import { reportUnsaved } from "./thread.js";

/** @typedef {import("./conversation.js").Attachment} Attachment */

/**
 * @param {object} parts
 * @param {(text: string, files: Attachment[]) => boolean} parts.send false if it was not taken
 * @param {() => void} parts.stop
 * @param {HTMLElement} parts.modelPicker
 */
export function createComposer({ send, stop, modelPicker }) {
  let draft = "";
  /** @type {Attachment[]} */
  let files = [];
  let isBusy = false;

  const box = createTextBox("Message", submit);
  box.placeholder = "Write a message";
  box.addEventListener("input", () => setText(box.value));
  box.addEventListener("paste", (event) => {
    // Office programs put a picture of the copied text beside it.
    const pasted = [...(event.clipboardData?.files ?? [])];
    const hasText = event.clipboardData?.types.includes("text/plain");
    if (!pasted.length || (hasText && pasted.every(({ type }) => type.startsWith("image/"))))
      return;
    event.preventDefault();
    void attach(pasted);
  });

  const chips = el("ul", { class: "file-chips", "aria-label": "Attached files" });
  const chooser = el("input", { type: "file", multiple: true, hidden: true });
  chooser.addEventListener("change", () => {
    void attach([...(chooser.files ?? [])]);
    chooser.value = "";
  });
  const sendButton = iconButton("send", "Send", submit);
  const stopButton = iconButton("stop", "Stop", stop);
  sendButton.classList.add("send");
  stopButton.classList.add("send");
  const attachButton = iconButton("attach", "Attach text files", () => chooser.click());
  const tools = el(
    "div",
    { class: "composer-tools" },
    attachButton,
    chooser,
    modelPicker,
    sendButton,
    stopButton,
  );

  function submit() {
    if (isBusy || sendButton.disabled) return;
    const sentDraft = draft;
    if (!send(box.value.trimEnd(), files)) return;
    // Sending a first message has opened the new conversation's own draft.
    saveDraft(sentDraft, "");
    saveDraftFiles(sentDraft, []).catch(reportUnsaved);
    box.value = "";
    files = [];
    render();
    box.focus();
  }

  /** @param {string} text */
  function setText(text) {
    if (box.value !== text) box.value = text;
    saveDraft(draft, text);
    renderButtons();
    fitToText(box);
  }

  /** @param {Attachment[]} changed */
  function setFiles(changed) {
    files = changed;
    saveDraftFiles(draft, files).catch(reportUnsaved);
    render();
    box.focus();
  }

  /** @param {File[]} chosen */
  async function attach(chosen) {
    for (const file of chosen) {
      try {
        const read = await readAttachment(file);
        setFiles([
          ...files.filter(({ name, text }) => name !== read.name || text !== read.text),
          read,
        ]);
      } catch (error) {
        toast(messageOf(error), "error");
      }
    }
  }

  function renderButtons() {
    if (!isBusy && document.activeElement === stopButton) box.focus();
    sendButton.disabled = !box.value.trim() && !files.length;
    sendButton.hidden = isBusy;
    stopButton.hidden = !isBusy;
  }

  function render() {
    fill(
      chips,
      files.map((file) => fileChip(file, () => setFiles(files.filter((f) => f !== file)))),
    );
    renderButtons();
    fitToText(box);
  }

  return {
    element: el("div", { class: "composer" }, chips, box, tools),
    attach,
    setText,
    focus: () => box.focus(),

    /** @param {string} name a conversation's id, or "new" */
    async openDraft(name) {
      if (name === draft) return;
      draft = name;
      box.value = loadDraft(name);
      files = [];
      render();
      const stored = await loadDraftFiles(name).catch(() => []);
      if (name !== draft || !stored.length) return;
      files = [...stored, ...files];
      render();
    },

    /** @param {boolean} busy */
    setBusy(busy) {
      if (busy === isBusy) return;
      isBusy = busy;
      renderButtons();
    },
  };
}
