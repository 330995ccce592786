// Parses and highlights off the page's thread, and answers with only what has changed. It always
// parses the whole text, so a reply looks the same however it was divided on its way.

import "/assets/lib/highlight.min.js";
import "/assets/lib/markdown-it.min.js";

import { createParser } from "./parser.js";
import { patchesBetween } from "./patches.js";

/** @typedef {ReturnType<typeof createParser>} Parser */

/** @type {Map<number, {parse: Parser, tree: ReturnType<Parser>}>} */
const documents = new Map();

// A request without a text ends its document. An answer without patches is a failure.
addEventListener("message", ({ data: { id, text, growing } }) => {
  if (text === undefined) return void documents.delete(id);
  const started = performance.now();
  try {
    const { parse, tree: before } = documents.get(id) ?? { parse: createParser(), tree: [] };
    const tree = parse(text, growing);
    documents.set(id, { parse, tree });
    // As strings they cost the page nothing until it has time for each.
    const patches = patchesBetween(before, tree).map((patch) => JSON.stringify(patch));
    postMessage({ id, patches, milliseconds: performance.now() - started });
  } catch (error) {
    console.error(error);
    postMessage({ id });
  }
});
