// The list of conversations, with their search, export and import.

import { button, iconButton } from "../shared/controls.js";
import { askText, confirmAction } from "../shared/dialog.js";
import { el, fill } from "../shared/dom.js";
import { messageOf } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { search } from "./search.js";
import { deleteConversation, listConversations, updateConversation, watchStore } from "./store.js";
import { reportUnsaved } from "./thread.js";
import { exportConversations, importConversations } from "./transfer.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

const PAGE_LENGTH = 100;
const DAY_MS = 86_400_000;

/** @param {() => void} onChoice called when a conversation, or a new one, is chosen */
export function createSidebar(onChoice) {
  /** @type {Conversation[]} */
  let conversations = [];
  let current = "";
  let limit = PAGE_LENGTH;
  let listing = new AbortController();

  const query = el("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the chats",
  });
  query.addEventListener("input", refresh);
  const list = el("nav", { class: "chat-list", "aria-label": "Chats" });
  const chooser = el("input", { type: "file", accept: ".json,application/json", hidden: true });
  chooser.addEventListener("change", () => {
    for (const file of chooser.files ?? []) void importConversations(file);
    chooser.value = "";
  });
  const exportAll = () =>
    exportConversations(
      conversations.map(({ id }) => id),
      "conversations",
    );
  const exportButton = button("Export all", exportAll, { icon: "download", kind: "quiet small" });
  const importButton = button("Import", () => chooser.click(), {
    icon: "upload",
    kind: "quiet small",
  });
  const newChat = el(
    "a",
    { class: "button", href: "#/chat/new", onclick: onChoice },
    icon("plus"),
    "New chat",
  );
  const element = el(
    "aside",
    { class: "chat-sidebar", "aria-label": "Chats" },
    newChat,
    el("div", { class: "chat-search" }, icon("search"), query),
    list,
    el("footer", {}, importButton, chooser, exportButton),
  );

  async function refresh() {
    listing.abort();
    const { signal } = (listing = new AbortController());
    try {
      conversations = await listConversations();
      const entries = query.value.trim()
        ? await search(conversations, query.value, signal)
        : conversations.map((conversation) => ({ conversation }));
      if (!signal.aborted) render(entries);
    } catch (error) {
      fill(list, el("p", {}, `The chats cannot be read. ${messageOf(error)}`));
    }
    exportButton.disabled = !conversations.length;
  }

  /** @param {import("./search.js").Entry[]} entries */
  function render(entries) {
    const controls = () => [...list.querySelectorAll("a, button")];
    const focusedAt = controls().findIndex((control) => control === document.activeElement);
    const rows = entries.slice(0, limit).flatMap((entry, index) => {
      const period = periodOf(entry.conversation);
      const isFirst = index === 0 || period !== periodOf(entries[index - 1].conversation);
      return [isFirst && el("h2", {}, period), row(entry)];
    });
    const showMore = () => {
      limit += PAGE_LENGTH;
      render(entries);
    };
    const nothing = conversations.length
      ? "No chat has those words."
      : "Your chats are kept here, in this browser.";
    fill(
      list,
      rows,
      entries.length > limit && button("Show more", showMore, { kind: "quiet small" }),
      !entries.length && el("p", {}, nothing),
    );
    markCurrent();
    if (focusedAt >= 0) /** @type {HTMLElement} */ (controls()[focusedAt] ?? newChat).focus();
  }

  /** @param {import("./search.js").Entry} entry */
  function row({ conversation, excerpt }) {
    const { id, title } = conversation;
    const href = `#/chat/${id}${excerpt ? `/${excerpt.message}` : ""}`;
    const link = el(
      "a",
      { href, title, "data-id": id, onclick: onChoice },
      el("span", { dir: "auto" }, title),
      excerpt && el("small", {}, excerpt.before, el("mark", {}, excerpt.match), excerpt.after),
    );
    const tools = el(
      "div",
      { class: "chat-row-tools" },
      iconButton("edit", "Rename", () => rename(conversation)),
      iconButton("download", "Export", () => exportConversations([id], title)),
      iconButton("trash", "Delete", () => remove(conversation)),
    );
    return el("div", { class: "chat-row" }, link, tools);
  }

  function markCurrent() {
    for (const link of list.querySelectorAll("a")) {
      link.ariaCurrent = link.dataset.id === current ? "page" : null;
    }
  }

  watchStore(({ kind }) => kind !== "written" && refresh());
  void refresh();
  return {
    element,
    focusSearch: () => query.select(),

    /** @param {string} id */
    setCurrent(id) {
      current = id;
      markCurrent();
    },
  };
}

/** @param {Conversation} conversation */
async function rename({ id, title: value }) {
  const title = await askText({ title: "Rename the chat", label: "Title", action: "Save", value });
  if (title) await updateConversation(id, { title }).catch(reportUnsaved);
}

/** @param {Conversation} conversation */
async function remove({ id, title }) {
  const message = `“${title}” will be gone from this browser for good.`;
  if (
    await confirmAction({
      title: "Delete the chat?",
      message,
      action: "Delete for good",
      danger: true,
    })
  ) {
    await deleteConversation(id).catch(reportUnsaved);
  }
}

/** @param {Conversation} conversation */
function periodOf({ updated }) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - updated) / DAY_MS);
  if (days <= 0) return "Today";
  if (days === 1) return "Yesterday";
  return days <= 7 ? "Past week" : "Earlier";
}
