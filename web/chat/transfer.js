// Exporting and importing, as files that the browser saves and opens.

import { el } from "../shared/dom.js";
import { messageOf, plural } from "../shared/format.js";
import { toast } from "../shared/toast.js";
import { readArchive, writeArchive } from "./archive.js";
import { decodeText } from "./attachments.js";
import { loadConversation, mergeConversations } from "./store.js";

const DOWNLOAD_PATIENCE_MS = 60_000;

/**
 * @param {string[]} ids
 * @param {string} title
 */
export async function exportConversations(ids, title) {
  try {
    const saved = (await Promise.all(ids.map(loadConversation))).filter((one) => one !== null);
    const href = URL.createObjectURL(new Blob([writeArchive(saved)], { type: "application/json" }));
    const words = title.toLowerCase().match(/[\p{L}\p{N}]{1,20}/gu) ?? [];
    el("a", { href, download: `${["hearth", ...words.slice(0, 6)].join("-")}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_PATIENCE_MS);
  } catch (error) {
    toast(`Nothing was exported. ${messageOf(error)}`, "error");
  }
}

/** @param {File} file */
export async function importConversations(file) {
  try {
    const incoming = readArchive(decodeText(new Uint8Array(await file.arrayBuffer())));
    const changed = await mergeConversations(incoming);
    toast(changed ? `Imported ${plural(changed, "chat")}.` : `“${file.name}” has nothing new.`);
  } catch (error) {
    toast(`“${file.name}” was not imported. ${messageOf(error)}`, "error");
  }
}
