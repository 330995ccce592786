// Code as chunks of coloured runs.

import { branch, chunk } from "./tree.js";

/** @typedef {import("./tree.js").Tree} Tree */

const hljs = /** @type {any} */ (globalThis).hljs;
hljs.configure({ hideUpgradeWarningAcceptNoSupportOrSecurityUpdates: true });

const CHUNK = /(?:[^\n]{0,4000}\n){1,50}|[^\n]{1,4000}/gu;
const LONGEST_TO_REDO = 12_000;
const LONGEST_TO_HIGHLIGHT = 500_000;
const MARKUP = /<span class="([^"]*)">|<\/span>|[^<]+/g;
/** @type {Record<string, string>} */
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/**
 * While long code grows, its last chunk is coloured alone, and the others only when that is full.
 * @param {string} code
 * @param {string} language
 * @param {boolean} growing
 * @param {import("./tree.js").PassCache<Tree[]>} cache
 */
export function highlightedChunks(code, language, growing, cache) {
  const texts = divide(code);
  const isDivided = growing && code.length > LONGEST_TO_REDO;
  return (isDivided ? [texts.slice(0, -1), texts.slice(-1)] : [texts]).flatMap((part) =>
    cache.get(`${language} ${part.join("")}`, () => colour(part, language)),
  );
}

/** @param {string} code */
function divide(code) {
  // With an end to the last line, it belongs to the chunk before it.
  const texts = [...(`${code}\n`.match(CHUNK) ?? [])];
  texts.push((texts.pop() ?? "").slice(0, -1));
  return texts;
}

/**
 * @param {string[]} texts consecutive
 * @param {string} language
 * @returns {Tree[]} a chunk for each
 */
function colour(texts, language) {
  const runs = runsOf(texts.join(""), language).reverse();
  return texts.map(({ length }) => {
    const children = [];
    for (let run; length > 0 && (run = runs.pop()); length -= run.text.length) {
      if (run.text.length > length) runs.push({ ...run, text: run.text.slice(length) });
      const text = run.text.slice(0, length);
      children.push(run.kind ? branch("span", [text], { class: run.kind }) : text);
    }
    return chunk("span", children);
  });
}

/**
 * @param {string} code
 * @param {string} language
 * @returns {{text: string, kind?: string}[]}
 */
function runsOf(code, language) {
  if (code.length > LONGEST_TO_HIGHLIGHT || !hljs.getLanguage(language)) return [{ text: code }];
  // Version 10.7 changed the arguments, and only it has `removePlugin`.
  const { value } = hljs.removePlugin
    ? hljs.highlight(code, { language, ignoreIllegals: true })
    : hljs.highlight(language, code, true);
  const runs = [];
  const kinds = [];
  for (const [piece, kind] of String(value).matchAll(MARKUP)) {
    if (kind !== undefined) {
      // An embedded language's span has its bare name, which may be a class of the page's.
      kinds.push(/^hljs-[\w-]+/.exec(kind)?.[0]);
    } else if (piece === "</span>") {
      kinds.pop();
    } else {
      runs.push({ text: piece.replace(/&[#\w]+;/g, (name) => ENTITIES[name]), kind: kinds.at(-1) });
    }
  }
  // Colours are not worth a changed character.
  return runs.map(({ text }) => text).join("") === code ? runs : [{ text: code }];
}
