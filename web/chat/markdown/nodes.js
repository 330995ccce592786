// From the parser's trees to the page's nodes.

import { el } from "../../shared/dom.js";
import { createCodeBlock } from "./code-block.js";
import { createFormula } from "./formula.js";

/** Where a node's children go, if not into itself. @type {WeakMap<Node, Node>} */
const slots = new WeakMap();

/** @param {Node} node */
const slotOf = (node) => slots.get(node) ?? node;

/**
 * @param {Node} root
 * @param {import("./patches.js").Patch} patch
 */
export function applyPatch(root, { path, index, tree }) {
  const parent = path.reduce((node, child) => slotOf(node.childNodes[child]), root);
  const old = parent.childNodes[index];
  if (tree === null) {
    while (parent.childNodes.length > index) parent.lastChild?.remove();
  } else if (!old) {
    parent.appendChild(nodeOf(tree));
  } else if (old instanceof Text && typeof tree === "string" && tree.startsWith(old.data)) {
    // Unlike a new text, this keeps what the reader has selected.
    old.appendData(tree.slice(old.length));
  } else {
    old.replaceWith(nodeOf(tree));
  }
}

/**
 * @param {import("./tree.js").Tree} tree
 * @returns {Node}
 */
function nodeOf(tree) {
  if (typeof tree === "string") return new Text(tree);
  const { tag, attributes } = tree;
  if (tag === "maths") return createFormula(attributes.source, "display" in attributes);
  const children = tree.children.map(nodeOf);
  if (tag !== "code-block") return el(/** @type {"div"} */ (tag), attributes, children);
  const code = el("code", {}, children);
  const block = createCodeBlock(code, attributes.language);
  slots.set(block, code);
  return block;
}
