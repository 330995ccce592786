// The difference between two trees, in steps that each fit well within a frame.

import { branch, weightOf } from "./tree.js";

/**
 * @typedef {import("./tree.js").Tree} Tree
 * @typedef {import("./tree.js").Branch} Branch
 *
 * @typedef {object} Patch
 * @property {number[]} path from the root to a parent
 * @property {number} index of its child
 * @property {Tree | null} tree takes that place. Null removes the children from there on
 * @property {number} weight
 */

const HEAVIEST_PATCH = 60;

/**
 * @param {Tree[]} before
 * @param {Tree[]} after
 * @param {number[]} [path]
 * @param {Patch[]} [patches]
 * @returns {Patch[]}
 */
export function patchesBetween(before, after, path = [], patches = []) {
  if (before === after) return patches;
  if (!before.length && after.length > 1 && after.every(isChunk)) {
    // A long text that arrives whole is shown from its end, which is where the reader is.
    after.forEach((tree, index) => patches.push(emptied(path, index, tree)));
    for (const [index, { children }] of [...after.entries()].reverse()) {
      patchesBetween([], children, [...path, index], patches);
    }
    return patches;
  }
  if (before.length > after.length)
    patches.push({ path, index: after.length, tree: null, weight: 1 });
  after.forEach((tree, index) => {
    const old = before.at(index);
    if (tree === old) return;
    if (typeof tree === "object" && typeof old === "object" && isSameElement(old, tree)) {
      patchesBetween(old.children, tree.children, [...path, index], patches);
      return;
    }
    const weight = weightOf(tree);
    if (weight <= HEAVIEST_PATCH || typeof tree === "string" || !tree.children.length) {
      patches.push({ path, index, tree, weight });
    } else {
      patches.push(emptied(path, index, tree));
      patchesBetween([], tree.children, [...path, index], patches);
    }
  });
  return patches;
}

/**
 * @param {number[]} path
 * @param {number} index
 * @param {Branch} tree
 * @returns {Patch}
 */
function emptied(path, index, { tag, attributes }) {
  return { path, index, tree: branch(tag, [], attributes), weight: 1 };
}

/**
 * @param {Tree} tree
 * @returns {tree is Branch}
 */
function isChunk(tree) {
  return typeof tree === "object" && tree.attributes.class === "chunk";
}

/**
 * @param {Branch} a
 * @param {Branch} b
 */
function isSameElement(a, b) {
  const names = Object.keys(a.attributes);
  return (
    a.tag === b.tag &&
    names.length === Object.keys(b.attributes).length &&
    names.every((name) => a.attributes[name] === b.attributes[name])
  );
}
