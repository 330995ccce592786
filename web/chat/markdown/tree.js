// What passes from the parser to the page: plain data, in chunks of a bounded size. The browser
// lays out a chunk on its own, and skips those that are out of sight.

/**
 * @typedef {object} Branch
 * @property {string} tag HTML's, or `code-block` or `maths`
 * @property {Record<string, string>} attributes
 * @property {Tree[]} children
 *
 * @typedef {string | Branch} Tree
 */

/**
 * @param {string} tag
 * @param {Tree[]} [children]
 * @param {Record<string, string>} [attributes]
 * @returns {Branch}
 */
export function branch(tag, children = [], attributes = {}) {
  return { tag, attributes, children };
}

/**
 * @param {string} tag
 * @param {Tree[]} children
 * @param {Record<string, string>} [attributes]
 */
export function chunk(tag, children, attributes = {}) {
  return branch(tag, children, { ...attributes, class: "chunk" });
}

/**
 * @template T
 * @param {T[]} items
 * @param {number} size
 * @returns {T[][]} at least one group, which may be empty
 */
export function groupsOf(items, size) {
  const length = Math.max(1, Math.ceil(items.length / size));
  return Array.from({ length }, (_, group) => items.slice(group * size, (group + 1) * size));
}

/**
 * About how much it costs to show, in elements.
 * @param {Tree} tree
 * @returns {number}
 */
export function weightOf(tree) {
  if (typeof tree === "string") return tree.length / 40;
  const own = tree.tag === "maths" ? 40 + 2 * tree.attributes.source.length : 1;
  return tree.children.reduce((sum, child) => sum + weightOf(child), own);
}

/**
 * Remembers the results of one pass for the next, and no longer.
 * @template T
 */
export class PassCache {
  /** @type {Map<string, T>} */
  #earlier = new Map();
  /** @type {Map<string, T>} */
  #current = new Map();

  /**
   * @param {string} key
   * @param {() => T} make
   */
  get(key, make) {
    const value = this.#current.get(key) ?? this.#earlier.get(key) ?? make();
    this.#current.set(key, value);
    return value;
  }

  endPass() {
    this.#earlier = this.#current;
    this.#current = new Map();
  }
}
