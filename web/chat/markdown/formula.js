// Maths, set by KaTeX.

import { el } from "../../shared/dom.js";

// Without `trust`, \href, \includegraphics and \htmlStyle do nothing.
const OPTIONS = { throwOnError: true, trust: false, strict: "ignore", maxSize: 20, maxExpand: 300 };

/**
 * A formula that cannot be set is shown as its source.
 * @param {string} source
 * @param {boolean} displayMode
 */
export function createFormula(source, displayMode) {
  const element = el("span", { class: displayMode ? "formula displayed" : "formula" });
  try {
    const { katex } = /** @type {any} */ (globalThis);
    const tree = katex.__renderToDomTree(source, { ...OPTIONS, displayMode });
    moveStyleAttributes(tree);
    element.append(tree.toNode());
  } catch (error) {
    element.append(el("code", { title: error instanceof Error && error.message }, source.trim()));
  }
  return element;
}

/**
 * KaTeX sizes a few things, such as the arrow of \vec, by a style attribute. The page's security
 * policy refuses those, but not the same declarations set from script.
 * @param {any} tree
 */
function moveStyleAttributes(tree) {
  tree.children?.forEach(moveStyleAttributes);
  const style = tree.attributes?.style;
  if (!style) return;
  delete tree.attributes.style;
  const toNode = tree.toNode.bind(tree);
  tree.toNode = () => {
    const node = toNode();
    node.style.cssText = style;
    return node;
  };
}
