// From Markdown to a tree. Every tag and attribute is chosen here, and none by the text.

import { highlightedChunks } from "./highlight.js";
import { parseBlocks, parseInline } from "./syntax.js";
import { branch, chunk, groupsOf, PassCache } from "./tree.js";

/**
 * @typedef {import("./syntax.js").Token} Token
 * @typedef {import("./tree.js").Tree} Tree
 * @typedef {import("./tree.js").Branch} Branch
 */

const CHUNK_BLOCKS = 24;
const CHUNK_ITEMS = 50;
const CHUNK_ROWS = 50;
const CHUNK_CHARACTERS = 3000;
// Emphasis can nest without limit, and thousands of levels would crash the tab.
const DEEPEST = 120;

/** Makes a parser for one text, which reuses its work as the text grows. */
export function createParser() {
  /** @type {PassCache<Tree[]>} */
  let inlines = new PassCache();
  /** @type {PassCache<Tree[]>} */
  const highlights = new PassCache();
  let knownReferences = "{}";

  return (/** @type {string} */ text, /** @type {boolean} */ growing) => {
    const { tokens, references } = parseBlocks(text);
    if (JSON.stringify(references) !== knownReferences) inlines = new PassCache();
    knownReferences = JSON.stringify(references);

    const blocks = nest(tokens, (token) => {
      const { type, content } = token;
      if (type === "inline") {
        return inlines.get(content, () => inChunks(nest(parseInline(content, references), leafOf)));
      }
      if (type !== "fence" && type !== "code_block") return leafOf(token);
      const language = token.info.trim().split(/\s/)[0].toLowerCase();
      const isGrowing = growing && token === tokens.findLast(({ nesting }) => nesting === 0);
      const lines = highlightedChunks(content.replace(/\n$/, ""), language, isGrowing, highlights);
      return [branch("code-block", lines, { language })];
    });
    inlines.endPass();
    highlights.endPass();
    return blockChunks(blocks);
  };
}

/**
 * @param {Token[]} tokens
 * @param {(token: Token) => Tree[]} leaf
 */
function nest(tokens, leaf) {
  /** @type {{opener?: Token, children: Tree[]}[]} */
  const open = [{ children: [] }];
  let depth = 0;
  for (const token of tokens) {
    depth += token.nesting;
    if (token.nesting && Math.max(depth, depth - token.nesting) > DEEPEST) continue;
    if (token.nesting > 0) {
      open.push({ opener: token, children: [] });
      continue;
    }
    const closed = token.nesting < 0 ? open.pop() : undefined;
    const trees = closed?.opener ? [containerOf(closed.opener, closed.children)] : leaf(token);
    for (const tree of trees) open[open.length - 1].children.push(tree);
  }
  return open[0].children;
}

/**
 * @param {Token} token
 * @returns {Tree[]}
 */
function leafOf(token) {
  const { type, content } = token;
  if (type === "softbreak" || type === "hardbreak") return [branch("br")];
  if (type === "hr") return [branch("hr")];
  if (type === "code_inline") return [branch("code", [content])];
  if (type === "maths") return [branch("maths", [], { source: content })];
  if (type === "maths_display") return [branch("maths", [], { source: content, display: "yes" })];
  // An image is never fetched, since its address could carry the conversation away.
  if (type === "image") return [link(token.attrGet("src"), [`Image: ${content || "untitled"}`])];
  return content ? [content] : [];
}

/**
 * @param {Token} opener
 * @param {Tree[]} children
 * @returns {Tree}
 */
function containerOf(opener, children) {
  const { tag } = opener;
  switch (tag) {
    case "a":
      return link(opener.attrGet("href"), children);
    case "ul":
    case "ol":
      return list(tag, Number(opener.attrGet("start") ?? 1), children);
    case "li":
      return branch(tag, withCheckBox(children));
    case "blockquote":
      return branch(tag, blockChunks(children));
    case "table":
      return table(/** @type {Branch[]} */ (children));
    case "th":
    case "td": {
      const alignment = /center|right/.exec(opener.attrGet("style") ?? "")?.[0];
      return branch(tag, children, alignment ? { class: alignment } : {});
    }
    default:
      // A tight list keeps its paragraphs too, so nothing is rebuilt if it turns out to be loose.
      return branch(tag === "h1" ? "h2" : tag, children);
  }
}

/** @param {Tree[]} blocks */
function blockChunks(blocks) {
  return groupsOf(blocks, CHUNK_BLOCKS).map((group) => chunk("div", group));
}

/**
 * @param {string | null} href
 * @param {Tree[]} children
 */
function link(href, children) {
  if (!href || !/^(https?:\/\/|mailto:)/i.test(href)) return branch("span", children);
  return branch("a", children, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

/**
 * @param {"ul" | "ol"} tag
 * @param {number} start
 * @param {Tree[]} items
 */
function list(tag, start, items) {
  const parts = groupsOf(items, CHUNK_ITEMS).map((group, index) =>
    chunk(tag, group, tag === "ol" ? { start: `${start + index * CHUNK_ITEMS}` } : {}),
  );
  return branch("div", parts, { class: "list" });
}

/** @param {Tree[]} blocks a list item's */
function withCheckBox(blocks) {
  const [first, ...others] = blocks;
  if (typeof first !== "object" || first.tag !== "p") return blocks;
  const [text, ...rest] = first.children;
  if (typeof text !== "string" || !/^\[[ xX]\] /.test(text)) return blocks;
  return [branch("p", [(text[1] === " " ? "☐" : "☑") + text.slice(3), ...rest]), ...others];
}

/**
 * A new row can move every column, so a long table is several, each with the heading.
 * @param {Branch[]} sections
 */
function table([head, body]) {
  const parts = groupsOf(body?.children ?? [], CHUNK_ROWS).map((rows) =>
    chunk("div", [branch("table", [head, branch("tbody", rows)])]),
  );
  return branch("div", parts, { class: "tables" });
}

/**
 * Breaks a paragraph of several screens, where it can at the end of a line or a sentence.
 * @param {Tree[]} inlines
 * @returns {Tree[]}
 */
function inChunks(inlines) {
  /** @type {Tree[][]} */
  const groups = [[]];
  let length = 0;
  for (const inline of inlines) {
    const pieces = typeof inline === "string" ? inline.split(/(?<=[.!?] |。)/) : [inline];
    for (const piece of pieces.flatMap(shortened)) {
      const group = groups[groups.length - 1];
      const isText = typeof piece === "string";
      if (isText && typeof group.at(-1) === "string") group[group.length - 1] += piece;
      else group.push(piece);
      length += isText ? piece.length : 20;
      const isPause = isText ? /([.!?] |。)$/.test(piece) : piece.tag === "br";
      if (length > (isPause ? 1 : 2) * CHUNK_CHARACTERS) {
        groups.push([]);
        length = 0;
      }
    }
  }
  return groups.length === 1 ? groups[0] : groups.map((group) => chunk("span", group));
}

/**
 * @param {Tree} tree
 * @returns {Tree[]}
 */
function shortened(tree) {
  if (typeof tree !== "string" || tree.length < CHUNK_CHARACTERS) return [tree];
  return tree.match(/[^]{1,500}(?:\s|$)|[^]{1,500}/gu) ?? [];
}
